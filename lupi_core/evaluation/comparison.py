"""Intervals and verdicts for scores on overlapping splits (Nadeau & Bengio 2003)."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import t as student

Verdict = Literal["helped", "no measurable gain", "hurt"]

ALPHA = 0.05
POWER = 0.8


class Estimate(NamedTuple):
    """A mean over splits. One split gives no interval."""

    mean: float
    low: float | None = None
    high: float | None = None
    detectable: float | None = None  # a true mean this large puts `low` above 0 four times in five


def estimate(values: ArrayLike, n_train: int, n_test: int, comparisons: int = 1) -> Estimate:
    """Give an interval that holds, with 95% confidence, for all of `comparisons` at once."""
    scores = np.asarray(values, dtype=np.float64)
    mean, splits = float(scores.mean()), len(scores)
    if splits < 2:
        return Estimate(mean)
    # Errors move in whole rows, so splits that happen to agree do not prove there is no scatter.
    scatter = max(scores.std(ddof=1), 0.5 / n_test)
    # Splits share most of their rows; treating them as independent would invent significance.
    standard_error = float(scatter * np.sqrt(1 / splits + n_test / n_train))
    critical = float(student.isf(ALPHA / 2 / comparisons, splits - 1))
    reach = critical * standard_error
    detectable = reach + float(student.ppf(POWER, splits - 1)) * standard_error
    return Estimate(mean, mean - reach, mean + reach, detectable)


def verdict(over_baseline: Estimate, over_placebo: Estimate) -> Verdict:
    """Judge a variant by its gains: the other's error less its own."""
    if all(gain.low is not None and gain.low > 0 for gain in (over_baseline, over_placebo)):
        return "helped"
    if over_baseline.high is not None and over_baseline.high < 0:
        return "hurt"
    return "no measurable gain"
