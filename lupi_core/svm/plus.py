"""SVM+: a machine whose slacks are a function of privileged data."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from lupi_core.arrays import Bools, Floats, check_privileged
from lupi_core.checks.fitted import fitted_floats
from lupi_core.checks.parameters import require_at_least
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

    Minimises `|w|^2 / 2 + rho |w*|^2 / 2 + C sum(phi)`, with `y f(x) >= 1 - phi(x*)` and phi >= 0.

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
        The coefficient of the kernel on the privileged data. Larger is narrower.
    solver : {"auto", "asmo", "casmo"}, default="auto"
        "asmo" takes cheap steps, and "casmo" dearer ones that are conjugate to earlier steps.
        "auto" turns from the first to the second if progress is slow.
    tol : float, default=1e-3
        The largest violation of optimality to accept, in units of the margin.
    kernel : {"rbf", "linear", "poly"}, default="rbf"
        The kernel on X.
    kernel_star : {"rbf", "linear", "poly"}, default="rbf"
        The kernel on the privileged data.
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
    classes_ : ndarray of shape (n_classes,)
        The sorted classes. Their pairs come in the order (0, 1), (0, 2), ..., (1, 2), ...
    support_ : ndarray of shape (n_vectors,)
        The numbers of the training rows that are support vectors.
    support_vectors_ : ndarray of shape (n_vectors, n_features)
        Those rows.
    dual_coef_ : ndarray of shape (n_class_pairs, n_vectors)
        Their coefficients y alpha, where y is +1 for the pair's later class.
    intercept_ : ndarray of shape (n_class_pairs,)
        The offsets b.
    objective_, n_iter_ : ndarray of shape (n_class_pairs,)
        The optimal values, and the steps that they took.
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
        duals = []
        for pair in pairs:
            taught = known[pair.rows]
            duals.append(self._dual(pair, taught, values[pair.rows[taught]], self._kernel_star()))
        self._fit_corrected(points, known, pairs, duals)
        return self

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
