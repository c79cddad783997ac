"""What all learned metrics share, and their prior as a transformer."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from lupi_core.arrays import Floats
from lupi_core.checks.fitted import fitted_floats, fitted_width, require
from lupi_core.checks.parameters import require_share
from lupi_core.checks.validation import new_rows, training_rows
from lupi_core.metrics.precision import Whitener, warn, whiten_rows
from lupi_core.pairs.moments import Moments
from lupi_core.pairs.rows import BlockedRows, any_lazy, check_matrix
from lupi_core.routing import RequestsPrivileged


class LinearMetric(
    RequestsPrivileged, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator
):
    """A metric C = U'U, applied by mapping each row x to U x."""

    metric_: Floats
    components_: Floats

    def transform(self, X: Any) -> Any:
        """Return `X @ components_.T`, where the metric is Euclidean. A Dask array stays lazy."""
        check_is_fitted(self)
        return self._check_features(X, reset=False) @ self.components_.T

    def check_fitted_arrays(self) -> None:
        """Raise ValueError unless the fitted attributes are valid and agree with each other."""
        width = fitted_width(self)
        fitted_floats(self, "metric_", width, width)
        require(self, fitted_floats(self, "components_", width, width).any(), "components_ is zero")

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _check_features(self, X: Any, *, reset: bool) -> Any:
        if not any_lazy([X]):
            return training_rows(self, X, least=2) if reset else new_rows(self, X)
        X = check_matrix(X, "X") if reset else X
        return validate_data(self, X, reset=reset, skip_check_array=True)

    def _set_metric(self, whitener: Whitener, whitened_metric: Floats | None = None) -> Self:
        """Store a metric given in whitened coordinates; by default, the prior."""
        axes = whitener.axes
        if whitened_metric is not None:
            # The symmetric root is unique, so output columns depend on no eigenvector's sign.
            values, vectors = np.linalg.eigh(whitened_metric)
            axes = axes @ (vectors * np.sqrt(values.clip(min=0))) @ vectors.T
        self.components_ = axes @ whitener.basis
        self.metric_ = self.components_.T @ self.components_
        return self


def whiten_privileged(moments: Moments, shrinkage: float) -> Whitener | None:
    """Return None, with a warning, if the privileged rows can teach nothing."""
    if moments.count < 2:
        warn("fewer than two rows have privileged data; the metric is the prior")
    elif not moments.varying.any():
        warn("the privileged data are the same in every row; the metric is the prior")
    else:
        return Whitener.of(moments, "the privileged data", shrinkage, shared_unit=False)
    return None


class Whitening(LinearMetric):
    """The precision matrix of X: the prior of the learned metrics, and their control.

    Parameters
    ----------
    shrinkage : float, default=0.0
        From 0 to 1, how far the covariance is moved toward a multiple of the identity before it is
        inverted. At 1 the prior is Euclidean, so the columns of X should share a scale.

    Attributes
    ----------
    metric_ : ndarray of shape (n_features, n_features)
        The metric C, in the units of X.
    components_ : ndarray of shape (n_features, n_features)
        The map U that `transform` applies, with C = U'U.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from lupi_core import Whitening
    >>> X, y = load_iris(return_X_y=True)
    >>> Whitening().fit_transform(X).var(axis=0, ddof=1).round(6).tolist()
    [1.0, 1.0, 1.0, 1.0]
    """

    def __init__(self, shrinkage: float = 0.0) -> None:
        self.shrinkage = shrinkage

    def fit(self, X: Any, y: ArrayLike | None = None, privileged: Any = None) -> Self:
        """Learn from X, a NumPy or Dask array. The rest is ignored, as suits a control."""
        require_share("shrinkage", self.shrinkage)
        rows = BlockedRows.of(self._check_features(X, reset=True))
        return self._set_metric(whiten_rows(rows, "X", self.shrinkage))
