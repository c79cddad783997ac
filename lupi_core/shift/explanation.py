"""One account of how a table differs from the labelled rows: a sparse joint shift.

The table's density over the labelled rows' is g(x) h(class), where log g is a sum of splines in a
few covariates (Chen, Zaharia & Zou 2022). The table's classes are unseen, so this is fitted as a
logistic regression of table against labelled rows, with odds g(x) sum_c h(c) p(c | x).
Every coefficient is scaled to have a standard normal prior.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from lupi_core.arrays import Floats, Ints
from lupi_core.shift.grid import N_LEVELS, Levels

DOUBT, SCATTER = -2, -1  # the columns of `Pooled.levels` that are derived from the others
MIX_SPREAD = 1.5  # the prior standard deviation of log h
_INTERCEPT_SPREAD = 30.0
_MOST_STEPS, _SETTLED = 30, 0.02


@dataclass(frozen=True)
class Pooled:
    """The labelled rows, followed by the table's.

    Attributes
    ----------
    levels, probabilities : arrays with a row for each
        After the grid's columns come the model's confidence, and the row's scatter.
    weight : array of shape (n_rows,)
        On each side, they sum to the effective number of rows.
    truth : array of shape (n_labelled,)
    """

    levels: Levels
    probabilities: Floats
    weight: Floats
    truth: Ints

    @property
    def labelled(self) -> slice:
        return slice(len(self.truth))

    @property
    def table(self) -> slice:
        return slice(len(self.truth), None)

    def thinned(self, most: int) -> "Pooled":
        """Keep the labelled rows, and at most this many of the table's."""
        first, count = len(self.truth), len(self.weight) - len(self.truth)
        if count <= most:
            return self
        kept = np.r_[:first, first + np.random.default_rng(0).choice(count, most, replace=False)]
        return Pooled(self.levels[kept], self.probabilities[kept], self.weight[kept], self.truth)

    @cached_property
    def in_table(self) -> Floats:
        return (np.arange(len(self.weight)) >= len(self.truth)).astype(np.float64)


class Term(NamedTuple):
    """A spline in one column. `basis` has a row for each level."""

    column: int
    basis: Floats


class Explanation:
    """The most probable g, and h if `mixed`, given the terms.

    Attributes
    ----------
    evidence : float
        The log marginal likelihood, by Laplace's approximation.
    log_odds : array of shape (n_rows,)
        That a row is the table's.
    slopes : array of shape (n_rows, n_coefficients)
        Of those.
    information : array of shape (n_coefficients, n_coefficients)
    """

    def __init__(
        self, rows: Pooled, terms: list[Term], mixed: bool, start: "Explanation | None" = None
    ) -> None:
        """`start` has the first of these terms, and no mix unless this has."""
        self.rows, self.terms, self.mixed = rows, terms, mixed
        self._n_mix = mixed * rows.probabilities.shape[1]
        splines = [term.basis[rows.levels[:, term.column]] for term in terms]
        constant = np.full((len(rows.weight), 1), _INTERCEPT_SPREAD)
        self.slopes = np.hstack([rows.probabilities[:, : self._n_mix], constant, *splines])
        sizes = rows.weight[rows.table].sum(), rows.weight[rows.labelled].sum()
        self._offset = np.log(sizes[0] / sizes[1])
        coefficients = np.zeros(self.slopes.shape[1])
        if start:
            first = self._n_mix - start._n_mix
            coefficients[first : first + len(start.coefficients)] = start.coefficients
        cost = self._move_to(coefficients)
        for _ in range(_MOST_STEPS):
            step, gain = self._newton_step(self.misses)
            if gain < _SETTLED:
                break
            origin = self.coefficients
            while (lower := self._move_to(origin + step)) > cost + 1e-6:
                step /= 2
            cost = lower
        self.evidence = float(gain / 2 - cost - np.linalg.slogdet(self.information)[1] / 2)

    @property
    def columns(self) -> list[int]:
        return [term.column for term in self.terms]

    @property
    def log_mix(self) -> Floats:
        """log h, up to a constant."""
        if not self.mixed:
            return np.zeros(self.rows.probabilities.shape[1])
        return MIX_SPREAD * self.coefficients[: self._n_mix]

    @property
    def effects(self) -> Floats:
        """log g as a sum over columns: an array of shape (n_columns, N_LEVELS)."""
        effects, first = np.zeros((self.rows.levels.shape[1], N_LEVELS)), self._n_mix + 1
        for column, basis in self.terms:
            effects[column] += basis @ self.coefficients[first : first + basis.shape[1]]
            first += basis.shape[1]
        return effects

    @property
    def misses(self) -> Floats:
        """The residuals of the logistic regression."""
        return np.asarray(self.rows.weight * (self.rows.in_table - self._chance))

    @property
    def curvature(self) -> Floats:
        return np.asarray(self.rows.weight * self._chance * (1 - self._chance))

    @property
    def imbalances(self) -> Floats:
        """The residuals, with each labelled row weighed by its true class, not its likely one."""
        imbalances = self.misses
        imbalances[self.rows.labelled] *= self._own_mix / self._mean_mix[self.rows.labelled]
        return imbalances

    @property
    def weights(self) -> Floats:
        """Weights, summing to 1, under which the labelled rows are like the table."""
        logs = self._log_g[self.rows.labelled]
        weights = self.rows.weight[self.rows.labelled] * np.exp(logs - logs.max()) * self._own_mix
        return np.asarray(weights / weights.sum())

    @property
    def weight_slopes(self) -> Floats:
        """The derivatives of the labelled rows' log weights."""
        slopes = self.slopes[self.rows.labelled].copy()
        if self.mixed:
            slopes[:, : self._n_mix] = MIX_SPREAD * np.eye(self._n_mix)[self.rows.truth]
        return slopes

    def balance(self) -> None:
        """Refit by the method of moments, which holds even for miscalibrated probabilities."""
        step, gain = self._newton_step(self.imbalances)
        for _ in range(_MOST_STEPS):
            if gain < _SETTLED:
                break
            origin = self.coefficients
            self._move_to(origin + step)
            next_step, next_gain = self._newton_step(self.imbalances)
            if next_gain < gain:
                step, gain = next_step, next_gain
            else:
                self._move_to(origin)
                step, gain = self._newton_step(self.imbalances)[0] * gain / next_gain / 2, gain / 2

    def _move_to(self, coefficients: Floats) -> float:
        """Set the coefficients, and return minus the log posterior."""
        rows, self.coefficients = self.rows, coefficients
        mix = np.exp(self.log_mix.clip(-30, 30))
        self._own_mix, self._mean_mix = mix[rows.truth], rows.probabilities @ mix
        if self.mixed:
            tilted = rows.probabilities * (MIX_SPREAD * mix)
            self.slopes[:, : self._n_mix] = tilted / self._mean_mix[:, None]
        self._log_g = self.slopes[:, self._n_mix :] @ coefficients[self._n_mix :]
        self.log_odds = odds = self._offset + self._log_g + np.log(self._mean_mix)
        self._chance = expit(odds)
        losses = np.maximum(odds, 0) + np.log1p(np.exp(-abs(odds))) - rows.in_table * odds
        return float(rows.weight @ losses + coefficients @ coefficients / 2)

    def _newton_step(self, residuals: Floats) -> tuple[Floats, float]:
        self.information, roots = np.eye(self.slopes.shape[1]), np.sqrt(self.curvature)[:, None]
        for start in range(0, len(roots), 1024):  # so that the work stays in the cache
            scaled = self.slopes[start : start + 1024] * roots[start : start + 1024]
            self.information += scaled.T @ scaled
        gradient = residuals @ self.slopes - self.coefficients
        step = np.linalg.solve(self.information, gradient)
        return step, float(step @ gradient)
