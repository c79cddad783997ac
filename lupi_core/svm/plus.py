"""SVM+ and dSVM+: machines whose slacks are a function of privileged data."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from lupi_core.arrays import Bools, Floats, check_privileged
from lupi_core.fitted import fitted_floats
from lupi_core.parameters import require_at_least
from lupi_core.svm.base import ClassWeight, Pair, PairwiseSVM
from lupi_core.svm.dual import Dual, Space
from lupi_core.svm.kernels import Kernel, resolve_gamma


class CorrectedSVM(PairwiseSVM):
    """Fits and evaluates a correcting function for each pair of classes."""

    _solvers: ClassVar = {"auto": "auto", "asmo": "plain", "casmo": "conjugate"}
    _advice = "standardise X and privileged, lower C, raise rho"
    alpha_: Floats
    beta_: Floats

    def check_fitted_arrays(self) -> None:
        """Raise ValueError unless the fitted attributes are valid and agree with each other."""
        super().check_fitted_arrays()
        require_at_least("gamma_star_", self.gamma_star_, 0)
        n_pairs = len(self.intercept_)
        n_taught = len(fitted_floats(self, "privileged_vectors_", None, None))
        fitted_floats(self, "correcting_coef_", n_pairs, n_taught)
        fitted_floats(self, "correcting_intercept_", n_pairs, allow_nan=True)
        fitted_floats(self, "beta_", *fitted_floats(self, "alpha_", n_pairs, None).shape)

    def _prepare_privileged(
        self, privileged: ArrayLike | None, n_rows: int
    ) -> tuple[Floats, Bools]:
        values, known = check_privileged(privileged, n_rows)
        self.privileged_vectors_ = values[known]
        self.gamma_star_ = resolve_gamma(self.gamma_star, self.privileged_vectors_)
        return values, known

    def _kernel_star(self) -> Kernel:
        return Kernel(self.kernel_star, self.gamma_star_, self.degree_star, self.coef0_star)

    def _dual(self, pair: Pair, known: Bools, points: Floats, kernel: Kernel) -> Dual:
        correcting = Space(points, kernel, 1 / self.rho)
        return Dual(pair.space, pair.y, pair.cost, correcting=correcting, known=known)

    def _fit_corrected(
        self, points: Floats, known: Bools, pairs: list[Pair], duals: list[Dual]
    ) -> None:
        starts = []
        if self.warm_start and np.shape(getattr(self, "alpha_", ())) == (len(pairs), len(points)):
            starts = [
                dual.feasible_multiple(alpha[pair.rows], beta[pair.rows])
                for pair, dual, alpha, beta in zip(
                    pairs, duals, self.alpha_, self.beta_, strict=True
                )
            ]
        solutions = self._fit_pairs(points, pairs, duals, starts)
        self.alpha_, self.beta_, tau = (np.zeros((len(pairs), len(points))) for _ in range(3))
        self.correcting_intercept_ = np.full(len(pairs), np.nan)
        for index, (pair, dual, solution) in enumerate(zip(pairs, duals, solutions, strict=True)):
            alpha, beta = dual.alpha(solution.values), dual.beta(solution.values)
            self.alpha_[index, pair.rows], self.beta_[index, pair.rows] = alpha, beta
            tau[index, pair.rows] = dual.known * (alpha + beta - pair.cost)
            if dual.known.any():
                self.correcting_intercept_[index] = solution.correcting_intercept
        self.correcting_coef_ = tau[:, known] / self.rho

    def _check_new_privileged(self, privileged: ArrayLike) -> tuple[Floats, Bools]:
        check_is_fitted(self)
        if not len(self.privileged_vectors_):
            raise ValueError("there is no correcting function: fit was given no privileged data")
        if not np.ndim(privileged):
            raise ValueError(f"privileged must have one row for each example, got {privileged!r}")
        values, known = check_privileged(privileged, np.shape(privileged)[0])
        if values.shape[1] != self.privileged_vectors_.shape[1]:
            raise ValueError(
                f"privileged has {values.shape[1]} columns, "
                f"but fit was given {self.privileged_vectors_.shape[1]}"
            )
        return values, known


class SVMPlus(CorrectedSVM):
    """An SVM whose slack on each training row is a smooth function of its privileged data.

    Minimises |w|^2 / 2 + rho |w*|^2 / 2 + C sum(phi), with y f(x) >= 1 - phi(x*) and phi >= 0.

    Parameters
    ----------
    C : the price of slack.
    rho : the stiffness of the correcting function phi. Near zero gives the ordinary SVM.
    kernel, gamma, degree, coef0 : the kernel on X: "rbf", "linear" or "poly", as in SVC.
    kernel_star, gamma_star, degree_star, coef0_star : the same, on the privileged data.
    solver : "asmo" takes cheap steps, "casmo" dear ones that are conjugate to earlier steps, and
        "auto" turns from the first to the second if progress is slow.
    n_conjugate : how many earlier steps at most; None for as many as fit in the cache.
    tol : the largest violation of optimality to accept, in units of the margin.
    class_weight : multiplies `C` for each class, as in SVC.
    cache_size : MiB for the solver's matrices.
    max_iter : steps for each pair of classes, after which `fit` warns and stops. None allows
        the work of ten million plain steps.
    warm_start : start from the last fit's solution, if it was on the same rows and labels.

    Attributes
    ----------
    With one row or entry for each pair of classes (0, 1), (0, 2), ..., (1, 2), ...:

    dual_coef_, intercept_ : y alpha for `support_vectors_` (rows `support_` of X), and b.
    correcting_coef_, correcting_intercept_ : (alpha + beta - C) / rho for
        `privileged_vectors_`, and d.
    alpha_, beta_ : the dual variables of every training row.
    objective_, n_iter_ : the optimal value, and the steps that it took.
    """

    def __init__(
        self,
        C: float = 1.0,
        rho: float = 1.0,
        gamma: float | str = "scale",
        gamma_star: float | str = "scale",
        *,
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
        """Fit; a row of `privileged` with a NaN gets an ordinary slack."""
        points, pairs = self._prepare(X, y)
        values, known = self._prepare_privileged(privileged, len(points))
        duals = []
        for pair in pairs:
            taught = known[pair.rows]
            duals.append(self._dual(pair, taught, values[pair.rows[taught]], self._kernel_star()))
        self._fit_corrected(points, known, pairs, duals)
        return self

    def correcting_function(self, privileged: ArrayLike) -> Floats:
        """Return the slack phi(x*): a vector for two classes, else a column for each pair.

        It is NaN for a row, or a pair of classes, without privileged data.
        """
        values, known = self._check_new_privileged(privileged)
        slacks = np.full((len(values), len(self.intercept_)), np.nan)
        slacks[known] = self.correcting_intercept_ + self._kernel_star().expand(
            values[known], self.privileged_vectors_, self.correcting_coef_.T
        )
        return slacks[:, 0] if len(self.classes_) == 2 else slacks


class DSVMPlus(CorrectedSVM):
    """SVM+ on one privileged feature: the deviation 1 - y f*(x*) from a teacher SVM f*.

    Parameters and attributes are those of `SVMPlus`, except that the kernel on the privileged
    data (`kernel_star`, `gamma_star`, ...) is the teacher's, and:

    C_star : the teacher's price of slack.
    kernel_deviation, gamma_deviation : the correcting function's kernel, on the deviations.

    A pair of classes has no teacher, and gets ordinary slacks, unless both have privileged data.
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
        """Fit; a row of `privileged` with a NaN gets an ordinary slack."""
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
        """Return the slack of labelled rows: a vector for two classes, else a column for each pair.

        It is NaN for a row without privileged data, or of neither class in the pair.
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
