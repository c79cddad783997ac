"""SVM+: an SVM whose slacks are a function of privileged data."""

from typing import ClassVar

import numpy as np
from attrs import field
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from lupi_core.arrays import Bools, Floats, check_privileged
from lupi_core.checks.fitted import fitted_floats
from lupi_core.checks.parameters import constructor, require_at_least
from lupi_core.svm.base import Pair, PairwiseSVM
from lupi_core.svm.dual import Dual, KernelSpace
from lupi_core.svm.kernels import Kernel, resolve_gamma


@constructor(kw_only=True)
class CorrectedSVM(PairwiseSVM):
    """Fits and evaluates a correcting function for each pair of classes."""

    _solvers: ClassVar = {"auto": "auto", "asmo": "plain", "casmo": "conjugate"}
    _advice = "standardise X and privileged, lower C, raise rho"

    rho: float = field(default=1.0, kw_only=False)
    gamma: float | str = field(default="scale", kw_only=False)  # again, so that it follows rho
    gamma_star: float | str = field(default="scale", kw_only=False)
    kernel_star: str = "rbf"
    degree_star: int = 3
    coef0_star: float = 0.0
    warm_start: bool = False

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
        correcting = KernelSpace(points, kernel, 1 / self.rho)
        return Dual(pair.space, pair.y, pair.cost, correcting=correcting, known=known)

    def _fit_corrected(
        self, points: Floats, known: Bools, pairs: list[Pair], duals: list[Dual]
    ) -> None:
        self.alpha_: Floats
        self.beta_: Floats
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

    Minimises `|w|^2 / 2 + rho |w*|^2 / 2 + C sum(phi)`, with `y f(x) >= 1 - phi(x*)` and phi >= 0.
    The other parameters and fitted attributes are those of `SMOClassifier`.

    Parameters
    ----------
    rho : float, default=1.0
        The stiffness of the correcting function. Near zero, with a narrow kernel, gives the
        ordinary SVM.
    gamma_star : float or {"scale", "auto"}, default="scale"
        The coefficient of the kernel on the privileged data. Larger is narrower.
    solver : {"auto", "asmo", "casmo"}, default="auto"
        "asmo" takes cheap steps, and "casmo" dearer ones that are conjugate to earlier steps.
        "auto" turns from the first to the second if progress is slow.
    kernel_star : {"rbf", "linear", "poly"}, default="rbf"
        The kernel on the privileged data.
    degree_star : int, default=3
        Its degree, if it is a polynomial.
    coef0_star : float, default=0.0
        Its constant, if it is a polynomial; not negative.
    warm_start : bool, default=False
        Start from the last fit's solution, if it was on the same rows and labels.

    Attributes
    ----------
    privileged_vectors_ : ndarray of shape (n_taught, n_privileged)
        The privileged training rows that have no NaN.
    correcting_coef_ : ndarray of shape (n_class_pairs, n_taught)
        Their coefficients in the correcting function, (alpha + beta - C) / rho.
    correcting_intercept_ : ndarray of shape (n_class_pairs,)
        The correcting function's offsets.
    alpha_, beta_ : ndarray of shape (n_class_pairs, n_rows)
        The dual variables of every training row.

    References
    ----------
    Vapnik & Vashist (2009), "A new learning paradigm: learning using privileged information",
    Neural Networks 22, 544.

    Examples
    --------
    Irises from their sepals, with the petals as privileged columns:

    >>> from sklearn.datasets import load_iris
    >>> from lupi_core import SVMPlus
    >>> X, y = load_iris(return_X_y=True)
    >>> model = SVMPlus().fit(X[:, :2], y, privileged=X[:, 2:])
    >>> model.predict([[5.0, 3.6]]).tolist()
    [0]
    """

    def _fit(self, points: Floats, pairs: list[Pair], privileged: ArrayLike | None) -> None:
        values, known = self._prepare_privileged(privileged, len(points))
        duals = []
        for pair in pairs:
            taught = known[pair.rows]
            duals.append(self._dual(pair, taught, values[pair.rows[taught]], self._kernel_star()))
        self._fit_corrected(points, known, pairs, duals)

    def correcting_function(self, privileged: ArrayLike) -> Floats:
        """Return the slack phi(x*) that the model expects of rows, from their privileged data.

        Parameters
        ----------
        privileged : array-like of shape (n_rows, n_privileged)
            The rows' privileged columns.

        Returns
        -------
        ndarray of shape (n_rows, n_class_pairs), or (n_rows,) for two classes
            NaN for a row, or a pair of classes, without privileged data.
        """
        values, known = self._check_new_privileged(privileged)
        slacks = np.full((len(values), len(self.intercept_)), np.nan)
        slacks[known] = self.correcting_intercept_ + self._kernel_star().expand(
            values[known], self.privileged_vectors_, self.correcting_coef_.T
        )
        return slacks[:, 0] if len(self.classes_) == 2 else slacks
