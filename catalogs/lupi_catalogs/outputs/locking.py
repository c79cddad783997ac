"""One writer at a time in a folder, and the scratch space that it may use."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from lupi_catalogs.errors import CatalogError, in_the_way
from lupi_catalogs.outputs.ledger import finish_publishing
from lupi_catalogs.outputs.paths import require_local

logger = logging.getLogger(__name__)

LOCK = ".lock"


@contextmanager
def exclusive(folder: Path, *, wait: bool = False) -> Iterator[None]:
    """Lock a folder, making it if need be. If another run has it, refuse or `wait`."""
    require_local(folder)
    folder.mkdir(parents=True, exist_ok=True)
    # Locking would empty the file, so one with any content is a user's.
    if (file := folder / LOCK).exists() and (file.is_dir() or file.stat().st_size):
        raise in_the_way(file)
    lock = FileLock(file)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        if not wait:
            raise CatalogError(f"another lupi run is working in {folder}") from None
        logger.info("Waiting for another run in %s to finish.", folder)
        lock.acquire()
    try:
        finish_publishing(folder)
        yield
    finally:
        lock.release()


@contextmanager
def scratch_in(locked: Path) -> Iterator[Path]:
    """Yield an empty folder, which is removed at the end, or by the next run after a kill."""
    scratch = locked / ".lupi-temporary"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def working_beside(out: Path) -> Iterator[Path]:
    """Lock a hidden folder beside an output. It is kept only if a stopped run can resume."""
    work, finished = out.with_name(f".{out.name}.work"), False
    if work.is_dir() and any(work.iterdir()) and not (work / LOCK).exists():
        raise in_the_way(work)
    with exclusive(work):
        if out.exists() and not out.stat().st_mode & 0o077:
            work.chmod(0o700)  # The next version of a private output is private too.
        try:
            yield work
            finished = True
        finally:
            if finished or not any(work.glob("*.lupi")):
                shutil.rmtree(work)
