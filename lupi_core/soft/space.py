"""From raw features to the coordinates in which prototypes live."""

from typing import NamedTuple

import numpy as np

from lupi_core.soft.codebook import Floats

# Scaled features are nearly linear within this many spreads, and logarithmic beyond.
KNEE = 2.0
FARTHEST = 1e3


class Scaling(NamedTuple):
    """A robust centre and spread for each feature, of shape (n_features,)."""

    centre: Floats
    spread: Floats

    @classmethod
    def of(cls, X: Floats, weights: Floats) -> "Scaling":
        """Measure the features, ignoring NaN. A constant feature is given an infinite reach."""
        centre, spread = np.zeros(X.shape[1]), np.full(X.shape[1], np.finfo(float).max)
        for feature, column in enumerate(X.T):
            seen = ~np.isnan(column)
            if seen.any():
                levels = [0, 0.16, 0.5, 0.84, 1]
                least, low, centre[feature], high, most = np.quantile(
                    column[seen], levels, weights=weights[seen], method="inverted_cdf"
                )
                spread[feature] = high / 2 - low / 2 or most / 2 - least / 2 or spread[feature]
        return cls(centre, spread)

    def __call__(self, X: Floats) -> Floats:
        """Return the scaled features. NaN stays NaN."""
        with np.errstate(over="ignore"):
            scaled = np.clip((X - self.centre) / self.spread / KNEE, -FARTHEST, FARTHEST)
        result: Floats = KNEE * np.arcsinh(scaled)
        return result


def whitening(scaled: Floats, weights: Floats) -> Floats:
    """Return the affine map to partly whitened coordinates, as (n_features + 1, n_features + 1)."""
    width = scaled.shape[1]
    mean = np.average(scaled, axis=0, weights=weights)
    centred = scaled - mean
    variances, axes = np.linalg.eigh((centred.T * weights) @ centred / weights.sum())
    result = np.eye(width + 1)
    result[:-1, :-1] = (axes * (np.maximum(variances, 0) + 0.01) ** -0.25) @ axes.T
    result[-1, :-1] = -mean @ result[:-1, :-1]
    return result


def project(scaled: Floats, projection: Floats) -> Floats:
    """Return coordinates, the last of which is 1."""
    coordinates = scaled @ projection[:-1]
    coordinates += projection[-1]
    return coordinates
