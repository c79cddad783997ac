"""Tables of how well each class is found."""

import math
from itertools import pairwise

import numpy as np

from lupi_core.evaluation.intervals import Interval
from lupi_core.evaluation.purity import Cut
from lupi_flows.forecast.figures import Forecast
from lupi_flows.report import words
from lupi_flows.report.summary import Summary
from lupi_flows.report.tables.table import Cell, Column, Table, percentage
from lupi_flows.targets.scores import ClassScores

_PURITIES = (0.9, 0.95, 0.99)
_THRESHOLDS = (0.1, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.96, 0.98, 0.99)
_CLASS = Column("Class")
_RECOVERY = (percentage("Purity"), percentage("Completeness"))
_CUT = (
    Column("Threshold", ".3g"),
    percentage("Purity"),
    percentage("Purity at least"),
    percentage("Completeness"),
)


def scored_classes(summary: Summary) -> list[tuple[str, ClassScores]]:
    """Pair each class's name with its scores. Without a saved model, or in format 1, give none."""
    if not (summary.model and summary.model.classes):
        return []
    return list(zip(map(str, summary.rows.classes), summary.model.classes, strict=True))


def cuts_of(summary: Summary) -> dict[str, list[Cut]]:
    """Give each class's samples, of the unlabelled rows if those can be known."""
    if summary.forecast and not summary.forecast.withheld:
        return summary.forecast.cuts
    return {name: each.cuts for name, each in scored_classes(summary)}


def forecast(summary: Summary) -> Table:
    found, rows = summary.forecast or Forecast(), list[list[Cell]]()
    for name, share in found.shares.items():
        both = (found.purity.get(name), found.completeness.get(name))
        whole = Interval(mean=share.share, low=share.low, high=share.high)
        rows.append([name, whole, *(each.interval if each else None for each in both)])
    return Table(
        "forecast",
        "Each class's true share of the unlabelled rows, and the purity and completeness to expect "
        "of the labels that the model gives them, with 95% intervals.",
        [_CLASS, percentage("Share"), *_RECOVERY],
        rows,
    )


def overview(summary: Summary) -> Table:
    caption = (
        "Purity is the share of the rows given a class that truly belong to it. Completeness is "
        "the share of a class that was found."
    )
    rows: list[list[Cell]]
    if summary.model and (classes := scored_classes(summary)):
        shared = "rows" if summary.model.share_error is None else "votes"
        caption += (
            f" Intervals are 95%. The mean probability should match the true share of the {shared}."
        )
        rows = [
            [name, each.purity, each.completeness, share, each.predicted_share]
            for (name, each), share in zip(classes, words.true_shares(summary.model), strict=True)
        ]
    else:
        counts = np.array((summary.model or summary.variants[summary.lead]).confusion)
        totals = zip(counts.sum(axis=0), counts.sum(axis=1), strict=True)
        rows = [
            [str(name), *(right / total if total else None for total in both), None, None]
            for name, right, both in zip(
                summary.rows.classes, counts.diagonal(), totals, strict=True
            )
        ]
    columns = [_CLASS, *_RECOVERY, percentage("True share"), percentage("Mean probability")]
    return Table("classes", caption, columns, rows).without_empty_columns()


def confusion(summary: Summary, variant: str | None = None) -> Table:
    """Count the saved model's rows by true class and label, or else a variant's test rows."""
    model = None if variant else summary.model
    counts = (model or summary.variants[variant or summary.lead]).confusion
    each_once = bool(model and model.rows)
    splits, style = (1, ",.0f") if each_once else (summary.settings.splits, ",.1f")
    counted = "Rows" if each_once else f"Test rows of {variant or summary.lead} in a mean split"
    classes = list(map(str, summary.rows.classes))
    return Table(
        "confusion",
        f"{counted}, by their true class and the label that they were given.",
        [Column("True class"), *(Column(f"Called {name}", style) for name in classes)],
        [[name, *(n / splits for n in row)] for name, row in zip(classes, counts, strict=True)],
    )


def by_magnitude(summary: Summary) -> Table:
    bins = list(pairwise(summary.rows.magnitude_edges))
    return Table(
        "class_magnitude",
        f"Purity and completeness in bins of {summary.rows.columns.magnitude}, with 95% intervals.",
        [_CLASS, Column("From", ".4g"), Column("To", ".4g"), *_RECOVERY],
        [
            [name, *edges, found.purity, found.completeness]
            for name, each in scored_classes(summary)
            for edges, found in zip(bins, each.by_magnitude, strict=True)
        ],
        keys=3,
    )


def pure_samples(summary: Summary) -> Table:
    rows: list[list[Cell]] = []
    for name, cuts in cuts_of(summary).items():
        highest = math.floor(1000 * max((cut.least_purity for cut in cuts), default=0)) / 1000
        for purity in sorted({*_PURITIES, highest} - {0}):
            cut = next((cut for cut in cuts if cut.least_purity >= purity), None)
            reach = "no" if cut is None else "the highest" if purity == highest else "yes"
            rows.append([name, purity, reach, *_cells(cut)])
    return Table(
        "pure_samples",
        "For each purity that might be asked for, the most complete sample that is at least that "
        "pure with 95% confidence.",
        [_CLASS, Column("Asked for", ".3g"), Column("Within reach"), *_CUT],
        rows,
        keys=2,
    )


def thresholds(summary: Summary) -> Table:
    return Table(
        "thresholds",
        "The rows whose probability of a class is at least a threshold. The lower bounds on "
        "purity hold with 95% confidence.",
        [_CLASS, *_CUT],
        [
            [name, *_cells(cut)]
            for name, cuts in cuts_of(summary).items()
            for cut in cuts
            if round(cut.threshold, 4) in _THRESHOLDS
        ],
        keys=2,
    )


def _cells(cut: Cut | None) -> list[Cell]:
    if cut is None:
        return [None] * len(_CUT)
    return [cut.threshold, cut.purity, cut.least_purity, cut.completeness]
