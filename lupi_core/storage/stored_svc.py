"""scikit-learn's SVC as plain arrays, since it can only be restored through its private state."""

import math
from dataclasses import dataclass
from itertools import combinations
from numbers import Integral
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.utils import check_array, gen_batches

from lupi_core.arrays import Floats, Labels
from lupi_core.checks.fitted import fitted_classes, fitted_floats, require
from lupi_core.checks.parameters import require_at_least, require_choice
from lupi_core.svm.base import one_against_rest

_KERNEL_VALUES = 1 << 20
_KERNELS = ("linear", "poly", "rbf", "sigmoid")


@dataclass(repr=False, eq=False)
class StoredSVC(ClassifierMixin, BaseEstimator):
    """Predicts as the SVC that it was made from."""

    classes_: Labels
    vectors: Floats  # (n_vectors, n_features)
    weights: Floats  # (n_vectors, n_class_pairs); a positive sum votes for the pair's first
    intercepts: Floats
    kernel: dict[str, Any]
    break_ties: bool

    @classmethod
    def of(cls, svc: Any) -> "StoredSVC":
        if svc.kernel not in _KERNELS:
            raise ValueError(f"an SVC with the kernel {svc.kernel!r} cannot be saved")
        owners = np.repeat(np.arange(len(svc.classes_)), svc.n_support_)
        weights = np.column_stack(
            [
                svc.dual_coef_[second - 1] * (owners == first)
                + svc.dual_coef_[first] * (owners == second)
                for first, second in combinations(range(len(svc.classes_)), 2)
            ]
        )
        sign = -1 if len(svc.classes_) == 2 else 1
        # The value that gamma="scale" resolved to is a private attribute.
        gamma = svc._gamma if isinstance(svc.gamma, str) else svc.gamma
        kernel = {"metric": svc.kernel, "gamma": gamma, "degree": svc.degree, "coef0": svc.coef0}
        vectors, intercepts = svc.support_vectors_, sign * svc.intercept_
        return cls(svc.classes_, vectors, sign * weights, intercepts, kernel, svc.break_ties)

    @property
    def n_features_in_(self) -> int:
        return int(self.vectors.shape[1])

    def check_fitted_arrays(self) -> None:
        """Raise ValueError unless the fitted attributes are valid and agree with each other."""
        n_pairs = math.comb(len(fitted_classes(self)), 2)
        require(self, fitted_floats(self, "vectors", None, None).size, "it has no support vectors")
        fitted_floats(self, "weights", len(self.vectors), n_pairs)
        fitted_floats(self, "intercepts", n_pairs)
        require_choice("kernel", self.kernel["metric"], _KERNELS)
        require_at_least("gamma", self.kernel["gamma"], 0)
        require_at_least("degree", self.kernel["degree"], 0, Integral)
        require(self, math.isfinite(self.kernel["coef0"]), "coef0 is not finite")
        require(self, self.break_ties in (False, True), "break_ties must be true or false")

    def fit(self, X: ArrayLike, y: ArrayLike) -> NoReturn:
        raise TypeError("an SVC from a model file can only predict; fit a new SVC")

    def _pair_values(self, X: ArrayLike) -> Floats:
        rows = check_array(X, dtype=np.float64)
        options = {name: self.kernel[name] for name in ("metric", "gamma", "degree", "coef0")}
        parts = [
            pairwise_kernels(rows[block], self.vectors, filter_params=True, **options)
            @ self.weights
            for block in gen_batches(len(rows), max(1, _KERNEL_VALUES // len(self.vectors)))
        ]
        values: Floats = np.vstack(parts) + self.intercepts
        return values

    def decision_function(self, X: ArrayLike) -> Floats:
        """One value for two classes; otherwise votes, with confidence breaking their ties."""
        return one_against_rest(-self._pair_values(X), len(self.classes_))

    def predict(self, X: ArrayLike) -> Labels:
        scores = self.decision_function(X)
        if scores.ndim == 1:
            scores = np.column_stack([scores <= 0, scores > 0]).astype(np.float64)
        labels: Labels = self.classes_[(scores if self.break_ties else scores.round()).argmax(1)]
        return labels
