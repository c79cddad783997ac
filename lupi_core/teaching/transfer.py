"""Knowledge transfer (Vapnik & Izmailov 2015): estimate the privileged columns from the others."""

import warnings
from numbers import Integral
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import solve
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_random_state, gen_batches
from sklearn.utils.validation import check_is_fitted

from lupi_core.arrays import Floats, Labels, Seed, check_privileged
from lupi_core.checks.fitted import fitted_floats, fitted_width, require
from lupi_core.checks.parameters import constructor, require_at_least
from lupi_core.checks.validation import new_rows, training_rows
from lupi_core.glossary import documented
from lupi_core.routing import RequestsPrivileged

_BLOCK_ROWS = 1024
# Standardised features and targets are clipped at this many standard deviations.
_CLIP = 6.0


@constructor()
class KnowledgeTransfer(RequestsPrivileged, TransformerMixin, BaseEstimator):
    """Append estimates of the standardised privileged columns to X.

    The estimate is a linear trend plus kernel ridge regression on a sample of the rows, so its
    cost is linear in n. It needs no labels: every row with privileged data teaches it.

    Parameters
    ----------
    n_centres : int, default=200
        The number of rows that carry a Gaussian kernel.
    width : float, default=4.0
        The kernel is exp(-d / (width * n_features)), where d is the squared distance between
        standardised rows.
    alpha : float, default=0.03
        The ridge penalty.
    random_state : int or RandomState, default=None
        Seeds the choice of centres.

    Attributes
    ----------
    explained_ : ndarray of shape (n_privileged,)
        The share of each privileged column's variance that is explained in training.
    centres_ : ndarray of shape (n_centres, n_features)
        The centres, standardised by `mean_` and `scale_`.
    coef_ : ndarray of shape (n_centres + n_features + 1, n_privileged)
        The coefficients of the kernels, the linear trend and the constant.

    References
    ----------
    Vapnik & Izmailov (2015), "Learning using privileged information: similarity control and
    knowledge transfer", Journal of Machine Learning Research 16, 2023.

    Examples
    --------
    Estimating the petals of irises from their sepals:

    >>> from sklearn.datasets import load_iris
    >>> from lupi_core import KnowledgeTransfer
    >>> X, _ = load_iris(return_X_y=True)
    >>> model = KnowledgeTransfer(random_state=0).fit(X[:, :2], privileged=X[:, 2:])
    >>> model.transform(X[:, :2]).shape, model.get_feature_names_out().tolist()
    ((150, 4), ['x0', 'x1', 'estimate0', 'estimate1'])
    """

    n_centres: int = 200
    width: float = 4.0
    alpha: float = 0.03
    random_state: Seed = None

    @documented
    def fit(self, X: ArrayLike, y: object = None, privileged: ArrayLike | None = None) -> Self:
        """Regress the privileged columns on the features. It ignores y."""
        require_at_least("n_centres", self.n_centres, 1, Integral)
        require_at_least("width", self.width, 1e-6)
        require_at_least("alpha", self.alpha, 1e-12)
        rows = training_rows(self, X)
        targets, known = check_privileged(privileged, len(rows))
        scaler = StandardScaler().fit(rows)
        self.mean_, self.scale_ = scaler.mean_, scaler.scale_
        if known.sum() < 2:
            warnings.warn("no two rows have privileged data, so none is estimated", stacklevel=2)
            self.centres_, self.coef_ = np.empty((0, rows.shape[1])), np.empty((0, 0))
            self.explained_ = np.empty(0)
            return self

        rows = rows[known]
        targets = StandardScaler().fit_transform(targets[known]).clip(-_CLIP, _CLIP)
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
        """Return X and then the estimates, of shape (n_rows, n_features + n_privileged)."""
        rows: Floats = new_rows(self, X)
        if not self.coef_.size:
            return rows
        blocks = gen_batches(len(rows), _BLOCK_ROWS)
        return np.hstack([rows, np.vstack([self._basis(rows[b]) @ self.coef_ for b in blocks])])

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Labels:
        """Return the features' names, followed by "estimate0", "estimate1" and so on."""
        check_is_fitted(self)
        given = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        added = [f"estimate{column}" for column in range(self.coef_.shape[1])]
        return np.array([*given, *added], dtype=object)

    def check_fitted_arrays(self) -> None:
        """Raise ValueError unless the fitted attributes are valid and agree with each other."""
        require_at_least("width", self.width, 1e-6)
        width = fitted_width(self)
        fitted_floats(self, "mean_", width)
        require(self, (fitted_floats(self, "scale_", width) > 0).all(), "scale_ must be positive")
        n_centres = len(fitted_floats(self, "centres_", None, width))
        n_estimates = len(fitted_floats(self, "explained_", None))
        require(self, bool(n_centres) == bool(n_estimates), "centres_ and explained_ disagree")
        fitted_floats(self, "coef_", n_centres + width + 1 if n_centres else 0, n_estimates)

    def _standardised(self, rows: Floats) -> Floats:
        standard: Floats = ((rows - self.mean_) / self.scale_).clip(-_CLIP, _CLIP)
        return standard

    def _kernel(self, standard: Floats) -> Floats:
        gamma = 1 / (self.width * self.n_features_in_)
        values: Floats = rbf_kernel(standard, self.centres_, gamma=gamma)
        return values

    def _basis(self, rows: Floats) -> Floats:
        standard = self._standardised(rows)
        return np.column_stack([self._kernel(standard), standard, np.ones(len(rows))])
