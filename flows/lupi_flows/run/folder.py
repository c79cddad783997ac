"""Writing results into a folder, where lupi replaces or removes only what it wrote itself.

A run writes to a staging folder, and publishes at its end. A hidden ledger holds the checksum of
every published file, so a file that a user has put there, or edited, is never lost.
"""

import logging
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from lupi_catalogs.outputs.checksums import checksum
from lupi_flows.errors import LupiError
from lupi_flows.report.summary import SUMMARY, read_summary
from lupi_flows.run.files import exclusive, keep_input_safe, read_finished, write_json

log = logging.getLogger(__name__)

MODEL, EARLIER_MODEL = "model.lupi", "earlier-model.lupi"
HELDOUT, REPORT = "heldout.parquet", "report.html"
FIT_TABLES = ("results.parquet", "controls.parquet", "curves.parquet")
DATA_FILES = (SUMMARY, MODEL, EARLIER_MODEL, HELDOUT, *FIT_TABLES)

_LEDGER = ".lupi-files.json"
_FORMAT_1_FIGURES = (
    "errors relevances projection metrics reliability magnitude spectra_curve label_curve"
)


class ResultsFolder:
    """A folder that this process has locked.

    Attributes
    ----------
    work : Path
        For finished jobs, which a later run reuses.
    temporary, staging : Path
        Cleared when the run ends. What is put in the second is published.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.work = path, path / "work"
        self.temporary = self.work / ".lupi-temporary"
        self.staging = self.temporary / "files"
        self._ours = _checksums_of_ours(path)

    def require_free(self, names: Iterable[str]) -> None:
        for name in names:
            file = self.path / name
            blocked = [p for p in file.parents if p.is_relative_to(self.path) and p.is_file()]
            if blocked or ((file.exists() or file.is_symlink()) and not self._is_ours(name)):
                raise LupiError(
                    f"{(*blocked, file)[0]} is in the way: lupi did not write it, or it has been "
                    "changed since; move it, or choose another folder"
                )

    def require_no_training(self) -> None:
        """An evaluation must not take the place of a trained model's record."""
        if self._is_ours(SUMMARY) and read_summary(self.path).kind != "evaluate":
            raise LupiError(f"{self.path} holds a model or a study; choose another folder")

    def _is_ours(self, name: str) -> bool:
        file = self.path / name
        return name in self._ours and file.is_file() and checksum(file) in self._ours[name]

    def publish(self, keep: Collection[str] = ()) -> None:
        """Move the staged files in, and remove our earlier ones except those to `keep`.

        An earlier model that no new one replaces is renamed: it is not these results' model.
        """
        superseded = any((self.staging / name).exists() for name in (MODEL, EARLIER_MODEL))
        if self._is_ours(MODEL) and MODEL not in keep and not superseded:
            shutil.copyfile(self.path / MODEL, self.staging / EARLIER_MODEL)
            log.warning("these results have no model; the folder's last is now %s", EARLIER_MODEL)
        files = (file for file in self.staging.rglob("*") if file.is_file())
        staged = {file.relative_to(self.staging).as_posix(): [checksum(file)] for file in files}
        self.require_free(staged)
        kept = {name: self._ours[name] for name in (*keep, EARLIER_MODEL) if name in self._ours}
        # Until the last file has moved, either version of each is ours.
        both = {name: self._ours.get(name, []) + sums for name, sums in staged.items()}
        write_json(self.path / _LEDGER, self._ours | both, indent=1)
        for name in self._ours.keys() - staged.keys() - kept.keys():
            if self._is_ours(name):
                (self.path / name).unlink()
        # The summary goes last, since it marks the folder as finished.
        for name in sorted(staged, key=lambda name: name == SUMMARY):
            (self.path / name).parent.mkdir(exist_ok=True)
            shutil.move(self.staging / name, self.path / name)
        self._ours = kept | staged
        write_json(self.path / _LEDGER, self._ours, indent=1)


@contextmanager
def results_folder(
    path: str | Path, names: Iterable[str], inputs: Iterable[str | Path] = ()
) -> Iterator[ResultsFolder]:
    """Lock a folder, having refused it if writing `names` there would lose anything."""
    path, names = Path(path).expanduser().resolve(), list(names)
    if path.is_file():
        raise LupiError(f"{path} is a file; the results need a folder")
    for source in inputs:
        keep_input_safe(source, [path / name for name in (*names, "work")])
    with exclusive(path):
        folder = ResultsFolder(path)
        folder.require_free([*names, "work/.lupi-temporary/probe"])
        shutil.rmtree(folder.temporary, ignore_errors=True)
        folder.staging.mkdir(parents=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder.temporary, ignore_errors=True)
            if not any(folder.work.iterdir()):
                folder.work.rmdir()


def published_files(path: Path) -> set[str]:
    return {name for name in _checksums_of_ours(path) if (path / name).is_file()}


def _checksums_of_ours(path: Path) -> dict[str, list[str]]:
    ledger = read_finished(path / _LEDGER)
    if isinstance(ledger, dict):
        inside = (n for n in ledger if (path / n).resolve().is_relative_to(path.resolve()))
        return {name: ledger[name] for name in inside}
    return {name: [checksum(path / name)] for name in _format_1_files(path)}


def _format_1_files(path: Path) -> list[str]:
    """A format 1 folder has no ledger, so its files are known by their names and their marks."""
    summary = read_finished(path / SUMMARY)
    if not (isinstance(summary, dict) and {"format_version", "verdicts", "rows"} <= summary.keys()):
        return []
    marks = {
        SUMMARY: b"",
        MODEL: b"lupi-model",
        EARLIER_MODEL: b"lupi-model",
        REPORT: b"<title>lupi: ",
        **{f"figures/{name}.png": b"PNG" for name in _FORMAT_1_FIGURES.split()},
    }
    ours = [name for name, mark in marks.items() if _begins_with(path / name, mark)]
    return ours + [name for name in FIT_TABLES if _is_table_of_fits(path / name)]


def _begins_with(file: Path, mark: bytes) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        return mark in stream.read(1024)


def _is_table_of_fits(file: Path) -> bool:
    try:
        return b"lupi_study" in (pq.read_schema(file).metadata or {})
    except (OSError, pa.ArrowInvalid):
        return False
