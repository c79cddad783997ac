"""What `lupi.train`, `lupi.study` and `lupi.evaluate` return: a finished folder, opened."""

import html
import shutil
import tempfile
import weakref
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from lupi_catalogs import open_table
from lupi_catalogs.outputs.checksums import checksum
from lupi_catalogs.tables.table import read_whole
from lupi_core import load_model
from lupi_flows.errors import LupiError
from lupi_flows.model.labeller import Labeller
from lupi_flows.report import REPORT, words
from lupi_flows.report.formatting import aligned
from lupi_flows.report.summary import SUMMARY, Summary
from lupi_flows.run.folder import EARLIER_MODEL, HELDOUT, MODEL, published_files, results_folder
from lupi_flows.run.run import RUN_FILES, redraw_report


class Result:
    """A model, its held-out predictions and its scores. In a notebook it shows its report.

    Parameters
    ----------
    run : callable
        The stage, given a folder and whether to draw the report. `lupi.train`, `lupi.study` and
        `lupi.evaluate` make results; there is no need to make one yourself.
    out : str, path or None
        The folder.
    convert : callable
        Turns an Arrow table, given whether it is simulated, into the kind that the user gave.
    model : Labeller, optional
        The model, if the stage saves none.

    Attributes
    ----------
    model : Labeller or None
        The trained model; after `evaluate`, the one scored or its recalibrated copy. None if a
        study had no variant that can be saved.
    summary : Summary
        Every score, interval and verdict, as in summary.json.
    folder : pathlib.Path
        Where its files are. Without `out`, a temporary folder that lasts as long as the result.

    Examples
    --------
    >>> import lupi, pandas as pd
    >>> table = pd.DataFrame({"x": range(20), "kind": ["low"] * 10 + ["high"] * 10})
    >>> result = lupi.train(table, label="kind", features=["x"])
    >>> list(result.heldout.columns)
    ['truth', 'label', 'p_high', 'p_low', 'row']
    """

    def __init__(
        self,
        run: Callable[[Path, bool], Summary],
        out: str | Path | None,
        convert: Callable[[pa.Table, bool], Any],
        model: Labeller | None = None,
    ) -> None:
        self.folder = Path(out or tempfile.mkdtemp(prefix="lupi-")).expanduser().resolve()
        if not out:
            weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)
        # Without a folder to keep, the report is drawn only if someone looks at it.
        self.summary = summary = run(self.folder, bool(out))
        has_own = summary.recalibration if summary.kind == "evaluate" else summary.model
        self.model: Labeller | None = load_model(self.folder / MODEL) if has_own else model
        self._convert, self._checksum = convert, checksum(self.folder / SUMMARY)

    def _file(self, name: str) -> Path:
        """Files are read when first asked for, and by then a later run may have replaced them."""
        if checksum(self.folder / SUMMARY) != self._checksum:
            raise LupiError(
                f"a later run has replaced this result in {self.folder}; give each its own folder"
            )
        return self.folder / name

    @cached_property
    def heldout(self) -> Any:
        """A table of each labelled row's truth, and its prediction by a fit that never saw it."""
        if self.summary.model is None:
            return None
        table = open_table(self._file(HELDOUT))
        return self._convert(read_whole(table, table.columns), self.summary.simulated)

    @property
    def report(self) -> Path:
        """The report's page."""
        page = self._file(REPORT)
        return page if page.exists() else redraw_report(self.folder, self.summary)

    def save(self, folder: str | Path) -> Path:
        """Write the model, the predictions and the report, as the command would have.

        Parameters
        ----------
        folder : str or path
            Files there that lupi did not write are never replaced.

        Returns
        -------
        pathlib.Path
            The folder.
        """
        source = self.report.parent
        with results_folder(folder, RUN_FILES) as target:
            if self.summary.kind == "evaluate":
                target.require_no_training()
            for name in published_files(source) - {EARLIER_MODEL}:
                (target.staging / name).parent.mkdir(exist_ok=True)
                shutil.copyfile(source / name, target.staging / name)
            target.publish()
        return target.path

    def __repr__(self) -> str:
        summary = self.summary
        lines = [words.SIMULATED] if summary.simulated else []
        if summary.kind == "study":
            lines += [*aligned(words.results_table(summary)), ""]
        return "\n".join([*lines, words.headline(summary), *words.findings(summary)])

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles out of the notebook's.
        page = html.escape(self.report.read_text(encoding="utf-8"))
        return f'<iframe sandbox srcdoc="{page}" style="width:100%;height:48rem;border:0"></iframe>'
