"""What a finished folder holds, in words, tables and figures."""

from importlib import import_module
from pathlib import Path
from types import ModuleType

from lupi_flows.report.summary import Summary

REPORT = "report.html"
_FIGURES = (
    "errors label_curve spectra_curve metrics magnitude "
    "class_magnitude thresholds reliability relevances projection selection "
    "by_magnitude by_prediction pit predictions"
)
_TABLES = (
    "results gains controls label_curve forecast selection recalibration "
    "classes confusion class_magnitude pure_samples thresholds mistakes prototypes rows "
    "scores by_magnitude by_prediction outliers expected"
)
# Every file that a report can have, so that a clash with a user's file is found before any work.
REPORT_FILES = (
    REPORT,
    *(f"figures/{name}.{suffix}" for name in _FIGURES.split() for suffix in ("png", "pdf")),
    *(f"tables/{name}.{suffix}" for name in _TABLES.split() for suffix in ("csv", "tex")),
    *(f"paper/{name}" for name in ("methods.txt", "methods.tex", "references.bib")),
)


def import_drawing() -> ModuleType:
    """Import what draws. matplotlib is slow to, so a run does it while it waits for fits."""
    return import_module("lupi_flows.report.page")


def draw_report(summary: Summary, folder: Path) -> None:
    """Write the page, its figures and tables, and the files for a paper."""
    import_drawing().draw_page(summary, folder, folder / REPORT)
