"""Confidence intervals for scores, and the verdicts that rest on them."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel
from scipy.special import betaincinv, ndtri, stdtrit

from lupi_core.arrays import Bools, Floats
from lupi_core.evaluation.heldout import SHARES, Goal, HeldOut

Verdict = Literal["helped", "no measurable gain", "hurt"]

ALPHA = 0.05
POWER = 0.8


class Interval(BaseModel):
    """An estimate with its 95% interval, where one can be given."""

    mean: float
    low: float | None = None
    high: float | None = None


class Gain(Interval):
    """A control's score less the variant's, with an interval corrected for the number of tests."""

    detectable: float | None = None  # the smallest true mean that is detected with 80% power


class Design(NamedTuple):
    """How the splits of a study share their rows.

    Attributes
    ----------
    n_train, n_test : int
        Labelled rows in one split.
    n_tested : int
        Different rows that some split tested.
    overlap : float or None
        The share of one split's training labels that another has too, where they are drawn
        apart from the test rows: on the label curve, or with a fixed test set. None where each
        split trains on all that it does not test.
    """

    n_train: int
    n_test: int
    n_tested: int
    overlap: float | None = None


def over_splits(
    splits: Sequence[HeldOut],
    goal: Goal,
    design: Design,
    less: Sequence[HeldOut] | None = None,
    comparisons: int = 1,
) -> Gain:
    """Estimate a score, or by how much it exceeds that of the predictions `less`.

    The interval holds, with 95% confidence, for all of `comparisons` at once (Bonferroni).
    """
    means, counting, one_row = [], [], []
    for place, held in enumerate(splits):
        values, shares = held.losses(goal), held.row_shares(goal)
        if less is not None:
            values = values - less[place].losses(goal)
        means.append(shares @ values)
        counting.append(_counting_variance(held, values, shares, goal == "balanced_error"))
        one_row.append(_one_row(shares, goal))
    mean, n_splits = float(np.mean(means)), len(means)
    if n_splits < 2:
        return Gain(mean=mean)
    # Scores move in steps of one row, so floor their variance at that of half a step.
    scatter = max(np.var(means, ddof=1), (np.mean(one_row) / 2) ** 2)
    # Counting noise, which is set by the distinct rows tested and not by the number of splits.
    noise = np.mean(counting) * design.n_test / design.n_tested
    if design.overlap is None:
        # Nadeau & Bengio (2003): splits share most rows, and are far from independent.
        variance = max(scatter * (1 / n_splits + design.n_test / design.n_train), noise)
    else:
        variance = scatter * (1 / n_splits + design.overlap) + noise
    error = float(np.sqrt(variance))
    reach = float(stdtrit(n_splits - 1, 1 - ALPHA / 2 / comparisons)) * error
    detectable = reach + float(stdtrit(n_splits - 1, POWER)) * error
    return Gain(mean=mean, low=mean - reach, high=mean + reach, detectable=detectable)


def over_rows(held: HeldOut, goal: Goal) -> Interval:
    """Estimate a score from one prediction for each row, allowing for counting noise alone."""
    values, shares = held.losses(goal), held.row_shares(goal)
    if goal in ("error", "outliers"):
        return proportion(held, values > 0)
    mean = float(shares @ values)
    variance = _counting_variance(held, values, shares, goal == "balanced_error")
    # One row's share is added, since a rare class that is all right or all wrong has no variance.
    reach = float(ndtri(1 - ALPHA / 2) * np.sqrt(variance + _one_row(shares, goal) ** 2))
    least, most = held.limits(goal)
    return Interval(mean=mean, low=max(mean - reach, least), high=min(mean + reach, most))


def _one_row(shares: Floats, goal: Goal) -> float:
    """Give the step by which one row moves a score. One in a quantity's units has none."""
    return float(shares.max()) if goal in (*SHARES, "log_loss") else 0.0


def design_effect(held: HeldOut, successes: Bools) -> float | None:
    """Give how many rows of a group are worth one on its own. None if the rows cannot show it."""
    if held.group is None or successes.all() or not successes.any():
        return None
    shares = held.row_shares()
    mean = float(shares @ successes)
    independent = mean * (1 - mean) * float(shares @ shares)
    if independent <= 0:
        return None
    return max(1.0, _counting_variance(held, successes.astype(float), shares) / independent)


def proportion(
    held: HeldOut, successes: Bools, tail: float = ALPHA / 2, effect: float | None = None
) -> Interval:
    """Estimate a share of the rows, with Clopper-Pearson bounds at the effective sample size.

    `effect` stands in for the rows' own `design_effect`.
    """
    shares = held.row_shares()
    mean = float(np.clip(shares @ successes, 0, 1))
    size = 1 / float(shares @ shares) / (effect or design_effect(held, successes) or 1)
    hits, misses = mean * size, (1 - mean) * size
    low = float(betaincinv(hits, misses + 1, tail)) if hits > 1e-9 else 0.0
    high = float(betaincinv(hits + 1, misses, 1 - tail)) if misses > 1e-9 else 1.0
    return Interval(mean=mean, low=low, high=high)


def _counting_variance(
    held: HeldOut, values: Floats, shares: Floats, by_class: bool = False
) -> float:
    """Give the variance of a weighted mean under a new draw of the rows, or of their groups."""
    strata = held.truth if by_class else np.zeros(len(held), dtype=np.int64)
    totals = np.bincount(strata, shares)
    means = np.bincount(strata, shares * values) / np.where(totals > 0, totals, 1)
    deviations = shares * (values - means[strata])
    by_group = deviations if held.group is None else np.bincount(held.group, deviations)
    # Floor the clustered variance at the independent one, since few groups underestimate it.
    return float(max(deviations @ deviations, by_group @ by_group))


def verdict(over_baseline: Interval, over_placebo: Interval) -> Verdict | None:
    """Judge a variant by its gains, each a control's score less its own. None without intervals."""
    if over_baseline.low is None or over_baseline.high is None or over_placebo.low is None:
        return None
    if over_baseline.low > 0 and over_placebo.low > 0:
        return "helped"
    return "hurt" if over_baseline.high < 0 else "no measurable gain"


def labels_needed(score: float, labels: Sequence[float], scores: Sequence[float]) -> float | None:
    """Read off a learning curve how many labels reach a score; None if it never does."""
    best_so_far = np.minimum.accumulate(scores)
    if score < best_so_far[-1]:
        return None
    reached = int(np.argmax(best_so_far <= score))
    between = [reached, max(reached - 1, 0)]
    return float(np.exp(np.interp(score, best_so_far[between], np.log(labels)[between])))
