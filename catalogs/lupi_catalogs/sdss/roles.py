"""What an SDSS catalogue says of itself, so that no stage need know SDSS."""

from pathlib import Path

import pyarrow as pa

from lupi_catalogs.building.manifest import read_manifest
from lupi_catalogs.errors import CatalogError
from lupi_catalogs.sdss.columns.imaging import IMAGING_DEFINITIONS, RAW_IMAGING_COLUMNS
from lupi_catalogs.sdss.columns.ranges import RANGES
from lupi_catalogs.sdss.columns.schema import PHOTOMETRY
from lupi_catalogs.tables.names import find_column
from lupi_catalogs.tables.parquet import CATALOG_FILE
from lupi_catalogs.tables.table import Roles, Table

_SURVEYS = ["galaxy-zoo", "sdss-dr7", "mpa-jhu"]


def stated(roles: Roles, ranges: dict[str, tuple[float, float]], left_out: int) -> Roles:
    """Add the ranges, formulas and surveys, and a caution if votes were `left_out` for dissent."""
    caution = (
        f"this catalogue holds galaxies whose votes agree and left out {left_out:,} others, so a "
        "model of its vote shares will be overconfident and its errors too low; build it with "
        "cuts.keep_unlabelled = true"
    )
    measured = {name.lower() for name in PHOTOMETRY}
    return roles.model_copy(
        update={
            "ranges": {name: span for name, span in ranges.items() if name.lower() in measured},
            "derive": IMAGING_DEFINITIONS,
            "sources": [] if roles.simulated else _SURVEYS,
            "caution": caution if left_out else None,
        }
    )


def known_roles(table: Table) -> Roles:
    """Give what a table says of its columns, and what their survey says of them.

    Parameters
    ----------
    table : Table
        One with SDSS's raw imaging columns gains their ranges, and the features' formulas.

    Returns
    -------
    Roles
    """
    roles = table.roles or Roles()
    raw = [name for name in RAW_IMAGING_COLUMNS if find_column(name, table.columns)]
    if roles.derive or not raw:
        return roles
    ranges = {name: RANGES[name] for name in raw if name in RANGES}
    return roles.model_copy(update={"derive": IMAGING_DEFINITIONS, "ranges": ranges | roles.ranges})


def from_format_1(roles: Roles, schema: pa.Schema, source: str) -> Roles:
    """Give a catalogue of format 1 what it did not note, if it came from SDSS."""
    if roles.id != "dr7objid" or "nvote" not in schema.names:
        return roles
    path = Path(source).expanduser()
    try:
        lost = read_manifest(path.parent if path.name == CATALOG_FILE else path).lost
    except CatalogError:
        lost = {}
    return stated(roles, RANGES, lost.get("votes disagree", 0))
