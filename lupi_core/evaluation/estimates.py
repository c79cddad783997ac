"""Held-out predictions of a quantity, their losses, and their recalibration."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lupi_core.arrays import Floats
from lupi_core.evaluation.heldout import Goal, HeldOut
from lupi_core.model.contract import Judgement
from lupi_core.regression.densities import Densities

NMAD = 1.4826  # makes the median absolute deviation of a Gaussian its standard deviation
# Integrals over a density are means over these quantiles.
LEVELS = (np.arange(40) + 0.5) / 40
_LEAST_DENSITY = 1e-15
# Precisions of Gaussian priors about "no change" in the offset, log slope and log width.
_CORRECTION_PRIOR = np.array([100.0, 100.0, 4.0])


@dataclass(frozen=True)
class Estimates(HeldOut):
    """The `labels` are medians, and the `probabilities` are a table of `Densities`.

    Attributes
    ----------
    scale : array of shape (n_rows,)
        What a row's error is divided by: 1 + z for a redshift, and otherwise 1.
    limit : array of shape (n_rows,)
        A larger scaled error makes it an outlier.
    """

    scale: Floats | None = None
    limit: Floats | None = None

    @property
    def densities(self) -> Densities:
        return Densities(self.p)

    @property
    def errors(self) -> Floats:
        return np.asarray((self.labels - self.truth) / self.scale, float)

    @property
    def pit(self) -> Floats:
        """The probability that each row gave to values below its truth."""
        return self.densities.cdf(self.truth[:, None])[:, 0]

    def losses(self, goal: Goal) -> Floats:
        """Give terms whose weighted mean is the score. Without densities, CRPS is the error."""
        errors = self.errors
        if goal == "outliers":
            return np.asarray(np.abs(errors) > self.limit, float)
        if goal in ("bias", "scatter"):
            bias = _median_terms(errors, self.row_shares())
            if goal == "bias":
                return bias
            deviations = np.abs(errors - self.row_shares() @ bias)
            return NMAD * _median_terms(deviations, self.row_shares())
        if goal == "crps":
            if self.probabilities is None:
                return np.abs(errors)
            above = self.truth[:, None] - self.densities.quantiles(LEVELS)
            return np.asarray(2 * (above * (LEVELS - (above < 0))).mean(axis=1) / self.scale)
        densities = self.densities
        at_truth = densities.pdf(self.truth[:, None])[:, 0]
        if goal == "log_loss":
            return np.asarray(-np.log(at_truth + _LEAST_DENSITY / self.p[:, 1]))
        return np.asarray(densities.pdf(densities.quantiles(LEVELS)).mean(axis=1) - 2 * at_truth)

    def limits(self, goal: Goal) -> tuple[float, float]:
        signed = goal in ("bias", "log_loss", "cde_loss")
        return (-np.inf, np.inf) if signed else super().limits(goal)

    def corrected(self, correction: Floats) -> Self:
        densities = self.densities.corrected(correction)
        return replace(self, labels=densities.quantiles(0.5)[:, 0], probabilities=densities.table)

    def best_correction(self) -> Floats:
        """Fit the offset, slope and widening of `Densities.corrected`, by penalised likelihood."""
        from scipy.optimize import minimize

        rows = self[np.random.default_rng(0).permutation(len(self))[:5000]]
        weights = rows.weights * rows.weights.sum() / (rows.weights @ rows.weights)

        def correction(free: Floats) -> Floats:
            return np.array([free[0], *np.exp(free[1:])])

        def cost(free: Floats) -> float:
            trial = replace(rows, probabilities=rows.densities.corrected(correction(free)).table)
            return float(weights @ trial.losses("log_loss") + _CORRECTION_PRIOR @ free**2 / 2)

        options = {
            "initial_simplex": np.eye(4, 3) * [0.03, 0.05, 0.3],
            "xatol": 1e-3,
            "fatol": 0.05,
        }
        return correction(minimize(cost, np.zeros(3), method="Nelder-Mead", options=options).x)


def chances_of_errors(
    judged: Judgement, reaches: Floats, redshift: bool, centre: float = 0
) -> Floats:
    """Give each row's probability of an error within each of these distances of `centre`."""
    median, ends = judged.labels[:, None], centre + np.r_[reaches, -reaches]
    truths = (1 + median) / (1 + ends).clip(1e-6) - 1 if redshift else median - ends
    below, above = np.hsplit(Densities(judged.p).cdf(truths), 2)
    return np.asarray(above - below).clip(0)


def _median_terms(values: Floats, shares: Floats) -> Floats:
    """Linearise a weighted median (Woodruff 1952), so that it has an interval as a mean does."""
    order, reach = np.argsort(values), min(0.4, float(np.sqrt(shares @ shares)) + 0.02)
    ranks = np.cumsum(shares[order]) - shares[order] / 2
    low, median, high = np.interp([0.5 - reach, 0.5, 0.5 + reach], ranks, values[order])
    above = values > median
    return np.asarray(median + (above - shares @ above) * (high - low) / (2 * reach))
