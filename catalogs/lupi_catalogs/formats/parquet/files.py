"""One Parquet file of a table, and the pieces of a table that workers read for themselves."""

import hashlib
import pickle
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.parquet as pq

from lupi_catalogs.errors import CatalogError, changed, reading
from lupi_catalogs.formats.storage import locate
from lupi_catalogs.formats.unpacking import Shape, Unpacking
from lupi_catalogs.tables.limits import BATCH_ROWS, check_columns, rows_at_once
from lupi_catalogs.tables.names import resolve_columns


@dataclass(frozen=True)
class ParquetFile:
    """One file of a table, with what it needs from the others to give the table's columns."""

    path: str = field(repr=False)  # A URL may hold a token, and Dask logs a failed task's repr.
    version: tuple[str, str | None]  # its name without secrets, and its stamp
    footer: str  # a digest, by which a worker knows that it has opened the same file
    unpacking: Unpacking = field(repr=False, compare=False)  # shared by files of equal schemas
    # Columns that it does not store: a value from a folder's name, or a range from pandas' notes.
    constants: dict[str, pa.Scalar | range] = field(default_factory=dict)
    types: dict[str, pa.DataType] = field(default_factory=dict)  # of the columns to cast

    def batches(
        self, columns: Iterable[str], batch_rows: int, groups: Sequence[int] | None = None
    ) -> Iterator[pa.RecordBatch]:
        """Yield columns of some row groups, or of all, with the table's types."""
        with open_parquet(self.path) as parquet:
            if footer_digest(parquet.metadata) != self.footer:
                raise changed(self.path)
            unpacking = copy(self.unpacking)
            unpacking.source = self.path
            known = [*unpacking.schema.names, *self.constants]
            names = list(dict.fromkeys(resolve_columns(columns, known, self.path)))
            stored = [name for name in names if name not in self.constants]
            needed = unpacking.needs(stored)
            batch_rows = rows_at_once(unpacking.width(stored), batch_rows)
            before = range(groups[0] if groups else 0)
            row = sum(parquet.metadata.row_group(group).num_rows for group in before)
            for batch in parquet.iter_batches(batch_rows, groups, needed, use_threads=False):
                yield self._conformed(unpacking.unpack(batch, stored), names, row)
                row += len(batch)

    def _conformed(self, batch: pa.RecordBatch, names: list[str], row: int) -> pa.RecordBatch:
        for place, name in enumerate(names if self.constants or self.types else ()):
            if isinstance(value := self.constants.get(name), range):
                index = pa.array(value[row : row + len(batch)], pa.int64())
                batch = batch.add_column(place, name, index)
            elif value is not None:
                batch = batch.add_column(place, name, pa.repeat(value, len(batch)))
            if (kind := self.types.get(name)) and kind != batch[name].type:
                values = self._cast(batch[name], name, kind)
                batch = batch.set_column(place, batch.field(name).with_type(kind), values)
        return batch

    def _cast(self, values: pa.Array, name: str, kind: pa.DataType) -> pa.Array:
        if not values.is_null(nan_is_null=True).false_count:
            return pa.nulls(len(values), kind)
        try:
            return values.cast(kind)
        except pa.ArrowInvalid:
            raise CatalogError(
                f"column {name} holds {values.type} in {self.path} and {kind} in another part, "
                "which cannot hold its values exactly; save the parts with one type"
            ) from None


@dataclass(frozen=True)
class Piece:
    """Consecutive rows of a table, which a worker can read for itself. See `Table.pieces`."""

    first_row: int  # its place in the table, from 0
    rows: int
    partition: str | None  # for HATS, its path inside the catalogue
    row_groups: tuple[tuple[ParquetFile, range], ...]
    skipped: int = 0  # rows of those groups that come before the piece
    parts: tuple["Piece", ...] = ()  # that it was `joined` from

    @classmethod
    def joined(cls, parts: Sequence["Piece"]) -> "Piece":
        """Make one piece of whole ones that follow each other."""
        groups = tuple(each for part in parts for each in part.row_groups)
        return cls(parts[0].first_row, sum(p.rows for p in parts), None, groups, 0, tuple(parts))

    @property
    def key(self) -> str:
        """A digest that changes whenever the file or the rows do."""
        return hashlib.sha256(repr(self).encode()).hexdigest()[:32]

    @property
    def file(self) -> str:
        return self.row_groups[0][0].path

    def batches(
        self, columns: Iterable[str], batch_rows: int = BATCH_ROWS
    ) -> Iterator[pa.RecordBatch]:
        """Yield what `Table.batches` gives for these rows."""
        names = list(columns)
        return _filled(self._batches(names, batch_rows), rows_at_once(len(names), batch_rows))

    def _batches(self, names: list[str], batch_rows: int) -> Iterator[pa.RecordBatch]:
        start, stop = self.skipped, self.skipped + self.rows
        for file, groups in self.row_groups:
            for batch in file.batches(names, batch_rows, groups) if groups else ():
                if start < len(batch) and stop > 0:
                    yield batch[max(start, 0) : stop]
                if stop < len(batch):
                    return
                start, stop = start - len(batch), stop - len(batch)

    def split(self, rows: int) -> Iterator["Piece"]:
        """Cut the piece into parts of at most `rows`. Each must decode the rows before it."""
        for start in range(0, self.rows, rows):
            yield replace(
                self,
                first_row=self.first_row + start,
                rows=min(rows, self.rows - start),
                skipped=self.skipped + start,
            )


def _filled(batches: Iterable[pa.RecordBatch], most: int) -> Iterator[pa.RecordBatch]:
    """Join small batches, since each costs its reader as much as thousands of rows do."""
    waiting, rows = list[pa.RecordBatch](), 0
    for batch in batches:
        if waiting and rows + len(batch) > most:
            yield pa.concat_batches(waiting) if waiting[1:] else waiting[0]
            waiting, rows = [], 0
        waiting.append(batch)
        rows += len(batch)
    if waiting:
        yield pa.concat_batches(waiting) if waiting[1:] else waiting[0]


def unpacking_of(stored: pa.Schema, shapes: dict[str, Shape], path: str) -> Unpacking:
    """Work out a file's columns, with whatever astropy noted about them."""
    check_columns(len(stored), path)
    fields, shapes, metadata = list(stored), dict(shapes), stored.metadata or {}
    if b"table_meta_yaml" in metadata:
        from lupi_catalogs.formats.astropy_header import PARQUET_KEY, read_header

        header = read_header(metadata[PARQUET_KEY])
        for place, column in enumerate(fields):
            about = header.get(column.name, {})
            if (shape := about.pop("shape", None)) and pa.types.is_nested(column.type):
                shapes[column.name] = tuple(map(int, shape.split(",")))
            if about:
                noted = {key.encode(): text for key, text in about.items()}
                fields[place] = column.with_metadata(noted | (column.metadata or {}))
    return Unpacking(pa.schema(fields, stored.metadata), shapes, path)


@contextmanager
def open_parquet(path: str) -> Iterator[pq.ParquetFile]:
    is_url = "://" in path
    with reading(path):
        storage, inside = locate(path) if is_url else (None, path)
        with storage.open(inside) if storage else pa.OSFile(path) as stream:
            # A buffer makes Arrow read pages as it needs them, not a whole row group at once.
            yield pq.ParquetFile(stream, buffer_size=1 << (22 if is_url else 18), pre_buffer=False)


def footer_digest(footer: pq.FileMetaData) -> str:
    return hashlib.sha256(pickle.dumps(footer)).hexdigest()
