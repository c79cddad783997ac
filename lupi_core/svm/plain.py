"""Machines without a correcting function: the ordinary SVM, and one that is told its slacks."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from lupi_core.arrays import check_privileged
from lupi_core.svm.base import ClassWeight, PairwiseSVM
from lupi_core.svm.dual import Dual


class SMOClassifier(PairwiseSVM):
    """The ordinary SVM, by SMO (`solver="smo"`), conjugate SMO (`"csmo"`) or both (`"auto"`).

    Parameters and fitted attributes are those of `SVMPlus`, less `warm_start`, `alpha_` and
    all that belongs to the correcting function.
    """

    def __init__(
        self,
        C: float = 1.0,
        gamma: float | str = "scale",
        *,
        solver: str = "auto",
        tol: float = 1e-3,
        kernel: str = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        class_weight: ClassWeight = None,
        n_conjugate: int | None = None,
        cache_size: float = 500,
        max_iter: int | None = None,
    ) -> None:
        self.C = C
        self.gamma = gamma
        self.solver = solver
        self.tol = tol
        self.kernel = kernel
        self.degree = degree
        self.coef0 = coef0
        self.class_weight = class_weight
        self.n_conjugate = n_conjugate
        self.cache_size = cache_size
        self.max_iter = max_iter

    def fit(self, X: ArrayLike, y: ArrayLike, privileged: ArrayLike | None = None) -> Self:
        """Fit to X and y. `privileged` is unused, so that this can stand in for `SVMPlus`."""
        points, pairs = self._prepare(X, y)
        self._fit_pairs(points, pairs, [Dual(pair.space, pair.y, pair.cost) for pair in pairs])
        return self


class OracleSVM(SMOClassifier):
    """The widest margin with y f(x) >= 1 - slack, where the slacks are given.

    A row whose slack is NaN gets an ordinary one, at the price `C`. Parameters and fitted
    attributes are those of `SMOClassifier`.
    """

    _advice = "give larger slacks (no function may fit these), standardise X, lower C"

    def fit(self, X: ArrayLike, y: ArrayLike, privileged: ArrayLike | None = None) -> Self:
        """Fit with slacks `privileged`: one column, or one for each pair of classes."""
        points, pairs = self._prepare(X, y)
        slacks, _ = check_privileged(privileged, len(points))
        if privileged is None:
            slacks = np.full((len(points), 1), np.nan)
        if slacks.shape[1] not in (1, len(pairs)):
            raise ValueError(
                f"privileged has {slacks.shape[1]} columns; OracleSVM takes one column of slacks, "
                f"or one for each pair of classes ({len(pairs)} here)"
            )
        duals = []
        columns = np.broadcast_to(slacks.T, (len(pairs), len(points)))
        for pair, column in zip(pairs, columns, strict=True):
            slack = column[pair.rows]
            cost = np.where(np.isnan(slack), pair.cost, np.inf)
            duals.append(Dual(pair.space, pair.y, cost, margin=1 - np.nan_to_num(slack)))
        self._fit_pairs(points, pairs, duals)
        return self
