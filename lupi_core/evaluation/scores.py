"""Scores of class probabilities and labels, beyond the mean losses."""

import numpy as np

from lupi_core.arrays import Floats, Ints
from lupi_core.evaluation.heldout import HeldOut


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
    return np.array(
        [reliability(p, t, held.weights) for p, t in zip(held.p.T, held.outcomes.T, strict=True)]
    )


def calibration_error(held: HeldOut) -> float:
    """Give the expected calibration error of the likeliest class."""
    likeliest = np.arange(len(held)), held.p.argmax(axis=1)
    binned = reliability(held.p[likeliest], held.outcomes[likeliest], held.weights)
    rows, promised, happened = binned
    return float(np.abs(promised - happened).sum() / rows.sum())
