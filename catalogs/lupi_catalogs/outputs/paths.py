"""Where an output may go."""

import re
from collections.abc import Iterable
from pathlib import Path

from lupi_catalogs.errors import CatalogError


def require_local(out: Path) -> None:
    """Refuse a URL, which `Path` would take for a folder named after its scheme."""
    if scheme := next(filter(re.compile(r"[a-zA-Z][\w+:-]+:").fullmatch, out.parts), None):
        raise CatalogError(f"lupi cannot write to a URL ({scheme}//...); give a local path")


def keep_input_safe(source: str | Path, outputs: Iterable[Path]) -> None:
    """Refuse outputs that would replace a table, or become part of its folder of Parquet files."""
    path = re.sub(r"^(file|local)://", "", str(source).rpartition("::")[2])
    if "://" in path:
        return
    table = Path(path).expanduser().resolve()
    if (table / "manifest.json").exists():
        table /= "catalog.parquet"
    for output in outputs:
        same_file = table.exists() and output.exists() and table.samefile(output)
        if same_file or table.is_relative_to(output):
            raise CatalogError(f"{source} is an input, and writing {output} would destroy it")
        if table in output.parents:
            raise CatalogError(f"{output} is inside {source}, and would be read as part of it")
