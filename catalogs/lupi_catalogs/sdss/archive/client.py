"""One request at a time through astroquery: paced, checked and retried."""

import threading
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

import pyarrow as pa
import requests
from astroquery.sdss import SDSSClass, conf

from lupi_catalogs.archives.address import login
from lupi_catalogs.archives.proxy import bypass_proxy
from lupi_catalogs.archives.retries import Retry, connection_failure, require_rows, retried
from lupi_catalogs.errors import CatalogError
from lupi_catalogs.sdss.archive.queries import Query, Source
from lupi_catalogs.sdss.archive.replies import SANDBOX_HEADER, parse_reply
from lupi_catalogs.sdss.settings import CatalogSettings
from lupi_catalogs.urls import redact

_PROBE_RETRIES = 3
# astroquery keeps its base URL in one setting for the whole process.
_BASE_URL_LOCK = threading.Lock()

Check = Callable[[pa.Table], object]


class SkyServer:
    def __init__(self, settings: CatalogSettings) -> None:
        self.requests = 0
        self._settings = settings
        # The password travels apart from the URL, which messages and astroquery's log repeat.
        self.url = redact(settings.skyserver)
        self._sdss = SDSSClass()
        self._sdss._session.auth = login(settings.skyserver)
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
        return self._sandbox or self.url

    def probe(self, source: Source) -> None:
        """Fetch one row, to fail early if the release is down or lacks a column."""
        self.ask(source.probe(), require_rows, min(self._settings.retries, _PROBE_RETRIES))

    def ask(self, query: Query, check: Check, retries: int | None = None) -> pa.Table:
        """Give the rows of a query. `check` may raise `Retry` to have it asked again."""

        def once() -> pa.Table:
            response = self._send(query)
            text = response.content.decode(errors="replace")
            rows = parse_reply(response.status_code, text, query.schema)
            self._note_server(response.headers.get(SANDBOX_HEADER, ""))
            check(rows)
            return rows

        settings, where = self._settings, f"{self.url}/dr{query.release}"
        retries = settings.retries if retries is None else retries
        return retried(once, where, retries, settings.retry_wait, settings.rate_limit_wait)

    def _send(self, query: Query) -> Any:
        time.sleep(max(0.0, self._next_request - time.monotonic()))
        self.requests += 1
        try:
            with _BASE_URL_LOCK, conf.set_temp("skyserver_baseurl", self.url):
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
            raise connection_failure(error) from error

    def _note_server(self, sandbox: str) -> None:
        if self._sandbox not in (None, sandbox):
            raise CatalogError("another server took this address during the build; run it again")
        self._sandbox = sandbox
