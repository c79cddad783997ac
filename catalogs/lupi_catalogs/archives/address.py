"""An archive's base URL, which may hold a password that nothing is to store or show."""

import re
from typing import Annotated
from urllib.parse import unquote, urlsplit

from pydantic import AfterValidator, PlainSerializer

from lupi_catalogs.urls import redact

LOGIN_ADVICE = "put user:password@ in the address, or list the host in ~/.netrc"


def login(url: str) -> tuple[str, str] | None:
    parts = urlsplit(url)
    return (unquote(parts.username), unquote(parts.password or "")) if parts.username else None


def base_url(url: str) -> str:
    if not re.fullmatch(r"https?://([^/?#\s]*@)?[^/?#@\s]+(/[^?#@\s]*)?", url):
        kind = "a base URL such as http://127.0.0.1:8765"
        if "@" in url:
            raise ValueError(f"must be {kind}; in a password, write / ? # as %2F %3F %23")
        raise ValueError(f"must be {kind}, not {redact(url)!r}")
    return url.rstrip("/")


# Manifests and Prefect's records are JSON, so neither gets the password.
HIDDEN_LOGIN = PlainSerializer(redact, when_used="json")
Address = Annotated[str, AfterValidator(base_url), HIDDEN_LOGIN]
