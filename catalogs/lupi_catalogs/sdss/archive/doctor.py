"""Trying each table that a build may need."""

from collections.abc import Iterator

from lupi_catalogs.errors import CatalogError
from lupi_catalogs.sdss.archive.client import SkyServer
from lupi_catalogs.sdss.archive.queries import Sources
from lupi_catalogs.sdss.settings import CatalogSettings
from lupi_catalogs.settings import Finding


def examine(settings: CatalogSettings) -> Iterator[Finding]:
    default, fallback = (
        Sources(settings.model_copy(update={"imaging_fallback": chosen}))
        for chosen in (False, True)
    )
    server = SkyServer(settings)
    common = [*default.all_votes, *default.spectra, default.dr7_of_dr8, default.dr7_of_spectrum]
    only_default = [default.imaging, default.spectrum_of_dr7]
    failed = set()
    for source in [*common, *only_default, fallback.imaging]:
        try:
            server.probe(source)
            result = "works (simulated)" if server.simulated else "works"
        except CatalogError as error:
            failed.add(source)
            result = str(error)
        table = f"DR{source.release} {source.table.split()[0]}"
        yield Finding(f"{table:<18} {result}", source not in failed)
    if failed <= {fallback.imaging}:
        yield Finding("A build should work.", True)
    elif failed <= set(only_default):
        fallback_works = "DR7 does not answer, but a build with --imaging-fallback should work."
        yield Finding(fallback_works, settings.imaging_fallback)
    else:
        advice = "Check the network and --skyserver, or try --set release=16."
        yield Finding(f"A build may fail. {advice}", False)
