"""Replacing a catalogue all at once, or not at all.

New files are written to `.draft`. Renaming that to `.ready` commits them; if the process dies
while they are moved into place, whoever next locks the folder finishes the move.
"""

import logging
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from lupi_catalogs.building.manifest import MANIFEST_FILE, Manifest, read_manifest
from lupi_catalogs.errors import CatalogError
from lupi_catalogs.outputs.checksums import checksum
from lupi_catalogs.settings import CatalogSettings
from lupi_catalogs.tables.parquet import CATALOG_FILE

logger = logging.getLogger(__name__)

IDS_FILE = "catalog_ids.txt"
NOT_FOUND_FILE = "not_found.csv"
LIST_FILE = "id_list.parquet"
_DRAFT, _READY, _LOCK = ".draft", ".ready", ".lock"
SCRATCH = "scratch"
# In the order in which they are moved into place.
_FILES = (CATALOG_FILE, IDS_FILE, NOT_FOUND_FILE, LIST_FILE, MANIFEST_FILE)


@contextmanager
def drafting(out: Path, settings: CatalogSettings | None = None) -> Iterator[Path]:
    """Lock a catalogue folder, and give an empty folder for its next files.

    `settings` are those of a build from the archive, which also writes lists of IDs.
    """
    draft = out / _DRAFT
    try:
        out.mkdir(parents=True, exist_ok=True)
        with _locked(out):
            _require_ours(out, settings)
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            try:
                yield draft
            finally:
                shutil.rmtree(draft, ignore_errors=True)
    except OSError as error:
        raise CatalogError(f"cannot write to {out}: {error}") from error


def require_replaceable(out: Path, settings: CatalogSettings) -> None:
    """Refuse now if a build into `out` would be refused for what is there."""
    if out.is_dir():
        with _locked(out):
            _require_ours(out, settings)


def holds(out: Path, files: Iterable[str]) -> bool:
    """Whether any of some files is one that a new catalogue in `out` would replace or remove."""
    ours = {(out / name).resolve() for name in {CATALOG_FILE, *_recorded(out)}}
    return any(Path(file).resolve() in ours for file in files)


def publish(draft: Path, manifest: Manifest) -> Manifest:
    """Put the files of a draft in place of the catalogue beside it."""
    files = {file.name: checksum(file) for file in sorted(draft.iterdir()) if file.is_file()}
    manifest = manifest.model_copy(update={"files": files})
    (draft / MANIFEST_FILE).write_text(manifest.model_dump_json(indent=2) + "\n", "utf-8")
    for name in [*files, MANIFEST_FILE]:
        with (draft / name).open("rb+") as file:
            os.fsync(file.fileno())
    read_manifest(draft)  # One that does not read back must not be committed.
    draft.rename(draft.with_name(_READY))
    _move_into_place(draft.parent)
    return manifest


def settle(folder: Path) -> None:
    """Finish moving in a catalogue whose build was killed at the last moment."""
    if (folder / _READY).exists():
        with _locked(folder):
            pass


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    # Locking would empty the file, so one with any content is a user's.
    if (folder / _LOCK).exists() and (folder / _LOCK).stat().st_size:
        refuse_to_replace(folder / _LOCK)
    lock = FileLock(folder / _LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        logger.info("Waiting for another build in %s to finish.", folder)
        lock.acquire()
    try:
        _move_into_place(folder)
        yield
    finally:
        lock.release()


def _move_into_place(folder: Path) -> None:
    ready = folder / _READY
    if not _is_our_staging(ready):
        return
    if (ready / MANIFEST_FILE).exists():
        current, earlier = read_manifest(ready).files, _recorded(folder)
        for name in {IDS_FILE, NOT_FOUND_FILE, LIST_FILE}.intersection(earlier).difference(current):
            if (folder / name).is_file() and checksum(folder / name) == earlier[name]:
                (folder / name).unlink()
        for name in _FILES:
            if (ready / name).exists():
                (ready / name).replace(folder / name)
    shutil.rmtree(ready, ignore_errors=True)


def _require_ours(out: Path, settings: CatalogSettings | None) -> None:
    """Refuse to remove or replace anything that no build wrote."""
    recorded, names = _recorded(out), [CATALOG_FILE]
    id_list = settings.ids if settings else None
    if settings:
        names += [IDS_FILE, NOT_FOUND_FILE, LIST_FILE] if id_list else [IDS_FILE]
    for name in names:
        if not os.path.lexists(file := out / name):
            continue
        if name not in recorded or not file.is_file():
            refuse_to_replace(file)
        # A list that was extended in place is written out again, so nothing of it is lost.
        if name == IDS_FILE and id_list and id_list.exists() and file.samefile(id_list):
            continue
        if checksum(file) != recorded[name] and not (name == CATALOG_FILE and _is_damaged(file)):
            refuse_to_replace(file, "has changed since lupi wrote it")
    for staging in (out / _DRAFT, out / _READY):
        if os.path.lexists(staging) and not _is_our_staging(staging):
            refuse_to_replace(staging)


def _recorded(folder: Path) -> dict[str, str]:
    return read_manifest(folder).files if os.path.lexists(folder / MANIFEST_FILE) else {}


def _is_our_staging(folder: Path) -> bool:
    return folder.is_dir() and {file.name for file in folder.iterdir()} <= {*_FILES, SCRATCH}


def _is_damaged(table: Path) -> bool:
    try:
        for _ in pq.ParquetFile(table).iter_batches(use_threads=False):
            pass
    except (pa.ArrowException, OSError):
        return True
    return False


def refuse_to_replace(path: Path, reason: str = "was not written by lupi") -> NoReturn:
    raise CatalogError(f"{path} {reason}, and is in the way; move it, or choose another folder")
