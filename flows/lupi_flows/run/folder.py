"""Writing results into a folder, where lupi replaces or removes only what it wrote itself.

A run writes to a staging folder, and publishes at its end.
"""

import logging
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from lupi_catalogs.outputs.atomic import read_finished
from lupi_catalogs.outputs.ledger import Ledger
from lupi_catalogs.outputs.locking import exclusive, scratch_in
from lupi_catalogs.outputs.paths import keep_input_safe
from lupi_flows.errors import LupiError
from lupi_flows.report import REPORT
from lupi_flows.report.summary import SUMMARY

log = logging.getLogger(__name__)

MODEL, EARLIER_MODEL = "model.lupi", "earlier-model.lupi"
HELDOUT = "heldout.parquet"
FIT_TABLES = ("results.parquet", "controls.parquet", "curves.parquet")
DATA_FILES = (SUMMARY, MODEL, EARLIER_MODEL, HELDOUT, *FIT_TABLES)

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

    def __init__(self, path: Path, temporary: Path) -> None:
        self.path, self.work, self.temporary = path, path / "work", temporary
        self.staging = temporary / "files"
        self.staging.mkdir()
        self._ledger = _ledger(path)

    def require_no_training(self) -> None:
        """An evaluation must not take the place of a trained model's record."""
        if (
            self._ledger.owns(SUMMARY)
            and read_finished(self.path / SUMMARY).get("kind") != "evaluate"
        ):
            raise LupiError(f"{self.path} holds a model or a study; choose another folder")

    def publish(self, keep: Collection[str] = ()) -> None:
        """Move the staged files in, and remove our earlier ones except those to `keep`.

        An earlier model that no new one replaces is renamed: it is not these results' model.
        """
        superseded = any((self.staging / name).exists() for name in (MODEL, EARLIER_MODEL))
        if self._ledger.owns(MODEL) and MODEL not in keep and not superseded:
            shutil.copy(self.path / MODEL, self.staging / EARLIER_MODEL)
            log.warning("these results have no model; the folder's last is now %s", EARLIER_MODEL)
        self._ledger.publish(self.staging, [*keep, EARLIER_MODEL])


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
    with exclusive(path), scratch_in(path) as temporary:
        require_free(path, names)
        yield ResultsFolder(path, temporary)


def require_free(path: Path, names: Iterable[str]) -> None:
    _ledger(path).require_free([*names, "work/.lupi-probe"])


def published_files(path: Path) -> set[str]:
    return {name for name in _ledger(path).sums if (path / name).is_file()}


def _ledger(path: Path) -> Ledger:
    ledger = Ledger(path)
    if not ledger.sums:
        ledger.adopt(_format_1_files(path))
    return ledger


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
