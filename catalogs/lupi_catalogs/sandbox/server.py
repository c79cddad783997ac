"""The sandbox's HTTP server."""

import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pyarrow.compute as pc

from lupi_catalogs.errors import CatalogError
from lupi_catalogs.sandbox.database import Database, SqlError, StatementRefused
from lupi_catalogs.sandbox.dialects import Dialect, Reply, plain_not_found, url_too_long, web_page
from lupi_catalogs.sandbox.faults import FAULTS, Fault, Injection, spoil
from lupi_catalogs.sandbox.sky import draw_sky
from lupi_catalogs.sdss.archive.replies import SANDBOX_HEADER

_RELEASES = (7, 8, 9, 10, *range(12, 20))
# Raise this when the same seed comes to give another sky, so that saved pages are not reused.
_SKY_VERSION = 1
_MOST_GALAXIES = 3_000_000


@dataclass(frozen=True)
class Request:
    """One query that the sandbox received."""

    release: int
    sql: str
    time: float  # from `time.monotonic`
    fault: Fault | None  # what was done to its reply


class Sandbox:
    """A SkyServer over a simulated sky, served on 127.0.0.1 inside a `with` block.

    Parameters
    ----------
    galaxies : int, default=3000
        About how many objects pass the default cuts.
    seed : int, default=0
        The same seed gives the same sky.
    port : int, default=0
        With 0, any free port.
    queries_per_minute : int, optional
        A limit like SkyServer's 60; by default there is none.
    longest_query : int, optional
        A query string of more bytes gets a plain HTTP 404, as from IIS's request filter.

    Attributes
    ----------
    requests : list of Request
        The queries received.
    objects : pyarrow.Table
        Every object's IDs, its true `kind` and its `group`: "sample" (passes the vote cuts),
        "unclear" (does not), "no spectrum", "no votes" or "unknown" (imaging only).
    """

    def __init__(
        self,
        galaxies: int = 3000,
        seed: int = 0,
        port: int = 0,
        queries_per_minute: int | None = None,
        longest_query: int | None = None,
    ) -> None:
        if not 1 <= galaxies <= _MOST_GALAXIES:
            raise CatalogError(
                f"a sandbox holds 1 to {_MOST_GALAXIES:,} galaxies, not {galaxies:,}"
            )
        self.requests: list[Request] = []
        self._name = f"simulated sky {_SKY_VERSION}, {galaxies} galaxies, seed {seed}"
        self._port, self._queries_per_minute = port, queries_per_minute
        self.longest_query = longest_query
        self._injections: list[Injection] = []
        self._lock, self._stopping = threading.Lock(), threading.Event()
        rng = np.random.default_rng(seed)
        sky = draw_sky(galaxies, rng)
        self.objects = sky.truth()
        self._database = Database(sky, rng)

    @property
    def url(self) -> str:
        """The base URL, to use as `skyserver`."""
        return f"http://127.0.0.1:{self._port}"

    def ids(self, group: str = "sample", kind: str = "dr7objid") -> list[int]:
        """List a group's IDs of one kind: dr7objid, dr8objid or specobjid."""
        return list(self.objects.filter(pc.field("group") == group)[kind].drop_null().to_pylist())

    def inject(
        self,
        fault: Fault,
        times: float = 1,
        after: int = 0,
        matching: str = "",
        release: int | None = None,
    ) -> None:
        """Spoil some replies.

        Parameters
        ----------
        fault : str
            One of `FAULTS`.
        times : float, default=1
            How many; `math.inf` for all.
        after : int, default=0
            How many pass unharmed first.
        matching : str, default=""
            Only queries that contain this are counted.
        release : int, optional
            Only queries to this data release are counted.
        """
        if fault not in FAULTS:
            raise CatalogError(f"there is no fault {fault!r}; choose from {', '.join(FAULTS)}")
        self._injections.append(Injection(fault, times, after, matching, release))

    def heal(self) -> None:
        """Withdraw every injected fault."""
        self._injections = []

    def __enter__(self) -> Self:
        try:
            self._http = ThreadingHTTPServer(("127.0.0.1", self._port), self._handler())
        except (OSError, OverflowError) as error:
            raise CatalogError(f"cannot serve on port {self._port}: {error}") from error
        self._port = self._http.server_port
        self._stopping.clear()
        threading.Thread(target=self._http.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopping.set()
        self._http.shutdown()
        self._http.server_close()

    def _handler(self) -> type[BaseHTTPRequestHandler]:
        answer, name = self._answer, self._name

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                if (reply := answer(self.path)) is None:
                    return
                body = reply.body.encode()
                with suppress(ConnectionError):
                    self.send_response(reply.status)
                    kind = "html" if reply.body.startswith("<html") else "plain"
                    self.send_header("Content-Type", f"text/{kind}; charset=utf-8")
                    self.send_header("Content-Length", str(len(body)))
                    self.send_header(SANDBOX_HEADER, name)
                    self.end_headers()
                    self.wfile.write(body)

            def log_message(self, format: str, *arguments: Any) -> None:
                pass

        return Handler

    def _answer(self, target: str) -> Reply | None:
        """Give the reply to a GET, or None to hang up."""
        url = urlsplit(target)
        release = re.match(r"/dr(\d{1,2})/", url.path.lower())
        dialect = Dialect(int(release[1]) if release else 0)
        if dialect.release not in _RELEASES or url.path.lower() != dialect.path:
            return web_page("Not found", f"This is lupi's sandbox: {self._name}.", 404)
        sql = parse_qs(url.query).get("cmd", [""])[0].strip()
        fault = self._record(dialect.release, sql)
        if self.longest_query and len(url.query) > self.longest_query:
            return plain_not_found()
        if len(url.query) > dialect.query_string_limit:
            return url_too_long()
        if fault == "stall":
            self._stopping.wait()
        if fault in ("stall", "disconnect"):
            return None
        try:
            rows = self._database.run(sql, dialect.release, dialect.row_limit)
            return spoil(fault, dialect, rows, sql) if fault else dialect.rows(rows, sql)
        except StatementRefused as refusal:
            return dialect.refusal(str(refusal))
        except (SqlError, ValueError, NotImplementedError) as error:
            return dialect.error(str(error), sql)

    def _record(self, release: int, sql: str) -> Fault | None:
        with self._lock:
            now, limit = time.monotonic(), self._queries_per_minute
            faults = [each.fault for each in self._injections if each.applies_to(release, sql)]
            if limit and len(self.requests) >= limit and now - self.requests[-limit].time < 60:
                faults.append("rate-limit")
            fault = faults[0] if faults else None
            self.requests.append(Request(release, sql, now, fault))
        return fault
