"""Scores of predictions, from counts that can be summed over folds and splits."""

import numpy as np

from lupi_core.arrays import Floats, Ints


def confusion(truth: Ints, predicted: Ints, n_classes: int) -> Ints:
    """Count rows by true class (down) and predicted class (across)."""
    counts = np.bincount(truth * n_classes + predicted, minlength=n_classes**2)
    return counts.reshape(n_classes, n_classes)


def error(counts: Ints) -> float:
    return float((counts.sum() - counts.trace()) / counts.sum())


def balanced_error(counts: Ints) -> float:
    """The mean of each class's own error."""
    sizes = counts.sum(axis=1)
    return float(1 - (counts.diagonal()[sizes > 0] / sizes[sizes > 0]).mean())


def reliability(probabilities: Floats, happened: Floats, bins: int = 10) -> Floats:
    """For equal bins of probability, return (3, bins): rows, summed probability and successes."""
    places = np.minimum((probabilities * bins).astype(np.int64), bins - 1)
    weights = (np.ones(len(places)), probabilities, happened)
    return np.array([np.bincount(places, weight, bins) for weight in weights])


def calibration_error(binned: Floats) -> float:
    """The expected calibration error of what `reliability` counted."""
    rows, promised, happened = binned
    return float(np.abs(promised - happened).sum() / rows.sum())
