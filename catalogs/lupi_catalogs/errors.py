"""The failures that a user sees, each as one plain message."""

from collections.abc import Iterator
from contextlib import contextmanager

from lupi_catalogs.urls import redact


class LupiError(Exception):
    """Something the user can mend; the message names the cause, and no URL's secret."""

    def __init__(self, *message: object) -> None:
        super().__init__(*map(redact, message))


class CatalogError(LupiError):
    """A table, a folder, a setting or the archive is not as it must be."""


def in_the_way(path: object, edited: bool = False) -> CatalogError:
    reason = "it has changed since lupi wrote it" if edited else "lupi did not write it"
    return CatalogError(f"{path} is in the way: {reason}; move it, or choose another place")


def changed(source: object) -> CatalogError:
    return CatalogError(f"{source} changed while lupi was using it; run again once it is complete")


class ArchiveUnavailable(CatalogError):
    """The archive failed in a way that may pass, so the same call is worth making later."""


@contextmanager
def reading(source: str) -> Iterator[None]:
    """Name the file in whatever a format's library raises about it."""
    try:
        yield
    except (CatalogError, MemoryError):
        raise
    except Exception as error:  # zlib, expat, YAML and the rest share no narrower base.
        reason = " ".join(redact(error).split())[:300] or type(error).__name__
        unreachable = "://" in source or getattr(error, "errno", None)
        if not unreachable:
            reason = f"{reason.rstrip('.')}. Is it damaged, cut short or of another format?"
        # A traceback would show the library's own message, which may quote a URL's secret.
        cause = error if redact(source) == source else None
        raise CatalogError(f"cannot read {source}: {reason}") from cause
