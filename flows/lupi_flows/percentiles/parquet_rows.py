"""Runs of Parquet rows that a worker reads for itself, a tile at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pyarrow as pa

from lupi_catalogs import CatalogError, Cleaning, clean_numbers
from lupi_catalogs.errors import reading
from lupi_catalogs.formats.parquet.files import ParquetFile
from lupi_catalogs.formats.parquet.reader import ParquetTable
from lupi_core.arrays import Floats
from lupi_core.pairs.moments import Moments
from lupi_flows.errors import LupiError

# A table is cut into about this many parts at most, which keeps the task graph small.
MAX_PARTS = 64


@dataclass(frozen=True)
class Span:
    """Rows `start` to `stop` of a row group."""

    file: ParquetFile
    group: int
    start: int
    stop: int


@dataclass(frozen=True)
class Selection:
    """Which values to read, and how many rows at a time."""

    columns: tuple[str, ...]
    where: str | None
    cleaning: Cleaning | None
    tile_rows: int

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.columns, *([self.where] if self.where else [])]))


class ParquetPart:
    """Yields the selected rows that have every value, as blocks."""

    def __init__(self, spans: Sequence[Span], selection: Selection) -> None:
        self.spans, self.selection = spans, selection

    def __iter__(self) -> Iterator[Floats]:
        return (block for block, _ in self._blocks())

    def survey(self) -> tuple[Moments, int]:
        """Return the moments of the usable rows, and how many rows are dropped."""
        moments, dropped = Moments.of(np.empty((0, len(self.selection.columns)))), 0
        for block, lost in self._blocks():
            moments, dropped = moments + Moments.of(block), dropped + lost
        return moments, dropped

    def _blocks(self) -> Iterator[tuple[Floats, int]]:
        """Yield each block, and how many selected rows it lost to a missing value."""
        selection = self.selection
        cleaning = selection.cleaning or Cleaning(sentinels=[], ranges={})
        for batch in self._batches():
            if selection.where:
                batch = batch.filter(batch[selection.where])
            values, _ = clean_numbers(batch, selection.columns, cleaning)
            complete = ~np.isnan(values).any(axis=1)
            block = np.ascontiguousarray(values if complete.all() else values[complete])
            yield block, len(values) - len(block)

    def _batches(self) -> Iterator[pa.RecordBatch]:
        names, tile_rows = self.selection.names, self.selection.tile_rows
        for file, spans in groupby(self.spans, key=lambda span: span.file):
            run = list(spans)
            start = run[0].start
            stop = start + sum(span.stop - span.start for span in run)
            groups = [span.group for span in run]
            with _reading():
                offset = 0
                for batch in file.batches(names, tile_rows, groups):
                    if offset + len(batch) > start:
                        yield batch[max(0, start - offset) : stop - offset]
                    offset += len(batch)
                    if offset >= stop:
                        break


def list_row_groups(files: Sequence[str], selection: Selection) -> list[Span]:
    """Read the footers of Parquet files or folders, and refuse one that lacks a column."""
    spans = []
    for source in files:
        with _reading(), reading(source):
            table = ParquetTable(source)
        if missing := [name for name in selection.names if name not in table.columns]:
            raise LupiError(f"{source} has no column {missing[0]!r}")
        if selection.where and table.schema.field(selection.where).type != pa.bool_():
            raise LupiError(f"column {selection.where} must be true or false to select rows")
        for file, sizes in table.row_groups():
            spans += [Span(file, group, 0, size) for group, size in enumerate(sizes) if size]
    return spans


def divide(groups: Sequence[Span], selection: Selection, *, cut_groups: bool) -> list[ParquetPart]:
    """Divide row groups into consecutive parts of similar size.

    Reaching the middle of a row group means decoding its beginning, so cutting groups pays only
    when there is much more to compute than to read.
    """
    total = sum(group.stop for group in groups)
    size = selection.tile_rows * max(1, -(-total // (MAX_PARTS * selection.tile_rows)))
    parts: list[list[Span]] = []
    room = 0
    for group in groups:
        start = 0
        while start < group.stop:
            if room <= 0:
                parts.append([])
                room = size
            stop = min(group.stop, start + room) if cut_groups else group.stop
            parts[-1].append(Span(group.file, group.group, start, stop))
            room, start = room - (stop - start), stop
    return [ParquetPart(spans, selection) for spans in parts]


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except CatalogError as error:
        raise LupiError(str(error)) from None
