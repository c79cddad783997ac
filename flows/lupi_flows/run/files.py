"""Writing so that a reader, or a resumed run, never sees half a file."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import fsspec
from filelock import FileLock, Timeout

from lupi_core.atomic import replacing
from lupi_flows.errors import LupiError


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
    table = local_path(source)
    if table is None:
        return
    if (table / "manifest.json").exists():
        table /= "catalog.parquet"
    for output in outputs:
        if table.is_relative_to(output) or _same_file(table, output):
            raise LupiError(f"{source} is an input, and writing {output} would destroy it")
        if table in output.parents:
            raise LupiError(f"{output} is inside {source}, and would be read as part of that table")


def local_path(source: str | Path) -> Path | None:
    """Give the real path behind a path or a URL, or None if it is not on this machine."""
    storage, path = fsspec.core.url_to_fs(str(source).rpartition("::")[2])
    return Path(path).resolve() if getattr(storage, "local_file", False) else None


def _same_file(first: Path, second: Path) -> bool:
    return first.exists() and second.exists() and first.samefile(second)


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Refuse a second run in the same folder."""
    folder.mkdir(parents=True, exist_ok=True)
    file = folder / ".lock"
    if file.exists() and (file.is_dir() or file.stat().st_size):
        raise LupiError(f"{file} is not lupi's, and is in the way; move it, or use another folder")
    lock = FileLock(file)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise LupiError(f"another lupi run is working in {folder}") from None
    try:
        yield
    finally:
        lock.release()
