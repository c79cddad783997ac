"""Saying where rows and results came from."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from lupi_catalogs import Table
from lupi_flows.cluster.fingerprint import versions

PREDICTIONS_FORMAT = 3


def table_name(table: Table) -> str:
    return Path(table.source).name


def paths_of(table: Table) -> list[str]:
    """What no run may write: a table's file or folder, and any files that it links to."""
    links = [file for file in table.files[1:] if Path(file).is_symlink()]
    return [table.source, table.files[0], *links] if table.files else []


def provenance(variant: str, table: str, simulated: bool, **more: str) -> dict[str, Any]:
    """What every table of predictions notes about itself."""
    return {
        "format_version": PREDICTIONS_FORMAT,
        "simulated": simulated,
        "variant": variant,
        **more,
        "lupi_version": versions()["lupi"],
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "input": table,
    }
