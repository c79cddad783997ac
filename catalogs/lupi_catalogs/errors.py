"""The failures that a user sees, each as one plain message."""

from collections.abc import Iterator
from contextlib import contextmanager


class LupiError(Exception):
    """Something the user can mend; the message names the cause."""


class CatalogError(LupiError):
    """A table, a folder, a setting or the archive is not as it must be."""


def in_the_way(path: object, edited: bool = False) -> CatalogError:
    reason = "it has changed since lupi wrote it" if edited else "lupi did not write it"
    return CatalogError(f"{path} is in the way: {reason}; move it, or choose another place")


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
        reason = " ".join(str(error).split())[:300] or type(error).__name__
        unreachable = "://" in source or getattr(error, "errno", None)
        if not unreachable:
            reason = f"{reason.rstrip('.')}. Is it damaged, cut short or of another format?"
        raise CatalogError(f"cannot read {source}: {reason}") from error
