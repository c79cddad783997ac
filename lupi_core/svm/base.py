"""What the SVMs share: checks, one problem for each pair of classes, and prediction."""

import math
import warnings
from collections.abc import Sequence
from itertools import combinations, zip_longest
from numbers import Integral
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from attrs import field
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.class_weight import compute_class_weight

from lupi_core.arrays import Floats, Ints, Labels
from lupi_core.checks.fitted import fitted_classes, fitted_floats, fitted_width, require
from lupi_core.checks.parameters import (
    constructor,
    require_at_least,
    require_choice,
    require_positive,
)
from lupi_core.checks.validation import new_rows, training_examples
from lupi_core.glossary import documented
from lupi_core.routing import RequestsPrivileged
from lupi_core.svm.dual import Dual, KernelSpace
from lupi_core.svm.kernels import KERNELS, Kernel, resolve_gamma
from lupi_core.svm.solver import DualSolution, Search, solve

ClassWeight = dict[Any, float] | str | None
# In a model file. A prediction takes time in proportion to it.
MAX_DEGREE = 100


class Pair(NamedTuple):
    """The training rows of two classes. `y` is +1 for the later class."""

    rows: Ints
    space: KernelSpace
    y: Floats
    cost: Floats


@constructor(kw_only=True)
class PairwiseSVM(RequestsPrivileged, ClassifierMixin, BaseEstimator):
    """A classifier made of one dual problem for each pair of classes."""

    _solvers: ClassVar[dict[str, str]] = {"auto": "auto", "smo": "plain", "csmo": "conjugate"}
    _advice: ClassVar[str] = "standardise X, lower C"

    C: float = field(default=1.0, kw_only=False)
    gamma: float | str = field(default="scale", kw_only=False)
    solver: str = "auto"
    tol: float = 1e-3
    kernel: str = "rbf"
    degree: int = 3
    coef0: float = 0.0
    class_weight: ClassWeight = None
    n_conjugate: int | None = None
    cache_size: float = 500
    max_iter: int | None = None

    @documented
    def fit(self, X: ArrayLike, y: ArrayLike, privileged: ArrayLike | None = None) -> Self:
        """Fit one SVM for each pair of classes. A row with no privileged data has a plain slack."""
        self._fit(*self._prepare(X, y), privileged)
        return self

    def _fit(self, points: Floats, pairs: list[Pair], privileged: ArrayLike | None) -> None:
        raise NotImplementedError

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return f(x) for two classes, positive for `classes_[1]`; else one column a class.

        As in scikit-learn's SVC, a column counts the class's wins, plus less than a third of a
        win that grows with its margins.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The rows to score.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
        """
        return one_against_rest(self.pairwise_decision_function(X), len(self.classes_))

    def pairwise_decision_function(self, X: ArrayLike) -> Floats:
        """Return f(x) for class pairs (0, 1), (0, 2), ..., positive for the later class."""
        points = new_rows(self, X)
        kernel = self._kernel(self.kernel, self.gamma_)
        margins = kernel.expand(points, self.support_vectors_, self.dual_coef_.T)
        margins += self.intercept_
        return margins

    def predict(self, X: ArrayLike) -> Labels:
        """Return the class with the most wins; margins break ties."""
        scores = self.decision_function(X)
        winners = (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
        return np.asarray(self.classes_[winners])

    def check_fitted_arrays(self) -> None:
        """Raise ValueError unless the fitted attributes are valid and agree with each other."""
        self._check_parameters()
        degrees = (self.degree, getattr(self, "degree_star", 1))
        require(self, max(degrees) <= MAX_DEGREE, f"a degree is above the limit of {MAX_DEGREE}")
        require_at_least("gamma_", self.gamma_, 0)
        n_pairs = math.comb(len(fitted_classes(self)), 2)
        n_vectors = len(fitted_floats(self, "support_vectors_", None, fitted_width(self)))
        fitted_floats(self, "dual_coef_", n_pairs, n_vectors)
        fitted_floats(self, "intercept_", n_pairs)

    def _prepare(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, list[Pair]]:
        """Check the parameters and the data, and split the rows by pair of classes."""
        self._check_parameters()
        points, y = training_examples(self, X, y)
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise ValueError(f"y has one class, {classes[0]}; at least two are needed")
        weights = compute_class_weight(self.class_weight, classes=classes, y=y)
        if not np.all(np.isfinite(weights) & (weights > 0)):
            raise ValueError(f"class_weight must be positive, got {self.class_weight!r}")
        self.classes_: Labels = classes
        self.gamma_ = resolve_gamma(self.gamma, points)
        kernel = self._kernel(self.kernel, self.gamma_)
        pairs = []
        for first, second in self._class_pairs():
            rows = np.flatnonzero((labels == first) | (labels == second))
            signs = np.where(labels[rows] == second, 1.0, -1.0)
            cost = self.C * weights[labels[rows]]
            pairs.append(Pair(rows, KernelSpace(points[rows], kernel), signs, cost))
        return points, pairs

    def _fit_pairs(
        self,
        points: Floats,
        pairs: list[Pair],
        duals: list[Dual],
        starts: Sequence[Floats | None] = (),
    ) -> list[DualSolution]:
        """Solve each pair's problem and keep the decision functions."""
        solutions = [self._solve(dual, start) for dual, start in zip_longest(duals, starts)]
        coefficients = np.zeros((len(pairs), len(points)))
        for kept, pair, dual, solution in zip(coefficients, pairs, duals, solutions, strict=True):
            kept[pair.rows] = pair.y * dual.alpha(solution.values)
        self.support_ = np.flatnonzero(coefficients.any(axis=0))
        self.support_vectors_ = points[self.support_]
        self.dual_coef_ = coefficients[:, self.support_]
        self.intercept_ = np.array([solution.intercept for solution in solutions])
        self.objective_ = np.array([-solution.objective for solution in solutions])
        self.n_iter_ = np.array([solution.steps for solution in solutions])
        return solutions

    def _solve(self, dual: Dual, start: Floats | None = None) -> DualSolution:
        method = self._solvers[self.solver]
        search = Search(method, self.n_conjugate, self.tol, self.max_iter, self.cache_size * 2**20)
        try:
            with np.errstate(over="raise", invalid="raise"):
                solution = solve(dual, search, start)
        except FloatingPointError:
            raise ValueError(f"kernel values overflow: {self._advice}") from None
        if solution.violation > self.tol:
            warnings.warn(
                f"{type(self).__name__} stopped after {solution.steps} steps, "
                f"{solution.violation:.2g} from optimal with tol={self.tol:g}: "
                f"{self._advice}, or raise tol or max_iter",
                ConvergenceWarning,
                stacklevel=2,
            )
        return solution

    def _class_pairs(self) -> list[tuple[int, int]]:
        return list(combinations(range(len(self.classes_)), 2))

    def _kernel(self, name: str, gamma: float) -> Kernel:
        return Kernel(name, gamma, self.degree, self.coef0)

    def _check_parameters(self) -> None:
        for name, value in self.get_params().items():
            match name.removesuffix("_star").removesuffix("_deviation"):
                case "solver":
                    require_choice(name, value, self._solvers)
                case "kernel":
                    require_choice(name, value, KERNELS)
                case "gamma" if isinstance(value, str):
                    require_choice(name, value, ("scale", "auto"))
                case "C" | "rho" | "gamma" | "tol" | "cache_size":
                    require_positive(name, value)
                case "degree":
                    require_at_least(name, value, 1, Integral)
                case "max_iter" | "n_conjugate" if value is not None:
                    require_at_least(name, value, 1, Integral)
                case "coef0":  # a negative one makes the kernel indefinite, and the dual unbounded
                    require_at_least(name, value, 0)
                case "class_weight" if not isinstance(value, dict | None):
                    if not isinstance(value, str) or value != "balanced":
                        raise ValueError(f"{name} must be 'balanced' or a dict, not {value!r}")
                case "warm_start" if not isinstance(value, bool | np.bool_):
                    raise ValueError(f"{name} must be True or False, not {value!r}")


def one_against_rest(margins: Floats, n_classes: int) -> Floats:
    """Turn the margins of class pairs, positive for the later class, into class scores."""
    if n_classes == 2:
        return margins[:, 0]
    first, second = np.eye(n_classes)[np.transpose(list(combinations(range(n_classes), 2)))]
    wins = (margins > 0) @ second + (margins <= 0) @ first
    totals = margins @ (second - first)
    scores: Floats = wins + totals / (3 * (np.abs(totals) + 1))
    return scores
