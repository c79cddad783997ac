"""Atomic writes, so that a reader or a resumed run never sees half a file."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary name, which becomes `path` if the block succeeds.

    Parameters
    ----------
    path : pathlib.Path
        The file to write. Its folder is created if need be. If the block raises, the temporary
        file is removed and any earlier file at `path` stays whole.

    Yields
    ------
    pathlib.Path
        A hidden name in the same folder, with the same suffix.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex[:12]}.{path.name}")
    try:
        yield temporary
        with temporary.open("rb") as written:
            os.fsync(written.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
