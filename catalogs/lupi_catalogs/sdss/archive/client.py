"""One request at a time through astroquery: paced, checked and retried."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

import pyarrow as pa
import requests
from astroquery.sdss import SDSSClass, conf

from lupi_catalogs.archives.proxy import bypass_proxy
from lupi_catalogs.errors import ArchiveUnavailable, CatalogError
from lupi_catalogs.sdss.archive.queries import Query, Source
from lupi_catalogs.sdss.archive.replies import SANDBOX_HEADER, RateLimited, Retry, parse_reply
from lupi_catalogs.settings import CatalogSettings

logger = logging.getLogger(__name__)

_LONGEST_WAIT = 300.0
_PROBE_RETRIES = 3
# astroquery keeps its base URL in one setting for the whole process.
_BASE_URL_LOCK = threading.Lock()

Check = Callable[[pa.Table], None]


class SkyServer:
    def __init__(self, settings: CatalogSettings) -> None:
        self.requests = 0
        self._settings = settings
        self._sdss = SDSSClass()
        self._next_request = 0.0
        self._sandbox: str | None = None  # Empty for a real archive; None until it has answered.
        if (host := urlsplit(settings.skyserver).hostname) in ("127.0.0.1", "localhost"):
            bypass_proxy(host)

    @property
    def simulated(self) -> bool:
        return bool(self._sandbox)

    @property
    def identity(self) -> str:
        """Name the data behind the URL: a sandbox is the same sky on any port."""
        return self._sandbox or self._settings.skyserver

    def probe(self, source: Source) -> None:
        """Fetch one row, to fail early if the release is down or lacks a column."""
        self.ask(source.probe(), one_row, min(self._settings.retries, _PROBE_RETRIES))

    def ask(self, query: Query, check: Check | None = None, retries: int | None = None) -> pa.Table:
        """Give the rows of a query. `check` may raise `Retry` to have it asked again."""
        retries = self._settings.retries if retries is None else retries
        failures = 0
        while True:
            where = f"{self._settings.skyserver}/dr{query.release}"
            try:
                response = self._send(query)
                where = response.url.partition("?")[0]
                text = response.content.decode(errors="replace")
                rows = parse_reply(response.status_code, text, query.schema)
                self._note_server(response.headers.get(SANDBOX_HEADER, ""))
                if check:
                    check(rows)
                return rows
            except CatalogError as error:
                raise type(error)(f"{where}: {error}") from error
            except Retry as failure:
                if failures == retries:
                    tries = f"{retries + 1} times" if retries else "once"
                    raise ArchiveUnavailable(f"{where} failed {tries}: {failure}") from failure
                wait = min(self._settings.retry_wait * 2**failures, _LONGEST_WAIT)
                if isinstance(failure, RateLimited):
                    wait = max(wait, self._settings.rate_limit_wait)
                logger.warning("%s: %s; trying again in %g s", where, failure, wait)
                time.sleep(wait)
                failures += 1

    def _send(self, query: Query) -> Any:
        time.sleep(max(0.0, self._next_request - time.monotonic()))
        self.requests += 1
        try:
            with _BASE_URL_LOCK, conf.set_temp("skyserver_baseurl", self._settings.skyserver):
                self._next_request = time.monotonic() + self._settings.min_interval
                # astroquery's cache would replay an error page for a week.
                return self._sdss.query_sql_async(
                    query.sql,
                    data_release=query.release,
                    timeout=self._settings.timeout,
                    cache=False,
                )
        except requests.Timeout as error:
            raise Retry(f"no reply in {self._settings.timeout:g} s") from error
        except requests.RequestException as error:
            raise Retry(f"the connection failed ({_root_cause(error)})") from error

    def _note_server(self, sandbox: str) -> None:
        if self._sandbox not in (None, sandbox):
            raise CatalogError("another server took this address during the build; run it again")
        self._sandbox = sandbox


def one_row(rows: pa.Table) -> None:
    if rows.num_rows != 1 or rows.column(0).null_count:
        raise Retry(f"{rows.num_rows} rows came where there must be one")


def _root_cause(error: BaseException) -> str:
    """Skip the wrappers, whose text repeats the whole query."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    return str(error)[:200]
