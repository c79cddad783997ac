"""Choosing a writer by a file's suffix."""

from importlib import import_module
from pathlib import Path
from typing import Any

import pyarrow as pa

from lupi_catalogs.errors import CatalogError
from lupi_catalogs.formats.plain_columns import (
    Batches,
    cast,
    plain_schema,
    stored_schema,
)
from lupi_catalogs.outputs.paths import require_local

# A writer's module is imported on use, since some need astropy.
_MODULES = {
    "": "parquet.writer",
    ".parquet": "parquet.writer",
    ".pq": "parquet.writer",
    ".fits": "fits.writer",
    ".fit": "fits.writer",
    ".csv": "text.csv_writer",
    ".ecsv": "text.ecsv_writer",
    ".vot": "votable.writer",
    ".xml": "votable.writer",
    ".mrt": "text.mrt_writer",
}


def check_writable(path: Path) -> None:
    """Refuse a folder, or a suffix that names no format. With no suffix, a file is Parquet."""
    require_local(path)
    if path.is_dir():
        raise CatalogError(
            f"{path} is a folder; give a file name such as {path / 'labels.parquet'}"
        )
    if path.suffix.lower() not in _MODULES:
        raise CatalogError(
            f"cannot write {path.name}: end the name with "
            ".parquet, .fits, .csv, .ecsv, .vot or .mrt"
        )


def write_table(path: Path, schema: pa.Schema, batches: Batches, notes: dict[str, Any]) -> None:
    """Write a table in place, a batch at a time, in the format that the suffix names.

    `batches` may be called more than once. The `notes` say where the table came from, and every
    format but CSV keeps them.

    >>> import tempfile
    >>> rows = pa.table({"id": [1, 2], "label": ["spiral", None]})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_table(Path(folder, "labels.csv"), rows.schema, rows.to_batches, {})
    ...     Path(folder, "labels.csv").read_text().split()
    ['"id","label"', '1,"spiral"', '2,']
    """
    check_writable(path)
    writer = _MODULES[path.suffix.lower()]
    schema = stored_schema(schema) if writer == "parquet.writer" else plain_schema(schema)
    module = import_module(f"{__package__}.{writer}")
    module.write(path, schema, lambda: cast(batches(), schema), notes)
