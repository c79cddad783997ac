"""Finding a path's or a URL's file system, and noticing that a file has changed."""

import os
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import fsspec

from lupi_catalogs.errors import reading

Found = TypeVar("Found")


def locate(name: str) -> tuple[Any, str]:
    """Give the fsspec file system of a path or URL, and the path in it."""
    if not name.lower().startswith(("http://", "https://")):
        return fsspec.core.url_to_fs(name)  # type: ignore[no-any-return]
    from lupi_catalogs.formats.web import Web  # requests is slow to import

    url, _, query = name.partition("#")[0].partition("?")
    return Web(query), url.rstrip("/")


def stamp(name: str) -> str | None:
    """Give a text that changes whenever a file does, or None if there is no such file."""
    with reading(name):
        try:
            if "://" in name:
                storage, path = locate(name)
                storage.invalidate_cache()
                return str(storage.ukey(path))
            found = os.stat(name)  # noqa: PTH116  # Making a Path takes longer.
        except FileNotFoundError:
            return None
    return f"{found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"


def for_each(function: Callable[[str], Found], files: Collection[str]) -> Iterator[Found]:
    """Map over files in threads, since a catalogue has thousands and a server is far away."""
    if not any("://" in file for file in files):
        yield from map(function, files)  # on a disk, threads would only contend
        return
    with ThreadPoolExecutor(8) as threads:
        yield from threads.map(function, files)
