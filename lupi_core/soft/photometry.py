"""Coordinates for fluxes of any depth, and simulated shallower observations to train on."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lupi_core.arrays import Floats
from lupi_core.checks.fitted import fitted_floats, require
from lupi_core.inputs import POGSON, colours
from lupi_core.soft.gaps import MOST_COMPONENTS, Mixture
from lupi_core.soft.scaling import run

# An unobserved band has this variance in magnitudes, and this noise coordinate, which no
# measurement reaches.
UNOBSERVED_VARIANCE, UNOBSERVED_NOISE = 1e4, 1.5
# The shallowest simulated sky leaves the median row this signal-to-noise in its best band.
LOWEST_SIGNAL = 3.0
BAND_SCATTER = 0.35  # of the log depth, between the bands of one simulated observation
# This share of simulated rows also gets noise in proportion to flux, as from calibration.
PROPORTIONAL_SHARE, PROPORTIONAL_NOISE = 0.2, (0.02, 0.25)
UNOBSERVED_SHARE = 0.05  # of simulated measurements


@dataclass(frozen=True)
class Photometry:
    """What the training rows show of a set of bands. Nothing here depends on their zero points.

    Attributes
    ----------
    typical, least : ndarray of shape (n_bands,)
        Each band's median flux error, which stands in for an unknown one, and its lowest.
    sky : ndarray of shape (2, n_bands)
        The range of the noise that training adds. It is 0 for a band without errors.
    mean : ndarray of shape (n_bands,)
    covariance : ndarray of shape (n_bands, n_bands)
        Of the asinh magnitudes.
    """

    typical: Floats
    least: Floats
    sky: Floats
    mean: Floats
    covariance: Floats

    @classmethod
    def of(cls, fluxes: Floats, errors: Floats) -> Self:
        """Measure the training rows, which need no labels."""
        typical, least, signal = np.array(list(map(_depth, fluxes.T, errors.T))).T
        widest = max(signal.max() / LOWEST_SIGNAL, 3)
        sky = np.outer([1, widest], np.where(signal > 0, typical, 0))
        magnitudes = _asinh_magnitudes(fluxes, _usable(errors, typical, least))
        centre = np.nanmedian(np.where(np.isnan(magnitudes).all(axis=0), 0, magnitudes), axis=0)
        offsets, rng = (magnitudes - centre).clip(-10, 10), np.random.default_rng(0)
        offsets = Mixture.of(offsets, np.ones(len(offsets)), rng).fill(offsets, rng)
        mean = offsets.mean(axis=0)
        # A pseudo-observation of unit spread keeps a few rows from seeming to fix the colours.
        scatter = (offsets - mean).T @ (offsets - mean) + np.eye(len(mean))
        return cls(typical, least, sky, centre + mean, scatter / len(offsets))

    def coordinates(self, fluxes: Floats, errors: Floats) -> Floats:
        """Return a magnitude, the colours and each band's noise, as (n_rows, 2 * n_bands).

        The magnitudes are posterior means under a Gaussian prior (a Wiener filter), so a noisy
        or unobserved band leans on the others. Noise is the root of the fractional error.
        """
        errors, unobserved = _usable(errors, self.typical, self.least), np.isnan(fluxes)
        fractional = 1 / np.sqrt(1 + (fluxes / errors).clip(-1e100, 1e100) ** 2)
        variances = np.where(unobserved, UNOBSERVED_VARIANCE, (POGSON * fractional) ** 2)
        offsets = np.nan_to_num(_asinh_magnitudes(fluxes, errors) - self.mean, copy=False)
        arrays = [np.ascontiguousarray(a, float) for a in (offsets.T, variances.T, self.covariance)]
        width = len(self.mean)
        run("denoise", *arrays, *(np.empty((n, MOST_COMPONENTS)) for n in (width**2, width)))
        noise = np.where(unobserved, UNOBSERVED_NOISE, np.sqrt(fractional))
        return np.hstack([colours(self.mean + arrays[0].T), noise])

    def shallower(
        self, fluxes: Floats, errors: Floats, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """Return the fluxes and errors of one simulated observation of each row, at any depth."""
        rows = len(fluxes), 1
        depth, scatter = rng.random(rows), np.exp(rng.normal(0, BAND_SCATTER, fluxes.shape))
        sky = self.sky[0] ** (1 - depth) * self.sky[1] ** depth * scatter
        least, most = np.log(PROPORTIONAL_NOISE)
        fraction = np.exp(rng.uniform(least, most, rows)) * (self.sky[0] > 0)
        added = np.where(rng.random(rows) < PROPORTIONAL_SHARE, fraction * np.abs(fluxes), sky)
        lost = rng.random(fluxes.shape) < UNOBSERVED_SHARE
        # Deep tables lack bands too.
        added[lost.any(axis=1) & (rng.random(len(fluxes)) < 0.5)] = 0
        noisy = np.where(lost, np.nan, fluxes + added * rng.standard_normal(fluxes.shape))
        return noisy, np.hypot(_usable(errors, self.typical, self.least), added)

    def check_fitted_arrays(self) -> None:
        """Raise ValueError if an array has a wrong type, shape or value."""
        width = len(fitted_floats(self, "mean", None))
        for name in "typical", "least":
            require(self, (fitted_floats(self, name, width) > 0).all(), f"{name} must be positive")
        require(self, (fitted_floats(self, "sky", 2, width) >= 0).all(), "sky is negative")
        variances = np.linalg.eigvalsh(fitted_floats(self, "covariance", width, width))
        require(self, (variances > 0).all(), "covariance must be positive definite")


def _depth(fluxes: Floats, errors: Floats) -> tuple[float, float, float]:
    """Return one band's median error, lowest error, and median signal-to-noise (0 if unknown)."""
    known = (errors > 0) & ~np.isnan(fluxes)
    if known.any():
        least, typical = np.quantile(errors[known], [0.01, 0.5])
        return typical, least, float(np.median(np.abs(fluxes[known]) / errors[known]))
    # Without errors, only a scale for the asinh magnitudes is needed.
    if (fluxes < 0).sum() >= 5:
        guess = -1.48 * float(np.median(fluxes[fluxes < 0]))
    elif (fluxes > 0).any():
        guess = float(np.quantile(fluxes[fluxes > 0], 0.05)) / (3 if (fluxes <= 0).any() else 30)
    else:
        guess = 1.0
    return guess, guess, 0.0


def _usable(errors: Floats, typical: Floats, least: Floats) -> Floats:
    """Fill in unknown errors, and treat a row deeper than any in training as the deepest."""
    return np.where(np.isnan(errors), typical, np.maximum(errors, least))


def _asinh_magnitudes(fluxes: Floats, errors: Floats) -> Floats:
    """Magnitudes softened by each measurement's error (Lupton, Gunn & Szalay 1999)."""
    result: Floats = -POGSON * (np.arcsinh(fluxes / (2 * errors)) + np.log(errors))
    return result
