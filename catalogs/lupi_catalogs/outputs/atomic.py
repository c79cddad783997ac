"""Atomic writes, so that a reader or a resumed run never sees half a file."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from lupi_catalogs.outputs.paths import require_local


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden name with the same suffix, which becomes `path` if the block succeeds."""
    require_local(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex[:12]}-{path.name}")
    if path.exists():
        temporary.touch(0o600)  # private until it takes the earlier file's mode
    try:
        yield temporary
        put_in_place(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def put_in_place(finished: Path, path: Path) -> None:
    """Move a file or a folder onto a path. An earlier folder is set aside where this one was."""
    for new in (*finished.rglob("*"), finished):
        _keep_access(path / new.relative_to(finished), new)
    if finished.is_dir() and path.exists():
        shutil.rmtree(replaced := finished.with_name(".lupi-replaced"), ignore_errors=True)
        path.replace(replaced)
    elif finished.is_file():
        flush(finished)
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(finished, path)


def _keep_access(earlier: Path, new: Path) -> None:
    with suppress(OSError):  # There is no earlier one, or the file system has no modes.
        shutil.copymode(earlier, new)
        os.chown(new, -1, earlier.stat().st_gid)


def flush(file: Path) -> None:
    with file.open("rb") as written:
        os.fsync(written.fileno())


def write_json(path: Path, value: Any, indent: int | None = None) -> None:
    with replacing(path) as temporary:
        temporary.write_text(json.dumps(value, indent=indent, allow_nan=False), encoding="utf-8")


def read_finished(path: Path) -> Any:
    """Return what `write_json` stored, or None if it is absent or damaged and must be redone."""
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
