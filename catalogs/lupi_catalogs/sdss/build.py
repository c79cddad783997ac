"""Building a catalogue from SkyServer."""

import csv
import logging
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lupi_catalogs.building.contents import by_column, write_rows
from lupi_catalogs.building.folder import IDS_FILE, NOT_FOUND_FILE, SCRATCH, drafting, publish
from lupi_catalogs.building.manifest import Manifest
from lupi_catalogs.errors import CatalogError
from lupi_catalogs.outputs.checksums import checksums, with_absolute_paths
from lupi_catalogs.sdss.archive.client import SkyServer
from lupi_catalogs.sdss.archive.fetcher import Fetcher, Progress
from lupi_catalogs.sdss.assembly import Assembler, joined
from lupi_catalogs.sdss.columns.schema import CATALOG_SCHEMA
from lupi_catalogs.sdss.gathering import Gathered, Gatherer
from lupi_catalogs.sdss.list_rows import write_list
from lupi_catalogs.sdss.roles import stated
from lupi_catalogs.settings import CatalogSettings
from lupi_catalogs.tables.parquet import CATALOG_FILE

logger = logging.getLogger(__name__)

_PAGES_FOLDER = ".pages"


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
            logger.info("%s is a sandbox: this catalogue is simulated.", settings.skyserver)
        fetcher = Fetcher(server, gatherer.sources, out / _PAGES_FOLDER, progress)
        (scratch := draft / SCRATCH).mkdir()
        gathered = gatherer.gather(fetcher, scratch)

        assembler = Assembler(settings, {n for part in gathered.parts for n in part.schema.names})
        batches = _assembled(gathered, assembler, scratch, progress)
        left_out = gathered.lost.get("votes disagree", 0)
        roles = stated(assembler.roles(server.simulated), settings.cleaning.ranges, left_out)
        contents = write_rows(draft, CATALOG_SCHEMA, roles, batches)
        lost = gathered.lost | assembler.lost | _write_ids(draft, gathered, set(assembler.unknown))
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
        if gatherer.id_list and gathered.listed is not None:
            found = ~pc.field("dr7objid").isin(pa.array(assembler.unknown, pa.int64()))
            listed = gathered.listed.filter(found)
            write_list(draft, gatherer.id_list.rows, listed, server.simulated)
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


def _write_ids(draft: Path, gathered: Gathered, unknown: set[int]) -> dict[str, int]:
    """Write the IDs that make this catalogue and those not found, and count a list's losses."""
    if gathered.listed is None:
        ids = pq.read_table(draft / CATALOG_FILE, columns=["dr7objid"])["dr7objid"].to_pylist()
        (draft / IDS_FILE).write_text("".join(f"{objid}\n" for objid in ids))
        return {}
    requested, resolved = (column.to_pylist() for column in gathered.listed.columns)
    (draft / IDS_FILE).write_text("".join(f"{text}\n" for text in requested))
    missing = [
        (
            text,
            "no imaging, Galaxy Zoo entry or spectrum has this DR7 objID"
            if objid
            else "neither Galaxy Zoo nor the archive's DR7 cross-match links it to a DR7 object",
        )
        for text, objid in zip(requested, resolved, strict=True)
        if objid is None or objid in unknown
    ]
    with (draft / NOT_FOUND_FILE).open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([("id", "reason"), *missing])
    galaxies = len(gathered.objects) - len(unknown)
    return {"not found": len(missing), "repeated galaxy": len(requested) - len(missing) - galaxies}


def _sources(settings: CatalogSettings, server: SkyServer) -> dict[str, str]:
    release, bulk = f"DR{settings.release}", settings.bulk
    return {
        "server": server.identity,
        "votes": str(bulk.zoo_table2 or f"{release} {settings.votes_table}"),
        "imaging": f"{release} (fallback, not DR7)" if settings.imaging_fallback else "DR7",
        "spectra": str(bulk.gal_info or f"{release} galSpec"),
    }
