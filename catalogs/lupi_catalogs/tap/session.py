"""The HTTP beneath pyvo, which has no timeout of its own and hides why a request failed."""

import io
import os
import re
from typing import Any
from urllib.parse import urlsplit

import requests
from urllib3 import HTTPResponse

from lupi_catalogs.archives.address import LOGIN_ADVICE, login
from lupi_catalogs.archives.proxy import bypass_proxy
from lupi_catalogs.archives.retries import RateLimited, Retry, connection_failure
from lupi_catalogs.errors import CatalogError
from lupi_catalogs.urls import redact


class TooSlow(Retry):
    """The query needs longer than a direct request is given."""


class Session(requests.Session):
    """Sends a token or a password to one service alone, and judges each reply."""

    def __init__(self, address: str, timeout: float) -> None:
        super().__init__()
        self.url, self.sent, self._timeout = redact(address), 0, timeout
        host = urlsplit(address).hostname or ""
        # A variable for each host, so that no other service is handed its token.
        self._variable = "LUPI_TOKEN_" + re.sub(r"\W", "_", host.replace("-", "__")).upper()
        self._login, self.token = login(address), "".join(os.getenv(self._variable, "").split())
        if host in ("127.0.0.1", "localhost"):
            bypass_proxy(host)
        elif self.token and address.startswith("http:"):
            raise CatalogError(f"{self._variable} would travel unencrypted; use https://{host}")

    def request(self, method: Any, url: Any, *arguments: Any, **options: Any) -> requests.Response:
        self.sent += 1
        options = {"timeout": self._timeout} | options | {"stream": False}
        # A job's result may lie elsewhere. On a redirect, requests applies this same rule.
        if not self.should_strip_auth(self.url, url):
            options["auth"] = self._bearer if self.token else self._login
        try:
            reply = super().request(method, url, *arguments, **options)
        except requests.ReadTimeout as error:
            raise TooSlow(f"no reply in {options['timeout']:g} s") from error
        except requests.RequestException as error:
            raise connection_failure(error) from error
        if (status := reply.status_code) in (401, 403):
            advice = f"put a valid token in the variable {self._variable}, or {LOGIN_ADVICE}"
            raise CatalogError(f"HTTP {status}: access was refused; {advice}")
        # A refused query comes with any status, in a VOTable that pyvo reads.
        if status in (429, 503) or (status >= 400 and b"QUERY_STATUS" not in reply.content):
            kinds = {408: TooSlow, 504: TooSlow, 429: RateLimited}
            kind = kinds.get(status, Retry if status >= 500 else CatalogError)
            raise kind(f"HTTP {status}: {' '.join(re.sub('<[^>]*>', ' ', reply.text).split())}")
        reply.raw = HTTPResponse(io.BytesIO(reply.content), preload_content=False)
        return reply

    def _bearer(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self.token}"
        return request
