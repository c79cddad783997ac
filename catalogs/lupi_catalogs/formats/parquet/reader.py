"""Parquet files, and folders of them."""

import logging
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import replace
from itertools import chain, product

import pyarrow as pa
import pyarrow.parquet as pq

from lupi_catalogs.errors import CatalogError, reading
from lupi_catalogs.formats.astropy_header import PARQUET_KEY
from lupi_catalogs.formats.hats.reader import (
    Hats,
    Pixel,
    find_catalog,
    find_id,
    list_partitions,
    partition_path,
)
from lupi_catalogs.formats.parquet.files import (
    ParquetFile,
    Piece,
    footer_digest,
    open_parquet,
    unpacking_of,
)
from lupi_catalogs.formats.parquet.folders import list_parquet, partition_values
from lupi_catalogs.formats.storage import for_each, locate, stamp
from lupi_catalogs.formats.unpacking import Shape, even_shapes, plain_lists
from lupi_catalogs.tables.fields import description_of
from lupi_catalogs.tables.limits import BATCH_ROWS
from lupi_catalogs.tables.parquet import CATALOG_FILE, noted_roles
from lupi_catalogs.tables.table import Roles, Table
from lupi_catalogs.urls import redact

logger = logging.getLogger(__name__)

_SAMPLE_ROWS = 4096
_SLACK = 1e-4  # degrees, since a cut meets a single-precision column in single precision


class ParquetTable(Table):
    """A Parquet file, a folder of them, a catalogue of lupi's or a HATS catalogue."""

    def __init__(self, source: str) -> None:
        storage, root = locate(source)
        is_folder = not storage.isfile(root) and storage.isdir(root)
        ours = (f"{root}/{name}" for name in (CATALOG_FILE, "manifest.json"))
        if is_folder and all(map(storage.exists, ours)):
            root = f"{root}/{CATALOG_FILE}"
            is_folder = storage.isdir(root)
        catalog = find_catalog(storage, root) if is_folder else None
        self._partitions: dict[Pixel, list[str]] = {}
        if catalog:
            folder, properties = catalog
            suffix = properties.get("hats_npix_suffix", ".parquet")
            self._partitions = list_partitions(storage, folder, suffix)
            paths = list(chain(*self._partitions.values()))
        elif not (paths := list_parquet(storage, root) if is_folder else [root]):
            raise CatalogError(
                f"{source} is a folder with no Parquet file and no finished catalogue"
            )
        constants = [{} for _ in paths] if catalog else partition_values(root, paths)
        if "file" not in storage.protocol:
            paths = [source if source.endswith(p) else storage.unstrip_protocol(p) for p in paths]

        sky = [properties.get(f"hats_col_{role}", "") for role in ("ra", "dec")] if catalog else []
        schemas = self._read_footers(paths, constants, sky)
        super().__init__(source, schemas[0].names, paths)
        self.parquet_files = paths
        self._stamps = {file.path: file.version[1] for file in self._parts}
        self.schema = self._unify(schemas)
        noted = [roles for schema in schemas if (roles := noted_roles(schema, source))]
        self.roles = max(noted, key=lambda roles: roles.simulated, default=None)
        if catalog:
            self.hats = Hats(properties, list(self._partitions), self.schema)
            if self.roles is None and (id_column := find_id(properties, self.schema)):
                self.roles = Roles(id=id_column)
            rows = sum(map(sum, self._group_rows))
            if (stated := properties.get("hats_nrows", str(rows))) != str(rows):
                logger.warning(f"{self.source} has {rows:,} rows, but its properties say {stated}.")
        self.read_notes(properties if catalog else (schemas[0].metadata or {}).get(PARQUET_KEY))

    @property
    def position(self) -> tuple[str, str] | None:
        return self.hats.position if self.hats else super().position

    def pieces(self, rows: int) -> list[Piece]:
        pieces, first_row, files = [], 0, zip(self._parts, self._group_rows, strict=True)
        for pixel, paths in self._partitions.items():
            found = [next(files) for _ in paths]
            count = sum(sum(sizes) for _, sizes in found)
            groups = tuple((file, range(len(sizes))) for file, sizes in found)
            pieces.append(Piece(first_row, count, partition_path(pixel), groups))
            first_row += count
        for file, sizes in files:
            start = count = 0
            for stop, size in enumerate(sizes, start=1):
                count += size
                if count and (count >= rows or stop == len(sizes)):
                    pieces.append(Piece(first_row, count, None, ((file, range(start, stop)),)))
                    first_row, start, count = first_row + count, stop, 0
        return pieces

    def within(self, bounds: Iterable[tuple[str, float, float]]) -> Table:
        """Blank the HATS partitions that lie elsewhere on the sky, so that they are not fetched."""
        narrowed, blank = copy(self), {f.name: pa.scalar(None, f.type) for f in self.schema}
        narrowed._parts = list(self._parts)
        for (name, low, high), (place, spans) in product(bounds, enumerate(self._spans)):
            lowest, highest = spans.get(name, (low, high))
            if highest < low - _SLACK or high + _SLACK < lowest:
                narrowed._parts[place] = replace(self._parts[place], constants=blank)
        return narrowed

    def _read(self, columns: list[str], batch_rows: int) -> Iterator[pa.RecordBatch]:
        for file in self._parts:
            yield from file.batches(columns, batch_rows)

    def _read_footers(
        self, paths: list[str], constants: list[dict[str, pa.Scalar]], sky: list[str]
    ) -> list[pa.Schema]:
        """Note each file's row groups, and give its columns. Equal schemas are one object."""
        self._parts: list[ParquetFile] = []
        self._group_rows: list[list[int]] = []
        self._spans: list[dict[str, tuple[float, float]]] = []
        schemas, shapes, previous = [], _list_shapes(paths), None
        footers = zip(paths, constants, for_each(_footer, paths), strict=True)
        for path, in_folders, (stamped, stored, footer) in footers:
            implied = _range_index(stored, footer.num_rows) | in_folders
            values = {name: v for name, v in implied.items() if name not in stored.names}
            if previous is None or not stored.equals(previous, check_metadata=True):
                with reading(path):
                    unpacking, previous = unpacking_of(stored, shapes, path), stored
                schema = unpacking.schema
                for name, value in values.items():
                    kind = pa.int64() if isinstance(value, range) else value.type
                    schema = schema.append(pa.field(name, kind))
            schemas.append(schema)
            version = redact(path), stamped
            self._parts.append(ParquetFile(path, version, footer_digest(footer), unpacking, values))
            self._spans.append(_spans(footer, sky))
            groups = map(footer.row_group, range(footer.num_row_groups))
            self._group_rows.append([group.num_rows for group in groups])
        return schemas

    def _unify(self, schemas: list[pa.Schema]) -> pa.Schema:
        """Give each column one type, and have the files cast to it where they differ."""
        distinct = {id(s): (s, path) for s, path in zip(schemas, self.files, strict=True)}
        for schema, path in distinct.values():
            if odd := set(schema.names) ^ set(self.columns):
                raise CatalogError(
                    f"{path} and {self.files[0]} are not parts of one table: "
                    f"only one of them has {min(odd)}"
                )
        types, noted = {}, schemas[0].metadata or {}
        for field in schemas[0]:
            units = {description_of(s.field(field.name)).get("unit") for s, _ in distinct.values()}
            if len(stated := sorted(filter(None, units))) > 1:
                logger.warning(
                    f"The parts of {self.source} give column {field.name} different units "
                    f"({', '.join(stated)}), and its values are not converted."
                )
            if any(schema.field(field.name).type != field.type for schema, _ in distinct.values()):
                types[field.name] = self._common_type(field.name, schemas)
            elif field.type == pa.binary() and f"table::len::{field.name}".encode() in noted:
                types[field.name] = pa.string()  # astropy keeps text from FITS as bytes.
        self._parts = [replace(file, types=types) for file in self._parts]
        return pa.schema([f.with_type(types.get(f.name, f.type)) for f in schemas[0]], noted)

    def _common_type(self, name: str, schemas: list[pa.Schema]) -> pa.DataType:
        """Unify a column's types, ignoring all-null parts, which pandas stores as floats."""
        kinds: dict[pa.DataType, str] = {}
        for file, schema in zip(self._parts, schemas, strict=True):
            if (kind := schema.field(name).type) not in kinds and any(
                batch[name].is_null(nan_is_null=True).false_count
                for batch in file.batches([name], BATCH_ROWS)
            ):
                kinds[kind] = file.path
        columns = [pa.schema([(name, kind)]) for kind in kinds or [pa.float64()]]
        try:
            return pa.unify_schemas(columns, promote_options="permissive")[0].type
        except pa.ArrowException:
            found = " and ".join(f"{kind} in {path}" for kind, path in kinds.items())
            raise CatalogError(f"column {name} holds {found}") from None


def _footer(path: str) -> tuple[str | None, pa.Schema, pq.FileMetaData]:
    before = stamp(path)
    with open_parquet(path) as parquet:
        return before, parquet.schema_arrow, parquet.metadata


def _spans(footer: pq.FileMetaData, names: list[str]) -> dict[str, tuple[float, float]]:
    """Give the lowest and highest value of those of some columns for which a footer has them."""
    spans, groups = {}, [footer.row_group(group) for group in range(footer.num_row_groups)]
    for place, column in enumerate(footer.schema if names and groups else ()):
        if column.path in names:
            noted = [group.column(place).statistics for group in groups]
            if all(each is not None and each.has_min_max for each in noted):
                spans[column.path] = min(s.min for s in noted), max(s.max for s in noted)
    return spans


def _range_index(schema: pa.Schema, rows: int) -> dict[str, range]:
    """Pandas stores a named index of evenly spaced IDs only as a note of its range."""
    noted = (schema.pandas_metadata or {}).get("index_columns", [])
    ranges = {
        str(index["name"]): range(index["start"], index["stop"], index["step"])
        for index in noted
        if isinstance(index, dict) and index.get("name") is not None
    }
    # Arrow keeps the note when it filters a table, and it then describes other rows.
    return {name: ids for name, ids in ranges.items() if len(ids) == rows}


def _list_shapes(paths: list[str]) -> dict[str, Shape]:
    """Find the columns of lists that have one length in the table's first rows."""
    for path in paths:
        with open_parquet(path) as parquet:
            if not (names := plain_lists(parquet.schema_arrow)):
                break
            for batch in parquet.iter_batches(_SAMPLE_ROWS, columns=names, use_threads=False):
                return even_shapes(batch)
    return {}
