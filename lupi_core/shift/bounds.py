"""The estimate and interval of a table's mean of anything that held-out rows show."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import betaincinv, ndtri

from lupi_core.arrays import Bools, Floats, Ints
from lupi_core.shift.explanation import Explanation

_TINY = 1e-12


class Figure(NamedTuple):
    """Something true of each row, such as that its label is wrong. Each column is one figure.

    Attributes
    ----------
    observed : array of shape (n_record_rows, n_figures)
        Its true values, from 0 to 1. Booleans get the surest intervals.
    held, table : arrays of shape (n_record_rows, n_figures) and (n_sample_rows, n_figures)
        What the model expects, by one rule for both. A poor guess only widens the interval.
    most : array like `table`, optional
        The most that it could be, for a denominator that the table does not show.
    """

    observed: NDArray[Any]
    held: NDArray[Any]
    table: NDArray[Any]
    most: NDArray[Any] | None = None


class Bounds(NamedTuple):
    """Estimates with their intervals, which run from 0 to 1 where nothing is known."""

    value: Floats
    low: Floats
    high: Floats

    def widened(self, slack: float) -> Self:
        """Move each limit out, by `slack` at one half and by less toward 0 and 1."""
        angles = np.arcsin(np.sqrt([self.low, self.high])) + np.array([[-slack], [slack]])
        low, high = np.sin(angles.clip(0, np.pi / 2)) ** 2
        return self._replace(low=low, high=high) if slack else self

    def each(self) -> list[dict[str, float]]:
        return [dict(zip(self._fields, row, strict=True)) for row in np.transpose(self).tolist()]


class Weighting(NamedTuple):
    """An explanation's weights for the labelled rows, and how they depend on each row."""

    weights: Floats
    slopes: Floats  # of the log weights, times the inverse of the information
    labelled: Floats  # each row's term in the estimating equations
    table: Floats
    groups: csr_array

    @classmethod
    def of(cls, explanation: Explanation, group: Ints) -> Self:
        terms, count = explanation.slopes * explanation.imbalances[:, None], len(group)
        slopes = explanation.weight_slopes @ np.linalg.inv(explanation.information)
        groups = csr_array((np.ones(count), (group, np.arange(count))))
        return cls(explanation.weights, slopes, terms[:count], terms[count:], groups)


def bounded(
    top: Figure,
    bottom: Figure | None,
    weightings: list[Weighting],
    used: Bools,
    beyond: Bools,
    size: float,
    tail: float,
) -> Bounds:
    """Estimate the ratio of two means over a table of `size` rows, under all the weightings."""
    if bottom is None:
        bottom = Figure(*(np.ones((len(part), 1)) for part in top[:3]))
    guess = top.table.sum(axis=0) / np.maximum(bottom.table.sum(axis=0), _TINY)
    if not weightings:
        return Bounds(guess, np.zeros(len(guess)), np.ones(len(guess)))
    above, below = (Figure(f.observed[used], f.held[used], f.table[~beyond]) for f in (top, bottom))
    found = np.array([_ratio(above, below, by, len(beyond) / size, tail) for by in weightings])
    value, low, high = found[0, 0], found[:, 1].min(axis=0), found[:, 2].max(axis=0)

    inside = np.maximum(below.table.sum(axis=0), _TINY)
    likely = bottom.table[beyond].sum(axis=0)
    most = likely if bottom.most is None else bottom.most[beyond].sum(axis=0)
    value = (value * inside + top.table[beyond].sum(axis=0)) / (inside + likely)
    return Bounds(value, low * inside / (inside + most), (high * inside + most) / (inside + most))


def _ratio(top: Figure, bottom: Figure, by: Weighting, sampled: float, tail: float) -> Floats:
    """Give the estimate and its limits under one weighting, from each row's influence on it."""
    count, weights = len(top.table), by.weights[:, None]
    expected, seen = bottom.table.mean(axis=0), by.weights @ bottom.held
    # The labels that bear on a figure stand for its rows of the table, however few they are.
    weights = weights * expected / np.maximum(seen, _TINY)
    misses = [np.subtract(f.observed, f.held, dtype=np.float64) for f in (top, bottom)]
    whole = np.maximum(expected + (weights * misses[1]).sum(axis=0), _TINY)
    value = ((top.table.mean(axis=0) + (weights * misses[0]).sum(axis=0)) / whole).clip(0, 1)

    weights = weights / whole
    missed = misses[0] - value * misses[1]
    missed -= bottom.held * (by.weights @ missed) / np.maximum(seen, _TINY)
    direct = weights * missed
    pull = by.slopes.T @ direct  # of the estimating equations on the estimate
    labelled = direct + by.labelled @ pull
    variance = np.maximum(_squares(labelled), _squares(by.groups @ labelled)) + _squares(pull)
    # The sample is not the whole table, and the table's own truths scatter about their chances.
    spread = (top.table - value * bottom.table) / (whole * count)
    spread -= spread.mean(axis=0)
    variance += _squares(by.table @ pull + (1 - sampled) * spread)
    variance += sampled * (1 - sampled) * _squares(spread)
    scatter = (direct * missed).sum(axis=0) * sampled / (whole * count)
    if top.observed.dtype == bool:
        # A few heavy labels can all be right by luck, so the model's own doubt is a floor.
        doubt = (weights**2 * _doubt(top.held, bottom.held, value)).sum(axis=0)
        variance += np.maximum(doubt - _squares(direct), 0)
        doubt = _doubt(top.table, bottom.table, value).sum(axis=0)
        scatter = np.maximum(scatter, doubt * sampled / (whole * count) ** 2)
    one_row = (weights**2 * bottom.held).sum(axis=0) / np.maximum(expected / whole, _TINY)
    low, high = _limits(value, variance + scatter, one_row, tail)
    unknown = (seen < _TINY) | (whole <= _TINY)
    return np.array([value, np.where(unknown, 0, low), np.where(unknown, 1, high)])


def _squares(terms: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->j", terms, terms))


def _doubt(top: Floats, bottom: Floats, ratio: Floats) -> Floats:
    """Give the variance of a - ratio * b, for events of these chances where a implies b."""
    return np.asarray(top * (1 - 2 * ratio) + ratio**2 * bottom - (top - ratio * bottom) ** 2)


def _limits(value: Floats, variance: Floats, one_row: Floats, tail: float) -> tuple[Floats, Floats]:
    """Give Clopper-Pearson limits at the effective sample size (Korn & Graubard 1998).

    The unseen row that those add has the weight of a typical one (Fay & Feuer 1997).
    """
    size = (value * (1 - value) + one_row) / np.maximum(variance + one_row**2, _TINY)
    hits, misses, unseen = value * size + _TINY, (1 - value) * size + _TINY, one_row * size
    reach = ndtri(1 - tail) * np.sqrt(np.maximum(variance, 0))
    low = np.fmin(betaincinv(hits, misses + unseen, tail), value - reach)
    high = np.fmax(betaincinv(hits + unseen, misses, 1 - tail), value + reach)
    return low.clip(0, 1), high.clip(0, 1)
