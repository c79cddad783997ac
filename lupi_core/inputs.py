"""What a recipe makes of a table's rows, and an estimator is given."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from lupi_core.arrays import Aligned, Bools, Floats, Ints

ZERO_POINT = 23.9  # the AB magnitude of one microjansky
POGSON = 2.5 / np.log(10)


@dataclass(frozen=True)
class Inputs(Aligned):
    """The features' values, and the photometry behind them. As an array, it is the values.

    Attributes
    ----------
    values : ndarray of shape (n_rows, n_features)
        In the table's own units, with NaN for a missing one. With bands, the first n_bands are
        the middle band's magnitude and the colours of neighbouring bands.
    fluxes : ndarray of shape (n_rows, n_bands) or None
        In order of wavelength. An undetected band is 0 or less, and an unobserved one NaN.
    errors : ndarray of shape (n_rows, n_bands) or None
        The fluxes' standard errors, with NaN where they are unknown.
    """

    values: Floats
    fluxes: Floats | None = None
    errors: Floats | None = None

    @classmethod
    def of_bands(cls, fluxes: Floats, errors: Floats, others: Floats | None = None) -> Self:
        """Put a magnitude and colours before the other features. A faint band shows its limit."""
        shown = np.where(errors > fluxes, errors, fluxes)
        magnitudes = ZERO_POINT - 2.5 * np.log10(np.where(shown > 0, shown, np.nan))
        values = colours(magnitudes)
        return cls(values if others is None else np.hstack([values, others]), fluxes, errors)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(self.values, dtype, copy=copy)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @property
    def n_bands(self) -> int:
        return 0 if self.fluxes is None else self.fluxes.shape[1]

    @property
    def others(self) -> Floats:
        """The features that are not made from bands."""
        return self.values[:, self.n_bands :]

    @property
    def gaps(self) -> Bools:
        """Which bands, and then which other features, each row lacks."""
        gaps = np.isnan(self.values)
        if self.fluxes is not None:
            gaps[:, : self.n_bands] = np.isnan(self.fluxes)
        return gaps

    @property
    def n_missing(self) -> Ints:
        """How many bands and other features each row lacks."""
        return np.asarray(self.gaps.sum(axis=1))

    def usable(self, takes_gaps: bool) -> Bools:
        """Mark the rows that have all their features or, for an estimator that takes gaps, half."""
        if takes_gaps:
            return self.n_missing <= self.shape[1] // 2
        return np.asarray(~np.isnan(self.values).any(axis=1))

    @property
    def first_gap(self) -> Ints:
        """The first of `gaps` in each row, or else its first band too faint for a magnitude."""
        ranks = 2 * self.gaps
        if self.fluxes is not None and self.errors is not None:
            ranks[:, : self.n_bands] += ~(np.fmax(self.fluxes, self.errors) > 0)
        return np.asarray(ranks.argmax(axis=1))

    def moved(self, step: Floats) -> Self:
        """Return the rows with `step` added to their values, and their fluxes changed to match."""
        if self.fluxes is None:
            return replace(self, values=self.values + step)
        change = np.linalg.solve(colours(np.eye(self.n_bands)).T, step[: self.n_bands])
        return replace(self, values=self.values + step, fluxes=self.fluxes * 10 ** (-0.4 * change))


def flux_of(magnitudes: Floats) -> Floats:
    return np.asarray(np.exp((ZERO_POINT - magnitudes) / POGSON))


def colours(magnitudes: Floats) -> Floats:
    """Return the middle band's magnitude, and then each band's less the next one's."""
    return np.column_stack([magnitudes[:, magnitudes.shape[1] // 2], -np.diff(magnitudes)])
