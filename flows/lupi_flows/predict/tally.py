"""What labelling found in a table as a whole. The tallies of its parts add up."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, TypedDict

import numpy as np
from pydantic import Field

from lupi_core.arrays import Ints
from lupi_core.evaluation.purity import Cut
from lupi_core.model.contract import Judgement
from lupi_flows.forecast.figures import Forecast, Rules
from lupi_flows.model.labeller import Labeller


class Tally(TypedDict):
    rows: dict[str, int]  # all, filtered, and those with each flag
    labels: Ints
    reasons: Ints  # unusable rows, by the first feature that they lack


class PureSample(Cut):
    """The rows flagged for a class, with their purity and completeness in this table."""

    rows: int


class Labelled(Forecast):
    """What labelling a table found. Its figures are for this table's usable rows.

    Attributes
    ----------
    rows, uncertain, unfamiliar, trained_on : int
        The rows written, and those with each flag.
    filtered, with_gaps : int
        Rows that `where` left out, and rows labelled despite a missing feature.
    labels, unusable : dict of str to int
        Rows by label, and rows with none by the reason.
    error : Estimate or None
        The error to expect: its `value`, from `low` to `high`. None if it cannot be known.
    scatter, outliers, coverage_68 : Estimate or None
        For a quantity, in place of the error. The last is the share of 68% intervals that hold.
    shares : dict
        By class, its estimated `share`, from `low` to `high`. Empty if they cannot be known.
    purity, completeness : dict of str to Estimate
        Of the rows given each label, where they can be known.
    pure, cuts : dict
        By class, its sample's `rows`, `threshold`, `purity`, `least_purity` and `completeness`;
        and the same, but for `rows`, at every threshold.
    withheld : bool
        Whether too little is known to give any figure.
    differs, difference, selecting : bool, str and list of str
        Whether the table is unlike the labelled rows, a sentence on how, and in which columns.
    worth : int or None
        How many labels drawn at random from this table the model's are worth.
    uncovered : float
        The share of the rows that lie where there are no labels.
    simulated : bool
        Whether the model or the table is.
    warnings : list of str
        What was logged.
    """

    rows: int
    labels: dict[str, int]
    uncertain: int
    unfamiliar: int
    unusable: dict[str, int]
    simulated: bool
    warnings: list[str]
    filtered: int = 0
    with_gaps: int = 0
    trained_on: int = 0
    pure: dict[str, PureSample] = Field(default={})


def tally_of(model: Labeller, found: Judgement | None, flags: dict[str, Any], n_read: int) -> Tally:
    """Count a batch. `flags` marks rows, and under "reasons" numbers the first missing feature."""
    nothing = np.empty(0, dtype=np.int64)
    codes = found.labels[~flags["unusable"]] if found and model.classes else nothing
    reasons = flags.get("reasons", nothing)
    marked = {name: int(np.count_nonzero(f)) for name, f in flags.items() if name != "reasons"}
    return Tally(
        rows=marked | {"all": len(reasons), "filtered": n_read - len(reasons)},
        labels=np.bincount(codes, minlength=len(model.classes)),
        reasons=np.bincount(reasons, minlength=1 + len(model.recipe.gap_names))[1:],
    )


def total(model: Labeller, tallies: Iterable[Tally]) -> Tally:
    whole, rows = tally_of(model, None, {}, 0), Counter[str]()
    for part in tallies:
        rows.update(part["rows"])
        whole["labels"] += part["labels"]
        whole["reasons"] += part["reasons"]
    return {**whole, "rows": dict(rows)}


def cautions(model: Labeller, expected: Forecast, simulated: bool) -> list[str]:
    """Give the warnings about a table, which is `simulated` or not."""
    notable = expected.difference and (expected.differs or model.origin.get("caution"))
    warnings = [expected.difference] if notable else []
    if model.origin["simulated"] and not simulated:
        warnings.append("the model was trained on simulated galaxies; its labels mean nothing")
    return warnings


def findings(
    model: Labeller, tally: Tally, expected: Forecast, rules: Rules, simulated: bool
) -> Labelled:
    rows, names = Counter(tally["rows"]), list(map(str, model.classes))
    flags = "uncertain", "unfamiliar", "filtered", "with_gaps", "trained_on"
    stated: dict[str, Any] = dict(expected) | {flag: rows[flag] for flag in flags}
    return Labelled(
        **stated,
        rows=rows["all"],
        labels=dict(zip(names, tally["labels"].tolist(), strict=True)),
        unusable={
            f"no valid {name}": int(count)
            for name, count in zip(model.recipe.gap_names, tally["reasons"], strict=True)
            if count
        },
        simulated=model.origin["simulated"] or simulated,
        warnings=cautions(model, expected, simulated),
        pure={n: PureSample(rows=rows[f"pure_{n}"], **dict(c)) for n, c in rules.cuts.items() if c},
    )
