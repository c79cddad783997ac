"""Saying how a table differs from the labelled rows, and where it lacks labels."""

import re
from typing import Any

import numpy as np

from lupi_core.shift.comparison import Shift
from lupi_core.shift.grid import N_LEVELS
from lupi_flows.model.labeller import Labeller

ASSUMPTION = (
    "These figures assume that these rows were measured as the labelled ones were, apart from "
    "stated errors, and that only a row's features, magnitude and true answer decided whether it "
    "has a label. A selection on anything else, such as how easy it was to label, cannot be seen."
)
_MAGNITUDE = re.compile(r"[ugri]|(?!.*err)\S*mag\S*", re.IGNORECASE)
_COLUMNS_NAMED = 3


def difference(model: Labeller, figures: Any, shares: dict[str, Any]) -> str:
    shift: Shift = figures.shift
    doubts = []
    if shift.noisier:
        cure = "" if model.recipe.bands else ", or train on bands with their errors (--mags)"
        doubts.append(
            "the rows scatter more than the labelled ones, as if they were noisier; label a random "
            f"sample of them{cure}"
        )
    if (uncovered := shift.beyond.mean()) >= (0.001 if shift.known else 0.2):
        lacking = f"{uncovered:.1%} of the rows lie where there are no labels"
        doubts.insert(int(uncovered < shift.noisier), f"{lacking}; label some {_lacking(shift)}")
    clauses = ["the photometry is noisier here"] * shift.sample.shallower
    clauses += _favoured(shift, model.recipe.magnitude)
    if not shift.known:
        few = ", and ".join([*clauses, "too few labels lie among these rows; label some of them"])
        return f"No figure can be given, since {[*doubts, few][0]}."
    worth = f"the figures are worth about {float(f'{shift.worth:.2g}'):,.0f} random labels"
    if not shift.differs:
        return f"These rows are like the labelled ones, and {worth}."
    if shares and np.ptp(shift.log_mix):
        clauses += _changed(figures.labelled_shares(), shares)
    found = ", and ".join(clauses) or "these rows are unlike the labelled ones"
    found = f"{found[0].upper()}{found[1:]}; allowing for that, {worth}."
    return f"{found} The intervals are wider because {doubts[0]}." if doubts else found


def _favoured(shift: Shift, magnitude: str | None) -> list[str]:
    record, favoured, others = shift.record, [], []
    for column in shift.selecting[:_COLUMNS_NAMED]:
        title = record.grid.titles[column]
        own, table = record.levels[:, column], shift.sample.levels[:, column]
        lower = 0.0
        if own.any() and table.any():
            lower = table[table > 0].mean() - np.average(own, weights=record.weight * (own > 0))
        ends = "bright faint" if title == magnitude or _MAGNITUDE.fullmatch(title) else "low high"
        if abs(lower) < 1:
            others.append(title)
        else:
            favoured.append(f"{ends.split()[int(lower < 0)]} {title}")
    others += ["how sure the model is of them"] * shift.on_doubt
    verbs = {"favour": favoured, "are spread differently in": others}
    return [f"the labels {verb} {' and '.join(names)}" for verb, names in verbs.items() if names]


def _changed(before: Any, shares: dict[str, Any]) -> list[str]:
    """Name the class whose share has surely changed by the greatest factor."""
    ratios = {
        name: max(share["value"], 1e-3 * old) / old
        for old, (name, share) in zip(before, shares.items(), strict=True)
        if old and not share["low"] <= old <= share["high"]
    }
    if not ratios:
        return []
    name = max(ratios, key=lambda name: abs(np.log(ratios[name])))
    return [f"the class {name} is {float(f'{ratios[name]:.2g}'):g} times as common here"]


def _lacking(shift: Shift) -> str:
    """Describe the largest part of the table that has no labels."""
    grid, levels, parts = shift.record.grid, shift.sample.levels, {}
    for column in np.flatnonzero(shift.frontier.voids.any(axis=1)):
        title, edges, own = grid.titles[column], grid.edges[column], levels[:, column]
        void = shift.frontier.voids[column]
        parts[f"that lack {title}"] = void[0] * (own == 0).mean()
        if len(covered := 1 + np.flatnonzero(~void[1:])):
            first, last = covered[[0, -1]].clip(2, N_LEVELS - 2)
            in_void = void[own] & (own > 0)
            parts[f"with {title} below {edges[first - 2]:.4g}"] = (in_void & (own < first)).mean()
            parts[f"with {title} above {edges[last - 1]:.4g}"] = (in_void & (own > last)).mean()
    parts["of those flagged unfamiliar"] = shift.beyond.mean() / 2
    return max(parts, key=lambda words: parts[words])
