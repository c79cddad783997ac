"""The DuckDB in which tables are joined."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from lupi_catalogs.errors import CatalogError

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
