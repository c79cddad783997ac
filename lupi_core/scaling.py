"""Putting columns on one scale."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted, validate_data

from lupi_core.arrays import Floats


class Standardiser(TransformerMixin, BaseEstimator):
    """Give each column mean 0 and variance 1, then keep it within `cap` if given. NaN stays NaN.

    With `jointly`, as suits pixels, all columns share one scale and their mean variance is 1.
    """

    def __init__(self, cap: float | None = None, jointly: bool = False) -> None:
        self.cap = cap
        self.jointly = jointly

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        rows = validate_data(self, X, dtype=np.float64, ensure_all_finite="allow-nan")
        with np.errstate(invalid="ignore"):
            scaler = StandardScaler().fit(rows)
        self.mean_, self.scale_ = np.nan_to_num(scaler.mean_), np.nan_to_num(scaler.scale_, nan=1)
        if self.jointly:
            self.scale_[:] = np.sqrt(np.nan_to_num(scaler.var_).mean()) or 1
        return self

    def transform(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=np.float64, ensure_all_finite="allow-nan", reset=False)
        scaled: Floats = (rows - self.mean_) / self.scale_
        return scaled if self.cap is None else scaled.clip(-self.cap, self.cap)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
