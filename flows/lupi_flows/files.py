"""Writing so that a reader, or a resumed run, never sees half a file."""

import json
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from lupi_flows.errors import LupiError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary name, which becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex[:12]}.{path.name}")
    try:
        yield temporary
        with temporary.open("rb") as written:
            os.fsync(written.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_json(path: Path, value: Any, indent: int | None = None) -> None:
    with replacing(path) as temporary:
        temporary.write_text(json.dumps(value, indent=indent, allow_nan=False), encoding="utf-8")


def read_finished(path: Path) -> Any:
    """Return what `write_json` stored, or None if it is absent or damaged and must be redone."""
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except (FileNotFoundError, ValueError):
        return None


def keep_input_safe(source: str | Path, outputs: Iterable[Path]) -> None:
    """Refuse outputs that would replace a table, or become part of its folder of Parquet files."""
    table = Path(source).expanduser().resolve()
    if (table / "manifest.json").exists():
        table /= "catalog.parquet"
    for output in outputs:
        if table.is_relative_to(output):
            raise LupiError(f"{source} is an input, and writing {output} would destroy it")
        if table in output.parents:
            raise LupiError(f"{output} is inside {source}, and would be read as part of that table")


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Refuse a second run in the same folder."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise LupiError(f"another lupi run is working in {folder}") from None
    try:
        yield
    finally:
        lock.release()
