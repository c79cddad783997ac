"""Asking again after a failure that may pass, and only then."""

import logging
import ssl
import time
from collections.abc import Callable
from itertools import count
from typing import TypeVar

from lupi_catalogs.errors import ArchiveUnavailable, CatalogError

logger = logging.getLogger(__name__)

Reply = TypeVar("Reply")

_LONGEST_WAIT = 300.0


class Retry(Exception):
    """The same request may succeed later."""


class RateLimited(Retry):
    """The server asks for a pause."""


def retried(
    ask: Callable[[], Reply], where: str, retries: int, wait: float, rate_limit_wait: float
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


def connection_failure(error: BaseException) -> Retry | CatalogError:
    """Tell an outage from an untrusted certificate, which no wait will mend."""
    # The wrappers' text repeats the whole query.
    while cause := error.__cause__ or error.__context__:
        error = cause
    if isinstance(error, ssl.SSLCertVerificationError):
        return CatalogError(
            f"the server's certificate is not trusted ({error.verify_message}). Check the address "
            "and this computer's clock; if your site signs traffic with an authority of its own, "
            "set REQUESTS_CA_BUNDLE to that authority's PEM file"
        )
    return Retry(f"the connection failed ({str(error)[:200]})")
