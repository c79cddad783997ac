"""Asking again after a failure that may pass, and only then."""

import logging
import ssl
import time
from collections.abc import Callable
from itertools import count
from typing import TypeVar

import pyarrow as pa
import requests

from lupi_catalogs.errors import ArchiveUnavailable, CatalogError

logger = logging.getLogger(__name__)

Reply = TypeVar("Reply")

_LONGEST_WAIT = 300.0


class Retry(Exception):
    """The same request may succeed later."""


class RateLimited(Retry):
    """The server asks for a pause."""


def retried(
    ask: Callable[[], Reply], where: str, retries: int, wait: float, rate_limit_wait: float = 61.0
) -> Reply:
    """Call `ask` until it raises no `Retry`, doubling the `wait`. Each failure names `where`."""
    failures = count()
    while True:
        try:
            return ask()
        except CatalogError as error:
            raise type(error)(f"{where}: {error}") from error
        except Retry as failure:
            if (failed := next(failures)) == retries:
                tries = f"{retries + 1} times" if retries else "once"
                raise ArchiveUnavailable(f"{where} failed {tries}: {failure}") from failure
            pause = min(wait * 2**failed, _LONGEST_WAIT)
            if isinstance(failure, RateLimited):
                pause = max(pause, rate_limit_wait)
            logger.warning("%s: %s; trying again in %g s", where, failure, pause)
            time.sleep(pause)


def require_rows(rows: pa.Table, expected: int = 1) -> pa.Table:
    if len(rows) != expected or rows[0].null_count:
        raise Retry(f"{len(rows)} rows came where there must be {expected}")
    return rows


def connection_failure(error: BaseException) -> Retry | CatalogError:
    """Tell an outage from an untrusted certificate, which no wait will mend."""
    # The wrappers' text repeats the whole query, with any token, so only the system's is shown.
    while cause := error.__cause__ or error.__context__:
        error = cause
    if isinstance(error, ssl.SSLCertVerificationError):
        return CatalogError(
            f"the server's certificate is not trusted ({error.verify_message}). Check the address "
            "and this computer's clock; if your site signs traffic with an authority of its own, "
            "set REQUESTS_CA_BUNDLE to that authority's PEM file"
        )
    is_plain = isinstance(error, OSError) and not isinstance(error, requests.RequestException)
    return Retry(f"the connection failed ({error if is_plain else type(error).__name__})")
