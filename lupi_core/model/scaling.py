"""Putting columns on one scale."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.preprocessing import StandardScaler

from lupi_core.arrays import Floats
from lupi_core.checks.fitted import fitted_floats, fitted_width, require
from lupi_core.checks.parameters import require_at_least
from lupi_core.checks.validation import new_rows, training_rows


class Standardiser(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Give each column mean 0 and variance 1. NaN stays NaN.

    Parameters
    ----------
    cap : float, default=None
        If given, the results are clipped to between -cap and cap.
    jointly : bool, default=False
        Whether all columns share one scale, as suits pixels. Their mean variance is then 1.

    Attributes
    ----------
    mean_, scale_ : ndarray of shape (n_features,)
        What is subtracted from each column, and what it is then divided by.
    """

    def __init__(self, cap: float | None = None, jointly: bool = False) -> None:
        self.cap = cap
        self.jointly = jointly

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Learn the means and scales of X, of shape (n_rows, n_features); y is ignored."""
        rows = training_rows(self, X, allow_nan=True)
        with np.errstate(invalid="ignore"):
            scaler = StandardScaler().fit(rows)
        self.mean_, self.scale_ = np.nan_to_num(scaler.mean_), np.nan_to_num(scaler.scale_, nan=1)
        if self.jointly:
            self.scale_[:] = np.sqrt(np.nan_to_num(scaler.var_).mean()) or 1
        return self

    def transform(self, X: ArrayLike) -> Floats:
        """Return X standardised, of shape (n_rows, n_features)."""
        rows = new_rows(self, X, allow_nan=True)
        scaled: Floats = (rows - self.mean_) / self.scale_
        return scaled if self.cap is None else scaled.clip(-self.cap, self.cap)

    def check_fitted_arrays(self) -> None:
        """Raise ValueError unless the fitted attributes are valid and agree with each other."""
        if self.cap not in (None, np.inf):
            require_at_least("cap", self.cap, 0)
        width = fitted_width(self)
        fitted_floats(self, "mean_", width)
        require(self, (fitted_floats(self, "scale_", width) > 0).all(), "scale_ must be positive")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
