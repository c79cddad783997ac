"""The parts of a report. Each has a template of its name, which places its tables and figures."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from matplotlib.figure import Figure

from lupi_flows.report.figures import classes as class_figures
from lupi_flows.report.figures import model as model_figures
from lupi_flows.report.figures import quantity as quantity_figures
from lupi_flows.report.figures import study as study_figures
from lupi_flows.report.summary import Summary
from lupi_flows.report.tables import classes, model, quantity, study
from lupi_flows.report.tables.table import Table
from lupi_flows.targets import kind_of


class Section(NamedTuple):
    """A table with no row, or a figure that is None, is left out."""

    tables: list[Callable[[Summary], Table]]
    figures: dict[str, Callable[[Summary], Figure | None]]


_SECTIONS = {
    "study": Section(
        [study.results, study.gains, study.controls, study.label_curve],
        {
            "errors": study_figures.errors,
            "label_curve": partial(study_figures.curve, kind="labels"),
            "spectra_curve": partial(study_figures.curve, kind="spectra"),
            "magnitude": study_figures.by_magnitude,
            "metrics": model_figures.metrics,
        },
    ),
    "classes": Section(
        [
            *(classes.overview, classes.confusion, classes.by_magnitude),
            *(classes.pure_samples, classes.thresholds, model.mistakes),
        ],
        {
            "errors": class_figures.overview,
            "class_magnitude": class_figures.by_magnitude,
            "thresholds": class_figures.thresholds,
            "reliability": class_figures.reliability,
        },
    ),
    "quantity": Section(
        [
            *(quantity.scores, quantity.outliers),
            *(partial(quantity.bands, kind=kind) for kind in quantity.BANDS),
        ],
        {
            # A study draws its own "errors".
            **dict.fromkeys(("errors", "predictions"), quantity_figures.against_truth),
            "pit": quantity_figures.pit,
            **{kind: partial(quantity_figures.bands, kind=kind) for kind in quantity.BANDS},
        },
    ),
    "prototypes": Section(
        [model.prototypes],
        {"relevances": model_figures.relevances, "projection": model_figures.projection},
    ),
    "recalibration": Section([model.recalibration], {}),
    "unlabelled": Section(
        [classes.forecast, quantity.forecast, model.selection],
        {"selection": model_figures.selection},
    ),
    "record": Section([model.rows], {}),
}


def sections_of(summary: Summary) -> dict[str, Section]:
    """Give the stage's sections, then the target's, and then the record of the run."""
    names = ["study"] * (summary.kind == "study") + ["recalibration"] * bool(summary.recalibration)
    names += ["unlabelled"] * bool(summary.selection)
    names += [*kind_of(summary.recipe).sections, "record"]
    return {name: _SECTIONS[name] for name in names}
