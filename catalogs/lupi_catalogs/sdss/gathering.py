"""Getting a catalogue's raw rows, from the archive and from any bulk files."""

import logging
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from lupi_catalogs.archives.pages import Pages, first_of_each
from lupi_catalogs.errors import CatalogError
from lupi_catalogs.sdss.archive.client import SkyServer
from lupi_catalogs.sdss.archive.fetcher import Fetcher
from lupi_catalogs.sdss.archive.queries import Source, Sources
from lupi_catalogs.sdss.bulk import SpectraFiles, read_zoo_table
from lupi_catalogs.sdss.id_list import read_list
from lupi_catalogs.sdss.sampling import RandomSample
from lupi_catalogs.sdss.selection import Census, complete, cut_votes, read_objects, resolve_ids
from lupi_catalogs.sdss.settings import CatalogSettings

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Gathered:
    objects: pa.Table
    parts: list[Pages]  # The imaging, then the spectra.
    candidates: int
    lost: dict[str, int]
    listed: pa.Table | None = None  # For a list: each `requested` ID, and its `dr7objid` if found.


class Gatherer:
    def __init__(self, settings: CatalogSettings) -> None:
        """Read the user's files, so that a mistake in one costs no request."""
        self._settings = settings
        self.sources = Sources(settings)
        bulk = settings.bulk
        self.id_list = (
            read_list(settings.ids, settings.id_kind, settings.id_column) if settings.ids else None
        )
        self._votes = read_zoo_table(bulk.zoo_table2) if bulk.zoo_table2 else None
        self._spectra = SpectraFiles(bulk) if bulk.gal_info else None

    def probe(self, server: SkyServer) -> None:
        if self._votes is None:
            server.probe(self.sources.votes)
        if self._spectra is None:
            for source in self.sources.spectra:
                server.probe(source)
        try:
            server.probe(self.sources.imaging)
        except CatalogError as error:
            if self._settings.imaging_fallback:
                raise
            raise type(error)(
                f"DR7 does not answer. {error}. To use DR{self._settings.release} imaging instead "
                "(another reduction, with no texture), pass --imaging-fallback or set "
                "imaging_fallback = true"
            ) from error

    def gather(self, fetcher: Fetcher, scratch: Path) -> Gathered:
        if size := self._settings.cuts.random_sample:
            in_file = self._votes is not None and len(self._votes)
            total = in_file or fetcher.counts(self.sources.total())["n"]
            self.sources.random = RandomSample.of(size, total)
        if self.id_list is not None:
            return self._from_ids(self.id_list.ids, fetcher, scratch)
        if self._votes is not None:
            objects, census = cut_votes(self._votes, self._settings.cuts, self.sources.random)
            _require_galaxies(census)
            links = [self.sources.dr8_of_dr7] if self._settings.imaging_fallback else []
            self._announce(fetcher, len(objects), [], [*links, self.sources.spectrum_of_dr7])
            objects = self._linked(objects, fetcher)
            paged = []
        else:
            census = Census(**fetcher.counts(self.sources.census()))
            _require_galaxies(census)
            # Tables in the votes' own release are joined to the sample there.
            paged = [s for s in self._measured() if s.release == self.sources.votes.release]
            self._announce(fetcher, census.n_ids, [self.sources.votes, *paged], [])
            objects = read_objects(fetcher.sample(self.sources.votes, census.n_ids))
        parts = self._parts(objects, fetcher, scratch, paged)
        return Gathered(objects, parts, census.n_all, census.lost)

    def _from_ids(self, ids: pa.Table, fetcher: Fetcher, scratch: Path) -> Gathered:
        # A rough allowance of four lookups: votes and links to other IDs, each with its count.
        links = [self.sources.votes] * 4 if self._votes is None else []
        self._announce(fetcher, len(ids), [], links)
        resolved = resolve_ids(ids, fetcher, self._votes)
        found = resolved.filter(pc.field("dr7objid").is_valid())
        objects = self._linked(first_of_each(found, "dr7objid"), fetcher)
        listed = pa.table({"requested": ids["requested"], "dr7objid": resolved["dr7objid"]})
        return Gathered(objects, self._parts(objects, fetcher, scratch, []), len(ids), {}, listed)

    def _linked(self, objects: pa.Table, fetcher: Fetcher) -> pa.Table:
        if self._votes is None or self._settings.imaging_fallback:
            objects = complete(objects, "dr8objid", self.sources.dr8_of_dr7, fetcher)
        return complete(objects, "specobjid", self.sources.spectrum_of_dr7, fetcher)

    def _measured(self) -> list[Source]:
        return [self.sources.imaging, *([] if self._spectra else self.sources.spectra)]

    def _parts(
        self, objects: pa.Table, fetcher: Fetcher, scratch: Path, paged: list[Source]
    ) -> list[Pages]:
        # The files come first, since a fault in them should not wait for hours of imaging.
        file, spectra = scratch / "spectra.parquet", self._spectra
        from_files = [spectra.extract(objects["specobjid"], file)] if spectra else []
        fetched = [
            fetcher.sample(source, len(objects))
            if source in paged
            else fetcher.lookup(source, objects[source.key])
            for source in self._measured()
        ]
        return fetched + from_files

    def _announce(
        self, fetcher: Fetcher, galaxies: int, paged: list[Source], links: list[Source]
    ) -> None:
        looked_up = links + [source for source in self._measured() if source not in paged]
        page_rows = self._settings.page_rows
        requests = sum(fetcher.sample_requests(source, galaxies, page_rows) for source in paged)
        requests += sum(fetcher.lookup_requests(source, galaxies) for source in looked_up)
        logger.info(
            f"{galaxies:,} galaxies: about {requests:,} requests to make, "
            f"at least {_duration(requests * self._settings.min_interval)}."
        )


def _require_galaxies(census: Census) -> None:
    if not census.n_ids:
        raise CatalogError(
            f"no galaxy passes the cuts: of {census.n_all:,}, {census.n_voted:,} have enough votes "
            "and none has enough agreement; lower min_votes or agreement"
        )


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.1f} hours"
