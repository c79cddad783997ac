"""Telling whether a row is like those that a model was trained on."""

import warnings
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lupi_core.arrays import Bools, Floats
from lupi_core.soft.gaps import Mixture
from lupi_core.storage.kinds import Description

# The share of rows like its training rows that a model finds unfamiliar.
UNFAMILIAR_SHARE = 0.005
_OUTLIER_WIDTHS = 10  # a value this many widths outside a feature's central 90% is an outlier


@dataclass
class Familiarity:
    """An ellipsoid around the training rows, by Mahalanobis distance.

    Attributes
    ----------
    mean, spread : ndarray of shape (n_features,)
        Of the training rows, without their outliers.
    whitening : ndarray of shape (n_features, n_features)
    limit : float
        The squared distance beyond which a row is unfamiliar.
    """

    mean: Floats
    whitening: Floats
    limit: float
    spread: Floats

    @classmethod
    def migrated(cls, old: Description, version: int) -> Description:
        """Format 1 had no spread. The model that holds this supplies its scaler's."""
        return old._replace(parameters={"spread": None} | old.parameters)

    @classmethod
    def of(cls, X: Floats) -> Self:
        with warnings.catch_warnings(action="ignore"):  # every row may lack a feature
            low, high = np.nanquantile(X, [0.05, 0.95], axis=0)
            reach = np.where(high > low, _OUTLIER_WIDTHS * (high - low), np.inf)
            tame = np.where((low - reach > X) | (high + reach < X), np.nan, X)
            mean = np.nan_to_num(np.nanmean(tame, axis=0))
            spread = np.nan_to_num(np.nanstd(tame, axis=0))
        spread[spread == 0] = 1
        scaled = np.nan_to_num((tame - mean) / spread)
        variances, axes = np.linalg.eigh(scaled.T @ scaled / len(X))
        region = cls(mean, (axes / np.sqrt(variances.clip(1e-6))).T / spread, 0.0, spread)
        inside = float(np.quantile(region.distances(tame), 1 - UNFAMILIAR_SHARE))
        # Convert the in-sample distance to its leave-one-out value.
        region.limit = inside * (len(X) + 1) / max(len(X) - 1 - inside, 0.01)
        return region

    def including(self, X: Floats) -> Self:
        """Widen the ellipsoid, so that these rows are no less familiar than the training rows."""
        limit = np.quantile(self.distances(X), 1 - UNFAMILIAR_SHARE, method="lower")
        return replace(self, limit=max(self.limit, float(limit)))

    def standardised(self, X: Floats) -> Floats:
        """Return rows in standard deviations from the training mean, with 0 for a missing value."""
        return np.nan_to_num((X - self.mean) / self.spread, copy=False)

    def excludes(self, X: Floats) -> Bools:
        return self.distances(X) > self.limit

    def distances(self, X: Floats) -> Floats:
        """Give squared distances, each over the features that its row has."""
        offsets = X - self.mean
        if np.isnan(offsets).any():
            # The marginal distance is the least that any value of the missing features gives.
            precision = self.whitening.T @ self.whitening
            offsets = Mixture(np.ones(1), 0 * self.mean[None], precision[None]).fill(offsets)
        whitened = self.whitening @ offsets.T
        return np.asarray(np.einsum("ij,ij->j", whitened, whitened))
