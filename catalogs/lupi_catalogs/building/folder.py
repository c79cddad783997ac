"""Replacing a catalogue all at once, or not at all.

New files are written to `.draft`. Renaming that to `.ready` commits them; if the process dies
while they are moved into place, whoever next locks the folder finishes the move.
"""

import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from lupi_catalogs.building.manifest import MANIFEST_FILE, Manifest, read_manifest
from lupi_catalogs.errors import CatalogError
from lupi_catalogs.files import checksum
from lupi_catalogs.tables.parquet import CATALOG_FILE

logger = logging.getLogger(__name__)

IDS_FILE = "catalog_ids.txt"
NOT_FOUND_FILE = "not_found.csv"
_DRAFT, _READY, _LOCK = ".draft", ".ready", ".lock"


@contextmanager
def drafting(out: Path) -> Iterator[Path]:
    """Lock a catalogue folder, and give an empty folder for its next files."""
    draft = out / _DRAFT
    try:
        out.mkdir(parents=True, exist_ok=True)
        with _locked(out):
            _require_ours(out)
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            try:
                yield draft
            finally:
                shutil.rmtree(draft, ignore_errors=True)
    except OSError as error:
        raise CatalogError(f"cannot write to {out}: {error}") from error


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
    if (ready / MANIFEST_FILE).exists():
        current = read_manifest(ready).files
        earlier = read_manifest(folder).files if (folder / MANIFEST_FILE).exists() else {}
        for name in {IDS_FILE, NOT_FOUND_FILE}.intersection(earlier).difference(current):
            (folder / name).unlink(missing_ok=True)
        for name in (CATALOG_FILE, IDS_FILE, NOT_FOUND_FILE, MANIFEST_FILE):
            if (ready / name).exists():
                (ready / name).replace(folder / name)
    shutil.rmtree(ready, ignore_errors=True)


def _require_ours(out: Path) -> None:
    """Refuse to overwrite files that no build wrote."""
    if (out / MANIFEST_FILE).exists():
        read_manifest(out)
        return
    for name in (CATALOG_FILE, IDS_FILE, NOT_FOUND_FILE):
        if (out / name).exists():
            raise CatalogError(
                f"{out / name} exists with no {MANIFEST_FILE}; move it, or choose another folder"
            )
