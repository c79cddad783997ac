"""Scores of held-out predictions. Each is a weighted mean of a loss for each row."""

from typing import Literal

import numpy as np

from lupi_core.arrays import Floats, Ints
from lupi_core.evaluation.heldout import HeldOut

Goal = Literal["error", "balanced_error", "log_loss"]

# Keeps one row that was called impossible from making the mean infinite.
_LEAST_PROBABILITY = 1e-15


def losses(held: HeldOut, goal: Goal) -> Floats:
    """Give each row's loss. With votes, the log loss is the cross-entropy of their shares."""
    if goal != "log_loss":
        return np.asarray(held.labels != held.truth, dtype=np.float64)
    surprise = -np.log(held.p.clip(_LEAST_PROBABILITY))
    if held.shares is None:
        return np.asarray(surprise[np.arange(len(held)), held.truth])
    return np.asarray((held.shares * surprise).sum(axis=1))


def row_shares(held: HeldOut, goal: Goal) -> Floats:
    """Give each row's share of a score. In the balanced error, every class has the same."""
    weights = held.weights
    if goal == "balanced_error":
        weights = weights / np.bincount(held.truth, weights)[held.truth]
    return np.asarray(weights / weights.sum())


def score(held: HeldOut, goal: Goal) -> float:
    return float(row_shares(held, goal) @ losses(held, goal))


def share_error(held: HeldOut) -> float | None:
    """Give the root mean square difference between the probabilities and the vote shares."""
    if held.shares is None:
        return None
    squares = ((held.p - held.shares) ** 2).mean(axis=1)
    return float(np.sqrt(np.average(squares, weights=held.weight)))


def confusion(truth: Ints, labels: Ints, n_classes: int, weight: Floats | None = None) -> Floats:
    """Count rows by true class (down) and predicted class (across)."""
    cells = truth.astype(np.int64) * n_classes + labels
    counts = np.bincount(cells, weight, minlength=n_classes**2)
    return counts.reshape(n_classes, n_classes).astype(np.float64)


def error_of(counts: Floats, balanced: bool = False) -> float:
    """Give the error of a confusion matrix, or the mean of each class's own."""
    if not balanced:
        return float((counts.sum() - counts.trace()) / counts.sum())
    sizes = counts.sum(axis=1)
    return float(1 - (counts.diagonal()[sizes > 0] / sizes[sizes > 0]).mean())


def reliability(promised: Floats, happened: Floats, weights: Floats, bins: int = 10) -> Floats:
    """For equal bins of probability, give the rows, their summed probability and the successes."""
    places = np.minimum((promised * bins).astype(np.int64), bins - 1)
    scaled = weights / weights.mean()
    return np.array([np.bincount(places, scaled * x, bins) for x in (1, promised, happened)])


def reliability_by_class(held: HeldOut) -> Floats:
    """Give `reliability` for each class, of shape (n_classes, 3, n_bins)."""
    targets = _targets(held)
    return np.array(
        [reliability(p, t, held.weights) for p, t in zip(held.p.T, targets.T, strict=True)]
    )


def calibration_error(held: HeldOut) -> float:
    """Give the expected calibration error of the likeliest class."""
    likeliest = np.arange(len(held)), held.p.argmax(axis=1)
    binned = reliability(held.p[likeliest], _targets(held)[likeliest], held.weights)
    rows, promised, happened = binned
    return float(np.abs(promised - happened).sum() / rows.sum())


def _targets(held: HeldOut) -> Floats:
    return np.eye(held.p.shape[1])[held.truth] if held.shares is None else held.shares
