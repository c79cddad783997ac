"""Fetching many rows, by pages of the sample or by lists of IDs, with nothing silently lost."""

import logging
import math
from functools import partial
from pathlib import Path
from urllib.parse import quote_plus

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lupi_catalogs.archives.pages import Pages, PageStore, first_of_each
from lupi_catalogs.archives.retries import Retry, require_rows
from lupi_catalogs.errors import CatalogError
from lupi_catalogs.sdss.archive.client import SkyServer
from lupi_catalogs.sdss.archive.queries import Query, Source, Sources
from lupi_catalogs.sdss.archive.replies import NotFound, TooLarge
from lupi_catalogs.settings import Progress

logger = logging.getLogger(__name__)

# Servers take 2,048 bytes of query string up to DR9, and 8,192 later; leave room for the rest.
_OLD_SQL_BYTES, _NEW_SQL_BYTES = 2000, 7900
_BYTES_AN_ID = len(quote_plus(f"{2**63},"))


class Fetcher:
    def __init__(self, server: SkyServer, sources: Sources, root: Path, progress: Progress) -> None:
        self.sources = sources
        self.pages_fetched = 0
        self.sql: list[str] = []
        self._server, self._root, self._progress = server, root, progress
        self._stores: dict[tuple[object, ...], PageStore] = {}

    def counts(self, query: Query) -> dict[str, int]:
        self.sql.append(query.sql)
        return dict(self._server.ask(query, require_rows).to_pylist()[0])

    def sample(self, source: Source, galaxies: int) -> Pages:
        """Page through the sample, which the archive has counted as `galaxies`."""
        first = self.sources.page(source, 0)
        self.sql.append(first.sql.replace("z.dr7objid > 0", "z.dr7objid > {last}"))
        store = self._sample_store(source, galaxies)
        files: list[Path] = []
        last = done = 0
        while True:
            if not (file := store.numbered(last)):
                check = partial(_check_page, after=last, remaining=galaxies - done)
                rows = self._server.ask(self.sources.page(source, last), check)
                file = store.save(last, first_of_each(rows, "dr7objid"))
                self.pages_fetched += 1
            ids = pq.read_table(file, columns=["dr7objid"])["dr7objid"]
            # A short page may be a truncated one; only an empty page is the end.
            if not len(ids):
                return Pages(files, first.schema, "dr7objid")
            files.append(file)
            last, done = ids[-1].as_py(), done + len(ids)
            self._progress(source.title, done, galaxies)

    def lookup(self, source: Source, keys: pa.ChunkedArray) -> Pages:
        """Fetch the keys that no earlier build asked for.

        Each key gets one row: the archive's first, or a row of nulls if it has none.
        """
        blank = source.lookup([])
        store = self._lookup_store(source)
        wanted = np.unique(keys.drop_null().to_numpy())
        if not len(wanted):
            return Pages([], blank.schema, source.key)
        self.sql.append(blank.sql.replace("IN ()", "IN ({ids})"))
        new = np.setdiff1d(wanted, self._settled(source).to_numpy())
        size, done = _ids_a_request(source), 0
        while done < len(new):
            batch = new[done : done + size].tolist()
            try:
                rows = self._whole_reply(source, batch)
            except (TooLarge, NotFound) as refusal:
                if len(batch) == 1:
                    raise
                if isinstance(refusal, NotFound):
                    # If a short query finds the page, the URL's length was at fault.
                    self._server.probe(source)
                size = len(batch) // 2
                logger.warning("%s: too long a request; asking for %d IDs each", source.title, size)
                continue
            at = pc.index_in(pa.array(batch), rows[source.key])
            key_column = rows.schema.get_field_index(source.key)
            store.save(batch[0], rows.take(at).set_column(key_column, source.key, pa.array(batch)))
            self.pages_fetched += 1
            done += len(batch)
            self._progress(source.title, done, len(new))
        return Pages(list(store.files), blank.schema, source.key)

    def sample_requests(self, source: Source, galaxies: int, page_rows: int) -> int:
        """Estimate the requests that `sample` has yet to make."""
        saved = len(self._sample_store(source, galaxies).files)
        return max(0, math.ceil(galaxies / page_rows) + 1 - saved)

    def lookup_requests(self, source: Source, keys: int) -> int:
        return math.ceil(max(0, keys - len(self._settled(source))) / _ids_a_request(source))

    def _whole_reply(self, source: Source, keys: list[int]) -> pa.Table:
        """A reply that lacks some keys may be truncated, so have the archive count them."""
        query = source.lookup(keys)
        rows = self._server.ask(query, partial(_check_asked, key=source.key, keys=keys))
        if source.one_row_a_key and rows[source.key].to_pylist() == keys:
            return rows
        expected = self._server.ask(source.count(keys), require_rows)["n"][0].as_py()
        if rows.num_rows == expected:
            return rows
        if len(keys) == 1:
            return self._server.ask(query, partial(require_rows, expected=expected))
        logger.warning("%s: %d of %d rows came; asking again", source.title, len(rows), expected)
        halves = keys[: len(keys) // 2], keys[len(keys) // 2 :]
        return pa.concat_tables([self._whole_reply(source, half) for half in halves])

    def _settled(self, source: Source) -> pa.ChunkedArray:
        keys = pa.schema([(source.key, pa.int64())])
        return Pages(self._lookup_store(source).files, keys, source.key).read()[source.key]

    def _sample_store(self, source: Source, galaxies: int) -> PageStore:
        # With another count the table has changed, and the old pages are no longer its pages.
        return self._store(source.release, self.sources.page(source, 0).sql, galaxies)

    def _lookup_store(self, source: Source) -> PageStore:
        return self._store(source.release, source.lookup([]).sql)

    def _store(self, *identity: object) -> PageStore:
        if identity not in self._stores:
            self._stores[identity] = PageStore(self._root, self._server.identity, *identity)
        return self._stores[identity]


def _ids_a_request(source: Source) -> int:
    allowed = _OLD_SQL_BYTES if source.release <= 9 else _NEW_SQL_BYTES
    return max(1, (allowed - len(quote_plus(source.lookup([]).sql))) // _BYTES_AN_ID)


def _check_page(rows: pa.Table, after: int, remaining: int) -> None:
    ids = rows["dr7objid"].to_numpy()
    if rows["dr7objid"].null_count or (ids <= after).any() or (np.diff(ids) < 0).any():
        raise Retry("the page's IDs are out of order")
    if remaining and not len(ids):
        raise Retry(f"the pages ended {remaining:,} galaxies short of the archive's own count")
    if len(np.unique(ids)) > remaining:
        raise CatalogError("the pages hold more galaxies than the archive counted; run it again")


def _check_asked(rows: pa.Table, key: str, keys: list[int]) -> None:
    if strangers := set(rows[key].to_pylist()).difference(keys):
        raise Retry(f"the reply holds {strangers.pop()}, which was not asked for")
