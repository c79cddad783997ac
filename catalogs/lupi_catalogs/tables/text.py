"""CSV, TSV and space-separated text, as people save it."""

import csv
import logging
from collections.abc import Iterable, Iterator
from functools import cached_property, reduce
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from lupi_catalogs.errors import CatalogError
from lupi_catalogs.tables.cells import TypeEvidence, parse, tidy
from lupi_catalogs.tables.layout import find_layout, is_comment, ragged, split_rows
from lupi_catalogs.tables.streams import open_text
from lupi_catalogs.tables.table import Table, reading

logger = logging.getLogger(__name__)

_BLOCK_CHARACTERS = 4 << 20
_BLOCK_ROWS = 16_384


class TextTable(Table):
    """Types come from a first pass over the whole file, so no late row can contradict them."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._layout = find_layout(path)
        self._commented_out: set[int] = set()
        names = self._layout.names
        self._names = [name or f"column_{i + 1}" for i, name in enumerate(names)]
        # A separator at the end of each line makes no column.
        last_named = max(i for i, name in enumerate(names) if name)
        super().__init__(str(path), self._names[: last_named + 1])

    @cached_property
    def schema(self) -> pa.Schema:
        evidence = {name: TypeEvidence() for name in self.columns}
        with reading(self.source):
            for block in self._blocks():
                for name, seen in evidence.items():
                    seen.see(block[name])
        if self._commented_out:
            logger.warning(
                f"Rows of {self.source} skipped because they begin with #: "
                f"{len(self._commented_out):,}, from line {min(self._commented_out)}."
            )
        # 1,234 alone is ambiguous, and stays text unless the file shows its convention.
        decimal_comma = any(seen.proves_decimal_comma for seen in evidence.values()) or (
            self._layout.separator == ";"
            and all(seen.integer or not seen.point_number for seen in evidence.values())
        )
        return pa.schema([(name, seen.kind(decimal_comma)) for name, seen in evidence.items()])

    def _read(self, columns: list[str], batch_rows: int) -> Iterator[pa.RecordBatch]:
        schema = pa.schema([self.schema.field(name) for name in columns])
        for block in self._blocks():
            arrays = [parse(block[f.name], f.type, f.type == pa.float64()) for f in schema]
            yield pa.record_batch(arrays, schema=schema)

    def _blocks(self) -> Iterator[pa.RecordBatch]:
        """Yield every column as text, without the blank rows."""
        with open_text(self._path, self._layout.encoding) as stream:
            line = len(list(islice(stream, self._layout.lines_before_data)))
            while lines := stream.readlines(_BLOCK_CHARACTERS):
                text = "".join(lines)
                block = self._split_fast(text)
                if block is None:
                    # A quoted cell may run on past this block, so there is no way back.
                    yield from self._split_carefully(line)
                    return
                line += len(lines)
                yield self._tidy(block)

    def _split_fast(self, text: str) -> list[pa.Array] | None:
        """Split with Arrow, or give None if the text is anything but one full row a line."""
        separator = self._layout.separator
        if separator == " " or text.startswith("#") or "\n#" in text or ' "' in text:
            return None
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(text.encode()),
                pyarrow.csv.ReadOptions(column_names=self._names, use_threads=False),
                pyarrow.csv.ParseOptions(delimiter=separator),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(self._names, pa.string())),
            )
        except pa.ArrowInvalid:
            return None
        if '"' in text and any(pc.any(pc.match_substring(c, "\n")).as_py() for c in table.columns):
            return None
        return [column.combine_chunks() for column in table.columns]

    def _split_carefully(self, lines_read: int) -> Iterator[pa.RecordBatch]:
        """Split with Python's `csv`, which is slower but knows on which line it is."""
        rows = self._checked_rows(lines_read)
        while block := list(islice(rows, _BLOCK_ROWS)):
            yield self._tidy([pa.array(cells, pa.string()) for cells in zip(*block, strict=True)])

    def _checked_rows(self, lines_read: int) -> Iterator[list[str]]:
        line = 0
        with open_text(self._path, self._layout.encoding) as stream:
            lines = self._uncommented(islice(stream, lines_read, None), lines_read)
            try:
                for line, cells in split_rows(lines, self._layout.separator, strict=True):
                    if len(cells) != len(self._names):
                        raise ragged(self._path, lines_read + line, len(cells), len(self._names))
                    yield cells
            except csv.Error as error:
                raise CatalogError(
                    f"{self._path}, line {lines_read + line + 1}: a quotation mark is not "
                    f"closed where its cell ends ({error})"
                ) from error

    def _uncommented(self, lines: Iterable[str], lines_read: int) -> Iterator[str]:
        """Blank the comments, and note those that might be rows whose first cell begins with #."""
        for number, line in enumerate(lines, start=lines_read + 1):
            if is_comment(line):
                if line.count(self._layout.separator) == len(self._names) - 1 > 0:
                    self._commented_out.add(number)
                line = "\n"
            yield line

    def _tidy(self, columns: list[pa.Array]) -> pa.RecordBatch:
        filled = reduce(pc.or_, (pc.not_equal(pc.utf8_trim_whitespace(c), "") for c in columns))
        return pa.record_batch([tidy(cells) for cells in columns], self._names).filter(filled)
