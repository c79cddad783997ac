"""Replacing a catalogue all at once, or not at all."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from lupi_catalogs.building.manifest import MANIFEST_FILE, Manifest, read_manifest
from lupi_catalogs.errors import CatalogError, changed
from lupi_catalogs.outputs.checksums import checksum, checksums
from lupi_catalogs.outputs.ledger import Ledger, files_in, is_half_published
from lupi_catalogs.outputs.locking import exclusive, scratch_in
from lupi_catalogs.settings import IDS_FILE, Origin
from lupi_catalogs.tables.parquet import CATALOG_FILE

SCRATCH = "scratch"


@contextmanager
def drafting(out: Path, settings: Origin | None = None) -> Iterator[Path]:
    """Lock a catalogue folder, and give an empty folder for the files that `settings` will make."""
    lists = settings.lists if settings else []
    try:
        with exclusive(out, wait=True), scratch_in(out) as draft:
            _ledger(out, settings).require_free([CATALOG_FILE, *lists])
            yield draft
    except OSError as error:
        raise CatalogError(f"cannot write to {out}: {error}") from error


def require_replaceable(out: Path, settings: Origin) -> None:
    """Refuse now if a build into `out` would be refused for what is there."""
    if out.is_dir():
        with drafting(out, settings):
            pass


def holds(out: Path, files: Iterable[str]) -> bool:
    """Whether any of some files is one that a new catalogue in `out` would replace or remove."""
    ours = {(out / name).resolve() for name in {CATALOG_FILE, *_recorded(out)}}
    return any(Path(file).resolve() in ours for file in files)


def publish(draft: Path, manifest: Manifest) -> Manifest:
    """Put the files of a draft in place of the catalogue beside it."""
    for file, _ in manifest.inputs.items() - checksums(manifest.inputs).items():
        raise changed(file)
    shutil.rmtree(draft / SCRATCH, ignore_errors=True)
    files = {name: checksum(draft / name) for name in files_in(draft)}
    manifest = manifest.model_copy(update={"files": files})
    (draft / MANIFEST_FILE).write_text(manifest.model_dump_json(indent=2) + "\n", "utf-8")
    read_manifest(draft)  # One that does not read back must not be committed.
    _ledger(draft.parent, manifest.settings).publish(draft)
    return manifest


def settle(folder: Path) -> None:
    """Finish moving in a catalogue whose build was killed at the last moment."""
    if is_half_published(folder):
        with exclusive(folder, wait=True):
            pass


def _recorded(folder: Path) -> dict[str, str]:
    return read_manifest(folder).files if os.path.lexists(folder / MANIFEST_FILE) else {}


def _ledger(out: Path, settings: object) -> Ledger:
    """Take the checksums from the manifest, which goes wherever a catalogue is copied."""
    ledger, ids = Ledger(out), getattr(settings, "ids", None)
    ledger.sums = {name: [found] for name, found in _recorded(out).items() if "/" not in name}
    ledger.adopt([MANIFEST_FILE])
    # Nothing is lost with an edited list that is written out again, or with a damaged table.
    if IDS_FILE in ledger.sums and ids and ids.resolve() == (out / IDS_FILE).resolve():
        ledger.adopt([IDS_FILE])
    is_edited = CATALOG_FILE in ledger.sums and not ledger.owns(CATALOG_FILE)
    if is_edited and _is_damaged(out / CATALOG_FILE):
        ledger.adopt([CATALOG_FILE])
    return ledger


def _is_damaged(table: Path) -> bool:
    try:
        for _ in pq.ParquetFile(table).iter_batches(use_threads=False):
            pass
    except (pa.ArrowException, OSError):
        return True
    return False
