"""What a finished folder holds, in words, tables and figures."""

from pathlib import Path
from typing import Any

from lupi_flows.report.summary import Summary, read_summary
from lupi_flows.run.folder import DATA_FILES, REPORT, results_folder

__all__ = ["REPORT_FILES", "draw_report", "run_report", "write_report"]

_FIGURES = (
    "errors label_curve spectra_curve metrics magnitude "
    "class_magnitude thresholds reliability relevances projection"
)
_TABLES = (
    "results gains controls label_curve selection recalibration "
    "classes confusion class_magnitude pure_samples thresholds mistakes prototypes rows"
)
# Every file that a report can have, so that a clash with a user's file is found before any work.
REPORT_FILES = (
    REPORT,
    *(f"figures/{name}.{suffix}" for name in _FIGURES.split() for suffix in ("png", "pdf")),
    *(f"tables/{name}.{suffix}" for name in _TABLES.split() for suffix in ("csv", "tex")),
    *(f"paper/{name}" for name in ("methods.txt", "methods.tex", "references.bib")),
)


def draw_report(folder: Path, target: Path) -> None:
    """Write the report of a finished folder.

    Parameters
    ----------
    folder, target : pathlib.Path
        The folder to read, and the one to write into.
    """
    from lupi_flows.report.page import draw_page

    draw_page(read_summary(folder), target)


def write_report(
    out: Path, summary: Summary, labeller: Any = None, portrait: Any = None, metrics: Any = None
) -> None:
    """Write a summary's report into a folder.

    Parameters
    ----------
    out : pathlib.Path
        The folder.
    summary : Summary
        Of training, a study or an evaluation.
    labeller, portrait, metrics : object, optional
        Ignored; the summary holds all that is drawn.
    """
    from lupi_flows.report.page import draw_page

    with results_folder(out, REPORT_FILES) as locked:
        draw_page(summary, locked.staging)
        locked.publish(keep=[*DATA_FILES, *REPORT_FILES])


def run_report(folder: str | Path) -> Path:
    """Draw a finished folder's report again.

    Parameters
    ----------
    folder : str or path
        Where `train`, `study` or `evaluate` wrote, in this version of lupi or an earlier one.

    Returns
    -------
    pathlib.Path
        The page. The figures, tables and files for a paper are beside it.
    """
    write_report(Path(folder), read_summary(folder))
    return Path(folder, REPORT)
