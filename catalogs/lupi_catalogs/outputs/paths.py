"""Where an output may go."""

from collections.abc import Iterable
from pathlib import Path

import fsspec

from lupi_catalogs.errors import CatalogError


def keep_input_safe(source: str | Path, outputs: Iterable[Path]) -> None:
    """Refuse outputs that would replace a table, or become part of its folder of Parquet files."""
    storage, path = fsspec.core.url_to_fs(str(source).rpartition("::")[2])
    if not getattr(storage, "local_file", False):
        return
    table = Path(path).resolve()
    if (table / "manifest.json").exists():
        table /= "catalog.parquet"
    for output in outputs:
        same_file = table.exists() and output.exists() and table.samefile(output)
        if same_file or table.is_relative_to(output):
            raise CatalogError(f"{source} is an input, and writing {output} would destroy it")
        if table in output.parents:
            raise CatalogError(f"{output} is inside {source}, and would be read as part of it")
