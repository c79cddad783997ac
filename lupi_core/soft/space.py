"""The map from raw features to the prototypes' coordinates."""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from lupi_core.arrays import Floats
from lupi_core.soft.gaps import Mixture
from lupi_core.soft.scaling import Scaling
from lupi_core.soft.screening import telling_directions

# Whitening sets in at about this many labels.
WHITENING_LABELS = 100
WIDE = 150  # features


class Space(NamedTuple):
    """Scales the features, completes missing ones, and whitens them in part.

    Attributes
    ----------
    scaling : Scaling
    mixture : Mixture
        The density of the scaled features.
    projection : ndarray of shape (n_features + 1, n_features + 1)
        The affine map from scaled features to coordinates, the last of which is 1.
    """

    scaling: Scaling
    mixture: Mixture
    projection: Floats

    @classmethod
    def of(
        cls,
        X: Floats,
        weights: Floats,
        n_labels: float,
        rng: np.random.Generator,
        power: float = 0.25,
    ) -> "Space":
        """Fit to raw rows, which need no labels. A `power` of 0.5 whitens them fully."""
        scaling = Scaling.of(X, weights)
        scaled = scaling(X)
        mixture = Mixture.of(scaled, weights, rng)
        return cls(
            scaling, mixture, _whitening(mixture.fill(scaled, rng), weights, n_labels, power)
        )

    @classmethod
    def stored_in(cls, model: Any) -> "Space":
        """Gather the fitted attributes in which an estimator keeps it."""
        mixture = Mixture(model.mixture_shares_, model.mixture_means_, model.mixture_precisions_)
        return cls(Scaling(*model.scaling_), mixture, model.projection_)

    def narrowed(self, X: Floats, evidence: Floats) -> tuple["Space", Floats]:
        """Keep only the telling directions of a wide space, and give them as columns too."""
        basis, found = np.eye(len(self.projection)), None
        if X.shape[1] > WIDE:
            coordinates = self.project(self.mixture.fill(self.scaling(X)))
            found = telling_directions(coordinates[:, :-1], evidence)
        if found is None:
            return self, basis
        basis = block_diag(found, 1)
        return self._replace(projection=self.projection @ basis), basis

    def project(self, scaled: Floats) -> Floats:
        """Return the coordinates of scaled rows."""
        coordinates = scaled @ self.projection[:-1]
        coordinates += self.projection[-1]
        return coordinates

    def draw(self, X: Floats, rng: np.random.Generator) -> Floats:
        """Return the coordinates of raw rows, with one random draw for each missing value."""
        return self.project(self.mixture.fill(self.scaling(X), rng))


def _whitening(scaled: Floats, weights: Floats, n_labels: float, power: float) -> Floats:
    """Whiten in part, and less with few labels, which would overfit low-variance directions."""
    mean = np.average(scaled, axis=0, weights=weights)
    centred = scaled - mean
    variances, axes = np.linalg.eigh((centred.T * weights) @ centred / weights.sum())
    floor = 0.01 + (WHITENING_LABELS / n_labels) ** 2
    result = np.eye(len(mean) + 1)
    result[:-1, :-1] = (axes * ((variances + floor) / (1 + floor)) ** -power) @ axes.T
    result[-1, :-1] = -mean @ result[:-1, :-1]
    return result
