"""How many members of a class to expect among the likeliest rows of a table."""

import math

import numpy as np
from scipy.stats import binom

from lupi_core.arrays import Floats
from lupi_core.evaluation.intervals import ALPHA
from lupi_core.shift.bounds import Figure
from lupi_core.shift.record import Record
from lupi_flows.errors import LupiError
from lupi_flows.forecast.figures import Estimate
from lupi_flows.forecast.sides import compared
from lupi_flows.intake.rows_file import inputs_in
from lupi_flows.model.labeller import Labeller
from lupi_flows.suggest.candidates import Candidates
from lupi_flows.targets.spelling import folded

_FEWEST_SAMPLED, _FEWEST_HELD = 50, 5


def sought(model: Labeller, wanted: str) -> tuple[Labeller, int]:
    """Give a model of classes, and the place among them of the class or range that is wanted."""
    if names := list(map(str, model.classes)):
        alike = [name for name in names if folded(name) == folded(wanted)]
        if not alike:
            raise LupiError(f"--find {wanted}: the model's classes are {', '.join(names)}")
        return model, names.index(wanted if wanted in alike else alike[0])
    try:
        low, high = wanted.split(":")
        edges = [float(end) for end in (low, high) if end.strip()]
    except ValueError:
        edges = []
    if not edges:
        raise LupiError(f"--find {wanted} must be a range, such as 0.5:0.8, or 3: for over 3")
    return model.binned(edges), int(bool(low.strip()))


def expected_members(model: Labeller, code: int, found: Candidates) -> Estimate | None:
    """Give the number with its 95% interval, or None if the labels say nothing of these rows."""
    record, count = model.record, len(found.likeliest)
    if not isinstance(record, Record):
        return None
    shift = compared(model, found.sample).shift
    record, p = shift.record, shift.sample.judged.p[:, [code]]
    listed = model.estimator.judge(inputs_in(found.likeliest)).p[:, code]
    held_p = record.values["p"][:, [code]]
    # The list may lie above nearly all of the sample, or of the labels. A longer one is no purer.
    longer = min(listed.min(), _nth_highest(p, _FEWEST_SAMPLED), _nth_highest(held_p, _FEWEST_HELD))
    held, table = held_p >= longer, p >= longer
    members = held & (record.values["truth"] == code)[:, None]
    hits = Figure(members, held * shift.held[:, [code]], table * shift.table[:, [code]])
    value, low, high = (each.item() for each in shift.mean(hits, Figure(held, held, table)))
    if low <= 0 and high >= 1:
        return None
    if longer < listed.min():
        value = min(1, value * listed.mean() / p[table].mean())
        low, high = binom.ppf(ALPHA / 2, count, low) / count, 1
    return Estimate(
        value=round(value * count), low=math.floor(low * count), high=math.ceil(high * count)
    )


def _nth_highest(values: Floats, n: int) -> float:
    return float(np.sort(values, axis=None)[-n:][0])
