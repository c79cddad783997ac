"""A table's scatter, outliers and coverage, for a model of a quantity."""

from typing import Any

import numpy as np

from lupi_core.arrays import Floats
from lupi_core.evaluation.estimates import NMAD, chances_of_errors
from lupi_core.model.contract import Judgement
from lupi_core.regression.densities import FRAME, Densities
from lupi_core.shift.bounds import Bounds, Figure
from lupi_core.shift.comparison import Shift
from lupi_core.shift.record import Record, Sample, Values

_LEAST_SHARE = 1e-4  # lighter components are not recorded
_DIGITS = 4  # that a recorded truth keeps, beyond those that all rows share
# The deviations at which the table's errors are counted, in units of the typical one.
_DEVIATIONS = np.geomspace(1 / 8, 32, 33)


def recorded(truth: Floats, densities: Floats) -> Values:
    """Give the values that a record of a quantity keeps: enough for any bins, but coarse."""
    parts = densities[:, FRAME:].reshape(len(truth), 3, -1)
    parts = np.where(parts[:, 2:] < _LEAST_SHARE, np.array([[0], [1], [0]]), parts)
    centre, width = abs(densities[:, :2]).mean(axis=0)
    digits = _DIGITS + int(np.log10(1 + 9 * centre / width))
    return {
        "truth": np.array([float(f"{value:.{digits}g}") for value in truth]),
        "frame": densities[:, :FRAME].copy(),
        "parts": parts.reshape(len(truth), -1).clip(-1e4, 1e4).astype(np.float16),
    }


def recalled(record: Record) -> tuple[Floats, Densities]:
    """Give the truths and the held-out densities that a record keeps."""
    values = record.values
    return values["truth"], Densities(np.hstack([values["frame"], values["parts"]]))


def rejudged(record: Record, clean: Judgement, noisy: Judgement) -> Values:
    """Give the recorded rows' values once they are noisier, less the gain of training on them."""
    (truth, held), densities = recalled(record), noisy.p.copy()
    densities[:, 0] += (held.quantiles(0.5) - Densities(clean.p).quantiles(0.5))[:, 0]
    return recorded(truth, densities)


class QuantityFigures:
    """What a record says of the table that a sample comes from.

    The ranges between `edges` play the part of classes, whose mix may have changed. Errors are
    divided by 1 + z if it is a `redshift`, and beyond `outlier` they make one.
    """

    def __init__(
        self, record: Record, sample: Sample, edges: list[float], redshift: bool, outlier: float
    ) -> None:
        self._redshift, self._outlier = redshift, outlier
        self._truth, self._densities = truth, held = recalled(record)
        medians = held.quantiles(0.5)[:, 0]
        self._errors = (medians - truth) / (1 + redshift * truth)
        self._sides = Judgement(medians, held.table), sample.judged
        chances = (Densities(side.p).between(edges) for side in self._sides)
        self.shift = Shift(record, sample, np.digitize(truth, edges), *chances)

    def stated(self) -> dict[str, Any]:
        """Give the scatter, the share of outliers, and the coverage of the 68% intervals."""
        value, low, high = self._within(0, np.array([self._outlier]))
        inside = abs(self._densities.cdf(self._truth[:, None]) - 0.5) <= 0.34
        claimed = (np.full((len(side), 1), 0.68) for side in self._sides)
        return {
            "scatter": self._scatter(),
            "outliers": Bounds(1 - value, 1 - high, 1 - low).each()[0],
            "coverage_68": self.shift.mean(Figure(inside, *claimed)).each()[0],
        }

    def _scatter(self) -> dict[str, float] | None:
        """Find the deviation that half of the table's errors lie within (Woodruff 1952)."""
        middle = {"q": 0.5, "weights": self.shift.weights, "method": "inverted_cdf"}
        bias = np.quantile(self._errors, **middle)  # type: ignore[call-overload]
        typical = np.quantile(abs(self._errors - bias), **middle)  # type: ignore[call-overload]
        deviations = _DEVIATIONS * (typical or self._outlier / 100)
        value, low, high = np.maximum.accumulate(self._within(bias, deviations), axis=1)
        if low[-1] < 0.5:
            return None
        found = (np.interp(0.5, np.r_[0, s], np.r_[0, deviations]) for s in (value, high, low))
        return dict(zip(Bounds._fields, NMAD * np.array([*found]), strict=True))

    def _within(self, centre: float, reaches: Floats) -> Bounds:
        """Estimate the share of the table's errors within each of these distances of `centre`."""
        observed = abs(self._errors - centre)[:, None] <= reaches
        expected = (chances_of_errors(s, reaches, self._redshift, centre) for s in self._sides)
        return self.shift.mean(Figure(observed, *expected))
