"""The DuckDB in which tables are joined."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pyarrow as pa

from lupi_catalogs.archives.pages import Pages
from lupi_catalogs.errors import CatalogError
from lupi_catalogs.tables.limits import BATCH_ROWS

_MEMORY = "512MB"


@contextmanager
def join_database(scratch: Path, source: str) -> Iterator[duckdb.DuckDBPyConnection]:
    """Open a database that spills to `scratch`. A lack of disk or memory names `source`."""
    config = {"memory_limit": _MEMORY, "threads": "1", "temp_directory": str(scratch)}
    try:
        with duckdb.connect(config=dict(config)) as database:
            database.execute("SET enable_progress_bar = false")
            yield database
    except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
        raise CatalogError(f"cannot join {source}: {error}") from error


def read_pages(database: duckdb.DuckDBPyConnection, pages: Pages) -> duckdb.DuckDBPyRelation:
    if not pages.files:
        return database.from_arrow(pages.schema.empty_table())
    files = [glob.escape(str(file)) for file in pages.files]
    return database.read_parquet(files, hive_partitioning=False)


def batches_of(rows: duckdb.DuckDBPyRelation, size: int = BATCH_ROWS) -> pa.RecordBatchReader:
    return pa.RecordBatchReader.from_stream(rows.arrow(size))
