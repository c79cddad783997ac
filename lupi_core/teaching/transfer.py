"""Knowledge transfer (Vapnik & Izmailov 2015): estimate the privileged columns from the others."""

import warnings
from numbers import Integral
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import solve
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_random_state, gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

from lupi_core.arrays import Floats, Seed, check_privileged
from lupi_core.parameters import require_at_least
from lupi_core.routing import RequestsPrivileged

_BLOCK_ROWS = 1024
# Beyond this many standard deviations the trend is not extrapolated, nor a target believed.
_REACH = 6.0


class KnowledgeTransfer(RequestsPrivileged, TransformerMixin, BaseEstimator):
    """Append estimates of the standardised privileged columns to X.

    The estimate is a linear trend plus kernel ridge regression on a sample of the rows, so its
    cost is linear in n. It needs no labels: every row with privileged data teaches it.

    Parameters
    ----------
    n_centres : rows that carry a Gaussian kernel.
    width : the kernel is exp(-d / (width * m)), d the squared distance in m standardised columns.
    alpha : the ridge penalty.
    random_state : seeds the choice of centres.

    Attributes
    ----------
    explained_ (k,) : the share of each privileged column's variance explained in training.
    """

    def __init__(
        self,
        n_centres: int = 200,
        width: float = 4.0,
        alpha: float = 0.03,
        random_state: Seed = None,
    ) -> None:
        self.n_centres = n_centres
        self.width = width
        self.alpha = alpha
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None, privileged: ArrayLike | None = None) -> Self:
        """Learn from rows X (n, m) and their privileged columns (n, k); y is ignored."""
        require_at_least("n_centres", self.n_centres, 1, Integral)
        require_at_least("width", self.width, 1e-6)
        require_at_least("alpha", self.alpha, 1e-12)
        rows = validate_data(self, X, dtype=np.float64)
        targets, known = check_privileged(privileged, len(rows))
        scaler = StandardScaler().fit(rows)
        self.mean_, self.scale_ = scaler.mean_, scaler.scale_
        if known.sum() < 2:
            warnings.warn("no two rows have privileged data, so none is estimated", stacklevel=2)
            self.centres_, self.coef_ = np.empty((0, rows.shape[1])), np.empty((0, 0))
            self.explained_ = np.empty(0)
            return self

        rows = rows[known]
        targets = StandardScaler().fit_transform(targets[known]).clip(-_REACH, _REACH)
        chosen = check_random_state(self.random_state).permutation(len(rows))[: self.n_centres]
        self.centres_ = self._standardised(rows[chosen])
        size = len(chosen) + rows.shape[1] + 1
        gram, moments = np.zeros((size, size)), np.zeros((size, targets.shape[1]))
        for block in gen_batches(len(rows), _BLOCK_ROWS):
            basis = self._basis(rows[block])
            gram += basis.T @ basis
            moments += basis.T @ targets[block]
        penalty = np.eye(size)
        penalty[: len(chosen), : len(chosen)] = self._kernel(self.centres_)
        ridge = self.alpha * penalty + 1e-10 * len(rows) * np.eye(size)
        self.coef_ = solve(gram + ridge, moments, assume_a="pos")
        gained = (self.coef_ * (2 * moments - gram @ self.coef_)).sum(axis=0)
        self.explained_ = gained / np.maximum((targets**2).sum(axis=0), 1e-300)
        return self

    def transform(self, X: ArrayLike) -> Floats:
        """Return X with the k estimates after its columns, (n, m + k)."""
        check_is_fitted(self)
        rows: Floats = validate_data(self, X, dtype=np.float64, reset=False)
        if not self.coef_.size:
            return rows
        blocks = gen_batches(len(rows), _BLOCK_ROWS)
        return np.hstack([rows, np.vstack([self._basis(rows[b]) @ self.coef_ for b in blocks])])

    def _standardised(self, rows: Floats) -> Floats:
        standard: Floats = ((rows - self.mean_) / self.scale_).clip(-_REACH, _REACH)
        return standard

    def _kernel(self, standard: Floats) -> Floats:
        gamma = 1 / (self.width * self.n_features_in_)
        values: Floats = rbf_kernel(standard, self.centres_, gamma=gamma)
        return values

    def _basis(self, rows: Floats) -> Floats:
        standard = self._standardised(rows)
        return np.column_stack([self._kernel(standard), standard, np.ones(len(rows))])
