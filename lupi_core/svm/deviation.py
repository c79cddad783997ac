"""dSVM+: SVM+ on the deviations from a teacher that sees the privileged data."""

import numpy as np
from numpy.typing import ArrayLike

from lupi_core.arrays import Floats
from lupi_core.checks.fitted import fitted_floats
from lupi_core.checks.parameters import constructor, require_at_least
from lupi_core.svm.base import Pair
from lupi_core.svm.dual import Dual, KernelSpace
from lupi_core.svm.kernels import Kernel, resolve_gamma
from lupi_core.svm.plus import CorrectedSVM


@constructor(kw_only=True)
class DSVMPlus(CorrectedSVM):
    """SVM+ on one privileged feature: the deviation 1 - y f*(x*) from a teacher SVM f*.

    The teacher is trained on the privileged data, with the kernel that the parameters ending in
    `_star` describe. A pair of classes has none, and gets ordinary slacks, unless both have
    privileged data. The other parameters and fitted attributes are those of `SVMPlus`.

    Parameters
    ----------
    C_star : float, default=1.0
        The teacher's price of slack.
    gamma_deviation : float or {"scale", "auto"}, default="scale"
        The coefficient of the correcting function's kernel, on the deviations.
    kernel_deviation : {"rbf", "linear", "poly"}, default="rbf"
        That kernel. A polynomial shares `degree_star` and `coef0_star`.

    Attributes
    ----------
    teacher_coef_, deviations_ : ndarray of shape (n_class_pairs, n_taught)
        The teacher's coefficient and deviation for each row with privileged data.
    teacher_intercept_ : ndarray of shape (n_class_pairs,)
        The teacher's offsets.

    References
    ----------
    Vapnik & Vashist (2009), "A new learning paradigm: learning using privileged information",
    Neural Networks 22, 544.

    Examples
    --------
    Irises from their sepals, with the petals as privileged columns:

    >>> from sklearn.datasets import load_iris
    >>> from lupi_core import DSVMPlus
    >>> X, y = load_iris(return_X_y=True)
    >>> model = DSVMPlus().fit(X[:, :2], y, privileged=X[:, 2:])
    >>> model.predict([[5.0, 3.6]]).tolist()
    [0]
    """

    C_star: float = 1.0
    gamma_deviation: float | str = "scale"
    kernel_deviation: str = "rbf"

    def _fit(self, points: Floats, pairs: list[Pair], privileged: ArrayLike | None) -> None:
        values, known = self._prepare_privileged(privileged, len(points))
        coefficients, deviations = (np.zeros((len(pairs), len(points))) for _ in range(2))
        self.teacher_intercept_ = np.full(len(pairs), np.nan)
        self.gamma_deviation_ = np.ones(len(pairs))
        duals = []
        for index, pair in enumerate(pairs):
            taught = known[pair.rows]
            rows, signs = pair.rows[taught], pair.y[taught]
            if len(np.unique(signs)) < 2:
                duals.append(Dual(pair.space, pair.y, pair.cost))
                continue
            cost = pair.cost[taught] * self.C_star / self.C
            weights, intercept, deviation = self._fit_teacher(values[rows], signs, cost)
            coefficients[index, rows], self.teacher_intercept_[index] = weights, intercept
            deviations[index, rows] = deviation[:, 0]
            self.gamma_deviation_[index] = resolve_gamma(self.gamma_deviation, deviation)
            duals.append(self._dual(pair, taught, deviation, self._kernel_deviation(index)))
        self.teacher_coef_, self.deviations_ = coefficients[:, known], deviations[:, known]
        self._fit_corrected(points, known, pairs, duals)

    def correcting_function(self, privileged: ArrayLike, y: ArrayLike) -> Floats:
        """Return the slack that the model expects of labelled rows, from their privileged data.

        Parameters
        ----------
        privileged : array-like of shape (n_rows, n_privileged)
            The rows' privileged columns.
        y : array-like of shape (n_rows,)
            Their classes.

        Returns
        -------
        ndarray of shape (n_rows, n_class_pairs), or (n_rows,) for two classes
            NaN for a row without privileged data, or of neither class in the pair.
        """
        values, known = self._check_new_privileged(privileged)
        labels = np.asarray(y)
        if labels.shape != known.shape or not np.isin(labels, self.classes_).all():
            raise ValueError(f"y must give each of {len(values)} rows a class in {self.classes_}")
        teachers = self.teacher_intercept_ + self._kernel_star().expand(
            np.nan_to_num(values), self.privileged_vectors_, self.teacher_coef_.T
        )
        slacks = np.full(teachers.shape, np.nan)
        for index, (first, second) in enumerate(self.classes_[self._class_pairs()]):
            rows = known & ((labels == first) | (labels == second))
            deviation = 1 - np.where(labels[rows] == second, 1, -1) * teachers[rows, index]
            slacks[rows, index] = self._kernel_deviation(index).expand(
                deviation[:, None], self.deviations_[index, :, None], self.correcting_coef_[index]
            )
        slacks += self.correcting_intercept_
        return slacks[:, 0] if len(self.classes_) == 2 else slacks

    def check_fitted_arrays(self) -> None:
        """Raise ValueError unless the fitted attributes are valid and agree with each other."""
        super().check_fitted_arrays()
        n_pairs, n_taught = self.correcting_coef_.shape
        fitted_floats(self, "teacher_coef_", n_pairs, n_taught)
        fitted_floats(self, "deviations_", n_pairs, n_taught)
        fitted_floats(self, "teacher_intercept_", n_pairs, allow_nan=True)
        require_at_least(
            "gamma_deviation_", fitted_floats(self, "gamma_deviation_", n_pairs).min(), 0
        )

    def _fit_teacher(self, values: Floats, y: Floats, cost: Floats) -> tuple[Floats, float, Floats]:
        """Return the teacher's coefficients and offset, and its deviations as a column."""
        kernel = self._kernel_star()
        dual = Dual(KernelSpace(values, kernel), y, cost)
        solution = self._solve(dual)
        weights = y * dual.alpha(solution.values)
        support = np.flatnonzero(weights)
        margins = kernel.expand(values, values[support], weights[support]) + solution.intercept
        return weights, solution.intercept, (1 - y * margins)[:, None]

    def _kernel_deviation(self, pair: int) -> Kernel:
        gamma = float(self.gamma_deviation_[pair])
        return Kernel(self.kernel_deviation, gamma, self.degree_star, self.coef0_star)
