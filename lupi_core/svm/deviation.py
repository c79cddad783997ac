"""dSVM+: SVM+ on the deviations from a teacher that sees the privileged data."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from lupi_core.arrays import Floats
from lupi_core.checks.fitted import fitted_floats
from lupi_core.checks.parameters import require_at_least
from lupi_core.svm.base import ClassWeight
from lupi_core.svm.dual import Dual, Space
from lupi_core.svm.kernels import Kernel, resolve_gamma
from lupi_core.svm.plus import CorrectedSVM


class DSVMPlus(CorrectedSVM):
    """SVM+ on one privileged feature: the deviation 1 - y f*(x*) from a teacher SVM f*.

    The teacher is trained on the privileged data. A pair of classes has none, and gets ordinary
    slacks, unless both have privileged data.

    Parameters
    ----------
    C : float, default=1.0
        The price of slack.
    rho : float, default=1.0
        The stiffness of the correcting function. Near zero, with a narrow kernel, gives the
        ordinary SVM.
    gamma : float or {"scale", "auto"}, default="scale"
        The coefficient of the kernel on X, as in scikit-learn's `SVC`.
    gamma_star : float or {"scale", "auto"}, default="scale"
        The coefficient of the teacher's kernel on the privileged data. Larger is narrower.
    C_star : float, default=1.0
        The teacher's price of slack.
    gamma_deviation : float or {"scale", "auto"}, default="scale"
        The coefficient of the correcting function's kernel, on the deviations.
    kernel_deviation : {"rbf", "linear", "poly"}, default="rbf"
        That kernel. A polynomial shares `degree_star` and `coef0_star`.
    solver : {"auto", "asmo", "casmo"}, default="auto"
        "asmo" takes cheap steps, and "casmo" dearer ones that are conjugate to earlier steps.
        "auto" turns from the first to the second if progress is slow.
    tol : float, default=1e-3
        The largest violation of optimality to accept, in units of the margin.
    kernel : {"rbf", "linear", "poly"}, default="rbf"
        The kernel on X.
    kernel_star : {"rbf", "linear", "poly"}, default="rbf"
        The teacher's kernel on the privileged data.
    degree_star : int, default=3
        Its degree, if it is a polynomial.
    coef0_star : float, default=0.0
        Its constant, if it is a polynomial; not negative.
    degree : int, default=3
        The degree of a polynomial kernel on X.
    coef0 : float, default=0.0
        The constant of a polynomial kernel on X; not negative.
    class_weight : dict or "balanced", default=None
        Multiplies `C` for each class.
    n_conjugate : int, default=None
        The most earlier steps that a step is conjugate to. None is as many as fit in the cache.
    cache_size : float, default=500
        MiB for the solver's matrices.
    max_iter : int, default=None
        The steps for each pair of classes, after which `fit` warns and stops. None allows the
        work of ten million plain steps.
    warm_start : bool, default=False
        Start from the last fit's solution, if it was on the same rows and labels.

    Attributes
    ----------
    teacher_coef_, deviations_ : ndarray of shape (n_class_pairs, n_taught)
        The teacher's coefficient and deviation for each row with privileged data.
    teacher_intercept_ : ndarray of shape (n_class_pairs,)
        The teacher's offsets. The other attributes are those of `SVMPlus`.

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

    def __init__(
        self,
        C: float = 1.0,
        rho: float = 1.0,
        gamma: float | str = "scale",
        gamma_star: float | str = "scale",
        *,
        C_star: float = 1.0,
        gamma_deviation: float | str = "scale",
        kernel_deviation: str = "rbf",
        solver: str = "auto",
        tol: float = 1e-3,
        kernel: str = "rbf",
        kernel_star: str = "rbf",
        degree_star: int = 3,
        coef0_star: float = 0.0,
        degree: int = 3,
        coef0: float = 0.0,
        class_weight: ClassWeight = None,
        n_conjugate: int | None = None,
        cache_size: float = 500,
        max_iter: int | None = None,
        warm_start: bool = False,
    ) -> None:
        self.C = C
        self.rho = rho
        self.gamma = gamma
        self.gamma_star = gamma_star
        self.C_star = C_star
        self.gamma_deviation = gamma_deviation
        self.kernel_deviation = kernel_deviation
        self.solver = solver
        self.tol = tol
        self.kernel = kernel
        self.kernel_star = kernel_star
        self.degree_star = degree_star
        self.coef0_star = coef0_star
        self.degree = degree
        self.coef0 = coef0
        self.class_weight = class_weight
        self.n_conjugate = n_conjugate
        self.cache_size = cache_size
        self.max_iter = max_iter
        self.warm_start = warm_start

    def fit(self, X: ArrayLike, y: ArrayLike, privileged: ArrayLike | None = None) -> Self:
        """Fit one machine for each pair of classes.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The training rows.
        y : array-like of shape (n_rows,)
            Their classes.
        privileged : array-like of shape (n_rows, n_privileged), default=None
            Columns for training only. A row with a NaN or a masked value gets an ordinary slack.

        Returns
        -------
        self
            The fitted classifier.
        """
        points, pairs = self._prepare(X, y)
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
        return self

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
        dual = Dual(Space(values, kernel), y, cost)
        solution = self._solve(dual)
        weights = y * dual.alpha(solution.values)
        support = np.flatnonzero(weights)
        margins = kernel.expand(values, values[support], weights[support]) + solution.intercept
        return weights, solution.intercept, (1 - y * margins)[:, None]

    def _kernel_deviation(self, pair: int) -> Kernel:
        gamma = float(self.gamma_deviation_[pair])
        return Kernel(self.kernel_deviation, gamma, self.degree_star, self.coef0_star)
