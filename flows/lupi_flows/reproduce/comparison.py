"""What each experiment returns, and how it is stored."""

from pathlib import Path
from typing import NamedTuple

from lupi_catalogs.outputs.atomic import write_json
from lupi_flows.errors import LupiError


class ResultTable(NamedTuple):
    title: str
    rows: list[dict[str, str]]


def store(comparisons: list[ResultTable], out: Path) -> list[ResultTable]:
    tables = [comparison._asdict() for comparison in comparisons]
    write_json(out / "comparison.json", {"format_version": 1, "tables": tables}, indent=1)
    return comparisons


def find_data(data: Path, subfolder: str, stem: str) -> Path:
    """Find a table by its name, in whatever form, in `data` or its subfolder."""
    for folder in (data, data / subfolder):
        if found := sorted(folder.glob(f"{stem}.*")):
            return found[0].resolve()
    raise LupiError(f"{data} has no {stem}.csv; docs/results.md says where to get it")
