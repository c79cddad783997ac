"""Parquet files, folders of them, and the note by which a catalogue knows its own columns."""

import json
import re
from collections.abc import Iterator
from typing import Any

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq

from lupi_catalogs.errors import CatalogError
from lupi_catalogs.tables.table import Roles, Table, reading

FORMAT_VERSION = 1
CATALOG_FILE = "catalog.parquet"
_NOTE = b"lupi_catalog"
_SUFFIXES = (".parquet", ".parq", ".pq")


class ParquetTable(Table):
    def __init__(self, source: str) -> None:
        self._storage, root = fsspec.core.url_to_fs(source)
        self._files = _parquet_files(self._storage, root, source)
        self.parquet_files = [
            self._storage.unstrip_protocol(file) if "://" in source else file
            for file in self._files
        ]
        schemas = [self._schema_of(file) for file in self._files]
        super().__init__(source, schemas[0].names)
        for file, schema in zip(self._files, schemas, strict=True):
            if odd := set(schema.names) ^ set(self.columns):
                raise CatalogError(
                    f"{file} and {self._files[0]} are not parts of one table: "
                    f"only one of them has {', '.join(sorted(odd))}"
                )
        self._schema = pa.unify_schemas(schemas, promote_options="permissive")
        noted = [roles for schema in schemas if (roles := _roles(schema, source))]
        self.roles = max(noted, key=lambda roles: roles.simulated, default=None)

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    def _schema_of(self, file: str) -> pa.Schema:
        with reading(file), self._storage.open(file) as stream:
            schema = pq.read_schema(stream)
        fields = [
            field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field
            for field in schema
        ]
        return pa.schema(fields, schema.metadata)

    def _read(self, columns: list[str], batch_rows: int) -> Iterator[pa.RecordBatch]:
        schema = pa.schema([self._schema.field(name) for name in columns])
        for file in self._files:
            with reading(file), self._storage.open(file) as stream:
                parquet = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
                for batch in parquet.iter_batches(batch_rows, columns=columns, use_threads=False):
                    yield batch.select(columns).cast(schema)


def with_roles(schema: pa.Schema, roles: Roles) -> pa.Schema:
    """Note the roles in the file itself, so that a copy of it still says "simulated"."""
    note = {"format_version": FORMAT_VERSION, **roles.model_dump()}
    return schema.with_metadata({_NOTE: json.dumps(note)})


def require_known_format(version: int, source: object) -> None:
    if version > FORMAT_VERSION:
        raise CatalogError(
            f"{source} has catalogue format {version}, and this lupi reads up to "
            f"{FORMAT_VERSION}; upgrade lupi"
        )


def _roles(schema: pa.Schema, source: str) -> Roles | None:
    if _NOTE not in (schema.metadata or {}):
        return None
    note = json.loads(schema.metadata[_NOTE])
    require_known_format(note["format_version"], source)
    return Roles.model_validate(note)


def _parquet_files(storage: Any, root: str, source: str) -> list[str]:
    if not storage.isdir(root):
        return [root]
    if storage.exists(f"{root}/{CATALOG_FILE}") and storage.exists(f"{root}/manifest.json"):
        return _parquet_files(storage, f"{root}/{CATALOG_FILE}", source)
    files = [
        file
        for file in storage.find(root)
        if file.lower().endswith(_SUFFIXES) and not re.search(r"/[._]", file.removeprefix(root))
    ]
    if not files:
        raise CatalogError(f"{source} is a folder with no Parquet file and no finished catalogue")
    # part.2 comes before part.10.
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), file))
