"""Building a catalogue from SkyServer."""

import logging
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from lupi_catalogs.archives.pages import PAGES_FOLDER
from lupi_catalogs.building.contents import by_column, write_rows
from lupi_catalogs.building.folder import SCRATCH, drafting, publish
from lupi_catalogs.building.lists import write_ids, write_list, write_not_found
from lupi_catalogs.building.manifest import Manifest
from lupi_catalogs.errors import CatalogError
from lupi_catalogs.outputs.checksums import checksums, with_absolute_paths
from lupi_catalogs.sdss.archive.client import SkyServer
from lupi_catalogs.sdss.archive.fetcher import Fetcher
from lupi_catalogs.sdss.assembly import Assembler, joined
from lupi_catalogs.sdss.gathering import Gathered, Gatherer
from lupi_catalogs.sdss.id_list import IdList
from lupi_catalogs.sdss.roles import stated, with_votes
from lupi_catalogs.sdss.settings import CatalogSettings
from lupi_catalogs.settings import NOT_FOUND_FILE, Progress
from lupi_catalogs.tables.table import Roles

logger = logging.getLogger(__name__)

_UNKNOWN = "no imaging, Galaxy Zoo entry or spectrum has this DR7 objID"
_UNLINKED = "neither Galaxy Zoo nor the archive's DR7 cross-match links it to a DR7 object"


def build_catalog(
    settings: CatalogSettings, out: Path, progress: Progress = lambda step, done, total: None
) -> Manifest:
    """Build a catalogue, fetching only what earlier builds in its folder have not.

    Parameters
    ----------
    settings : CatalogSettings
        The archive, the cuts, and any list of IDs.
    out : pathlib.Path
        The folder. Whatever goes wrong, the catalogue that was there stays whole.
    progress : callable, optional
        Called with the name of a step, the units done and the units in all.

    Returns
    -------
    Manifest
    """
    settings, out = with_absolute_paths(settings), Path(out).absolute()
    gatherer = Gatherer(settings)
    inputs = checksums([settings.ids, *dict(settings.bulk).values()])
    with drafting(out, settings) as draft:
        server = SkyServer(settings)
        gatherer.probe(server)
        if server.simulated:
            logger.info("%s is a sandbox: this catalogue is simulated.", server.url)
        fetcher = Fetcher(server, gatherer.sources, out / PAGES_FOLDER, progress)
        (scratch := draft / SCRATCH).mkdir()
        gathered = gatherer.gather(fetcher, scratch)

        available = {name for part in gathered.parts for name in part.schema.names}
        assembler = Assembler(settings, available, gatherer.sources.random)
        batches = _assembled(gathered, assembler, scratch, progress)
        roles = stated(assembler.roles(server.simulated), settings.cleaning.ranges)
        roles = with_votes(roles, settings, gathered.objects, gatherer.sources.random)
        contents = write_rows(draft, assembler.schema, roles, batches)
        lost = gathered.lost | assembler.lost
        lost |= _write_lists(draft, gatherer.id_list, gathered, {*assembler.unknown}, roles)
        if not contents["rows"]:
            losses = ", ".join(f"{cut}: {count:,}" for cut, count in lost.items() if count)
            raise CatalogError(f"no galaxy is left for the catalogue ({losses})")
        manifest = Manifest(
            **contents,
            settings=settings,
            sources=_sources(settings, server),
            sql=fetcher.sql,
            requests=server.requests,
            pages_fetched=fetcher.pages_fetched,
            candidates=gathered.candidates,
            lost=lost,
            spectra=assembler.spectra,
            cleaned=by_column(assembler.cleaned),
            inputs=inputs,
        )
        manifest = publish(draft, manifest)
    if missing := lost.get("not found"):
        logger.warning(f"IDs not found: {missing:,}; {out / NOT_FOUND_FILE} gives the reasons.")
    return manifest


def _assembled(
    gathered: Gathered, assembler: Assembler, scratch: Path, progress: Progress
) -> Iterator[pa.RecordBatch]:
    done = 0
    for rows in joined(gathered.objects, gathered.parts, scratch):
        yield assembler.assemble(rows)
        done += len(rows)
        progress("Joining", done, len(gathered.objects))


def _write_lists(
    draft: Path, listed: IdList | None, gathered: Gathered, unknown: set[int], roles: Roles
) -> dict[str, int]:
    """Write the IDs that make this catalogue and those not found, and count a list's losses."""
    if listed is None or gathered.listed is None:
        write_ids(draft, "dr7objid")
        return {}
    requested, resolved = (column.to_pylist() for column in gathered.listed.columns)
    write_ids(draft, "dr7objid", requested)
    known = pa.array([None if objid in unknown else objid for objid in resolved], pa.int64())
    galaxies = known.take(pc.index_in(listed.requested, pa.array(requested)))
    found = pa.table({"dr7objid": galaxies, "requested": listed.requested})
    write_list(draft, found, listed.own, roles.simulated)
    missing = [
        (text, _UNKNOWN if objid else _UNLINKED)
        for text, objid in zip(requested, resolved, strict=True)
        if objid is None or objid in unknown
    ]
    write_not_found(draft, "id", missing)
    distinct = len(gathered.objects) - len(unknown)
    return {"not found": len(missing), "repeated galaxy": len(requested) - len(missing) - distinct}


def _sources(settings: CatalogSettings, server: SkyServer) -> dict[str, str]:
    release, bulk = f"DR{settings.release}", settings.bulk
    return {
        "server": server.identity,
        "votes": str(bulk.zoo_table2 or f"{release} {settings.votes_table}"),
        "imaging": f"{release} (fallback, not DR7)" if settings.imaging_fallback else "DR7",
        "spectra": str(bulk.gal_info or f"{release} galSpec"),
    }
