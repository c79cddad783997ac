"""What an SDSS catalogue says of itself, so that no stage need know SDSS."""

import pyarrow as pa
import pyarrow.compute as pc

from lupi_catalogs.sdss.columns.imaging import IMAGING_DEFINITIONS, RAW_IMAGING_COLUMNS
from lupi_catalogs.sdss.columns.ranges import RANGES
from lupi_catalogs.sdss.columns.schema import IN_SAMPLE
from lupi_catalogs.sdss.columns.votes import labels, voted_classes
from lupi_catalogs.sdss.sampling import RandomSample
from lupi_catalogs.sdss.settings import CatalogSettings
from lupi_catalogs.tables.names import find_column
from lupi_catalogs.tables.table import Roles, Table

_SURVEYS = ["galaxy-zoo", "sdss-dr7", "mpa-jhu"]
_CAUTION = (
    "the catalogue labels only galaxies whose votes agree, so a model of those errs far more on "
    "other galaxies than its scores say; "
)


def stated(roles: Roles, ranges: dict[str, tuple[float, float]]) -> Roles:
    """Add the ranges of the raw imaging columns, the formulas, surveys and a caution."""
    measured = {name.lower() for name in (*RAW_IMAGING_COLUMNS, "dered_z", *roles.mags.values())}
    return roles.model_copy(
        update={
            "ranges": {name: span for name, span in ranges.items() if name.lower() in measured},
            "derive": IMAGING_DEFINITIONS,
            "sources": [] if roles.simulated else _SURVEYS,
            "caution": _CAUTION + "`lupi catalog build` adds a random sample of the others",
        }
    )


def known_roles(table: Table) -> Roles:
    """Give what a table says of its columns, and what their survey says of them.

    A table with SDSS's raw imaging columns gains their ranges, and the features' formulas.
    """
    roles = table.roles or Roles()
    raw = [name for name in RAW_IMAGING_COLUMNS if find_column(name, table.columns)]
    if roles.derive or not raw:
        return roles
    ranges = {name: RANGES[name] for name in raw if name in RANGES}
    return roles.model_copy(update={"derive": IMAGING_DEFINITIONS, "ranges": ranges | roles.ranges})


def with_votes(
    roles: Roles, settings: CatalogSettings, objects: pa.Table, random: RandomSample
) -> Roles:
    """Offer the votes to learn from, unless the galaxies were all chosen for agreeing votes."""
    cuts = settings.cuts
    dissent = pc.and_(objects["nvote"].is_valid(), labels(objects, cuts).is_null())
    if not ((cuts.random_sample or cuts.keep_unlabelled) and pc.any(dissent).as_py()):
        return roles
    # A list holds the random sample if it is another catalogue's IDs.
    sampled = not cuts.keep_unlabelled and (not settings.ids or random.is_within(objects))
    votes = {"votes": voted_classes(cuts), "vote_count": "nvote"}
    caution = _CAUTION + "leave out --label, to learn from a fair sample of the votes"
    fair = IN_SAMPLE if sampled else None
    return roles.model_copy(update=votes | {"fair": fair, "caution": caution})


def from_format_1(roles: Roles, schema: pa.Schema) -> Roles:
    """Give a catalogue of format 1 what it did not note, if it came from SDSS."""
    return stated(roles, RANGES) if roles.id == "dr7objid" and "nvote" in schema.names else roles
