"""Trying each table that a build may need."""

from collections.abc import Iterator
from dataclasses import dataclass

from lupi_catalogs.errors import CatalogError
from lupi_catalogs.sdss.archive.client import SkyServer
from lupi_catalogs.sdss.archive.queries import Sources
from lupi_catalogs.settings import CatalogSettings


@dataclass(frozen=True)
class Finding:
    """Whether one table answered; `problem` is None if it did."""

    table: str
    problem: str | None
    simulated: bool
    needed_by_default: bool
    needed_by_fallback: bool


def probe_archive(settings: CatalogSettings) -> Iterator[Finding]:
    """Ask each table for one row, with the columns that a build uses."""
    default, fallback = (
        Sources(settings.model_copy(update={"imaging_fallback": chosen}))
        for chosen in (False, True)
    )
    server = SkyServer(settings)
    common = [*default.all_votes, *default.spectra, default.dr7_of_dr8, default.dr7_of_spectrum]
    only_default = [default.imaging, default.spectrum_of_dr7]
    for source in [*common, *only_default, fallback.imaging]:
        try:
            server.probe(source)
            problem = None
        except CatalogError as error:
            problem = str(error)
        yield Finding(
            f"DR{source.release} {source.table.split()[0]}",
            problem,
            server.simulated,
            needed_by_default=source != fallback.imaging,
            needed_by_fallback=source not in only_default,
        )
