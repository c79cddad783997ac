"""The information-theoretic approach of Fouad et al. (2013), section III-B."""

from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags, check_random_state

from lupi_core.arrays import Floats, Seed, check_privileged
from lupi_core.checks.parameters import constructor, require_choice, require_share
from lupi_core.checks.validation import training_examples
from lupi_core.glossary import documented
from lupi_core.metrics.base import LinearMetric, whiten_privileged
from lupi_core.metrics.bregman import (
    MAX_SWEEPS,
    NOT_CONVERGED,
    TOL,
    check_solver_options,
    solve_by_projections,
)
from lupi_core.metrics.constraints import sample_constraints
from lupi_core.metrics.newton import solve_by_newton
from lupi_core.metrics.precision import Whitener, warn
from lupi_core.pairs import pairwise_percentiles, sampled_percentiles
from lupi_core.pairs.moments import Moments

RULES = ("prose", "printed", "labels")
SOLVERS = {"newton": solve_by_newton, "projections": solve_by_projections}
EXACT_UP_TO = 20_000
# max_pairs="all" may fill this many numbers (512 MiB) with pairs; solving takes a few times more.
MAX_VALUES = 2**26
# Relative tolerance, so that a pair at a threshold is admitted however its distance was rounded.
TIE = 1e-9


@constructor()
class PrivilegedITML(LinearMetric):
    """Information-theoretic metric learning, on pairs that the privileged data choose.

    The metric draws together rows that are alike in class and privileged data, and pushes apart
    those that differ in both, while staying near its prior, the precision matrix of X.

    Parameters
    ----------
    percentiles : tuple of 4 floats, default=(3, 90, 5, 90)
        The paper's (a*, b*, a, b). The first two give l* and u* among squared Mahalanobis
        distances of the privileged rows, which choose the pairs. The last two give l and u in X,
        the bounds that pairs should meet. They are exact up to 20,000 rows, and come from a
        million sampled pairs beyond.
    slack : float, default=0.1
        The paper's nu. Larger enforces the bounds more strictly.
    max_pairs : int or "all", default=10000
        Up to half are drawn from the similar pairs, and half from the dissimilar.
    rule : {"prose", "printed", "labels"}, default="prose"
        Similar pairs share a class and dissimilar ones do not. Of their privileged distance d*,
        "prose" also asks d* <= l* and d* >= u* respectively, "printed" asks d* <= u* and d* >= l*,
        and "labels" asks nothing.
    thresholds : tuple of 4 floats, default=None
        The squared distances (l*, u*, l, u), used in place of `percentiles`. They are distances
        under the priors, so they depend on `shrinkage`.
    max_sweeps : int, default=1000
        The most iterations, each a sweep over the pairs.
    tol : float, default=1e-3
        The relative change in a sweep that ends them.
    random_state : int, RandomState or None, default=0
        Seeds the choice of pairs.
    solver : {"newton", "projections"}, default="newton"
        Both minimise the same objective. "projections" is the paper's method, as in `itml`; it
        needs hundreds of times as many sweeps.
    shrinkage : float, default=0.0
        From 0 to 1, how far the prior is shrunk toward the Euclidean metric; see `Whitening`.
        The privileged correlations are shrunk likewise. Use it when there are few rows for each
        feature.

    Attributes
    ----------
    metric_ : ndarray of shape (n_features, n_features)
        The metric C, in the units of X.
    components_ : ndarray of shape (n_features, n_features)
        The map U that `transform` applies, with C = U'U.
    thresholds_ : ndarray of shape (4,)
        (l*, u*, l, u), with NaN where one was not needed.
    n_similar_, n_dissimilar_ : int
        The numbers of pairs used.
    n_iter_ : int
        The sweeps over them.
    converged_ : bool
        Whether `tol` was reached within `max_sweeps`.

    References
    ----------
    Fouad, Tiňo, Raychaudhury & Schneider (2013), "Incorporating privileged information through
    metric learning", IEEE Transactions on Neural Networks and Learning Systems 24, 1086.

    Examples
    --------
    A metric on the sepals of irises, with the petals as privileged columns:

    >>> from sklearn.datasets import load_iris
    >>> from lupi_core import PrivilegedITML
    >>> X, y = load_iris(return_X_y=True)
    >>> metric = PrivilegedITML().fit(X[:, :2], y, privileged=X[:, 2:])
    >>> metric.transform(X[:, :2]).shape
    (150, 2)
    """

    percentiles: tuple[float, float, float, float] = (3, 90, 5, 90)
    slack: float = 0.1
    max_pairs: int | Literal["all"] = 10_000
    rule: Literal["prose", "printed", "labels"] = "prose"
    thresholds: tuple[float, float, float, float] | None = None
    max_sweeps: int = MAX_SWEEPS
    tol: float = TOL
    random_state: Seed = 0
    solver: Literal["newton", "projections"] = "newton"
    shrinkage: float = 0.0

    @documented
    def fit(self, X: ArrayLike, y: ArrayLike | None = None, privileged: Any = None) -> Self:
        """Choose the pairs, and learn the metric."""
        self._check_options()
        features, labels = training_examples(self, X, y, least=2)
        classes = np.unique(labels, return_inverse=True)[1]
        rng = check_random_state(self.random_state)
        whitener = Whitener.of(Moments.of(features), "X", self.shrinkage)
        points = whitener.apply(features)
        self.thresholds_ = np.full(4, np.nan)
        self.n_similar_, self.n_dissimilar_, self.n_iter_, self.converged_ = 0, 0, 0, True

        if self.rule == "labels":
            present, teacher = np.ones(len(points), dtype=bool), np.empty((len(points), 0))
            near = far = 0.0
        else:
            teacher, present = check_privileged(privileged, len(points))
            teacher = teacher[present]
            teacher_whitener = whiten_privileged(Moments.of(teacher), self.shrinkage)
            if teacher_whitener is None:
                return self._set_metric(whitener)
            teacher = teacher_whitener.apply(teacher)
            self.thresholds_[:2] = self._find_thresholds(teacher, slice(0, 2))
            near, far = self.thresholds_[[0, 1] if self.rule == "prose" else [1, 0]]
        self.thresholds_[2:] = self._find_thresholds(points, slice(2, 4))

        pairs, similar = sample_constraints(
            teacher,
            classes[present],
            near * (1 + TIE),
            far * (1 - TIE),
            None if self.max_pairs == "all" else self.max_pairs,
            MAX_VALUES // (whitener.rank + 4),
            rng,
        )
        points = points[present]
        differences = points[pairs[:, 0]] - points[pairs[:, 1]]
        lower, upper = _positive_bounds(self.thresholds_[2:], differences)
        self.n_similar_, self.n_dissimilar_ = int(similar.sum()), int((~similar).sum())
        metric, self.n_iter_, self.converged_ = SOLVERS[self.solver](
            differences, similar, lower, upper, self.slack, self.max_sweeps, self.tol
        )
        if self.tol > 0 and not self.converged_:
            warn(NOT_CONVERGED)
        return self._set_metric(whitener, metric)

    def _find_thresholds(self, whitened: Floats, which: slice) -> Floats:
        if self.thresholds is not None:
            return np.array(self.thresholds[which], dtype=np.float64)
        if len(whitened) <= EXACT_UP_TO:
            return pairwise_percentiles(whitened, self.percentiles[which])
        return sampled_percentiles(whitened, self.percentiles[which]).values

    def _check_options(self) -> None:
        check_solver_options(self.slack, self.max_sweeps, self.tol)
        require_choice("rule", self.rule, RULES)
        require_choice("solver", self.solver, SOLVERS)
        require_share("shrinkage", self.shrinkage)
        pairs = self.max_pairs
        if pairs != "all" and not (isinstance(pairs, Integral) and pairs >= 2):
            raise ValueError(f'max_pairs must be "all" or an integer of 2 or more; got {pairs!r}')
        q = np.asarray(self.percentiles, dtype=np.float64)
        if q.shape != (4,) or not (0 <= q[0] < q[1] <= 100 and 0 <= q[2] < q[3] <= 100):
            raise ValueError(
                "percentiles must be (a*, b*, a, b) from 0 to 100, with a* < b* and a < b; "
                f"got {self.percentiles!r}"
            )
        if self.thresholds is not None:
            t = np.asarray(self.thresholds, dtype=np.float64)
            if t.shape != (4,) or not (
                0 <= t[2] <= t[3] < np.inf and (self.rule == "labels" or 0 <= t[0] <= t[1])
            ):
                raise ValueError(
                    "thresholds must be squared distances (l*, u*, l, u), with l* <= u* and "
                    f"l <= u; got {self.thresholds!r}"
                )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _positive_bounds(bounds: Floats, differences: Floats) -> Floats:
    """Lift a bound of zero, which only a singular metric could meet."""
    # Whitened squared distances average at least 2, so anything this small is a rounded zero.
    zero = 1e-20
    if bounds.min() > zero:
        return bounds
    warn("so many rows of X coincide that a bound is zero; the least positive distance is used")
    distances = (differences**2).sum(axis=1)
    return np.where(bounds > zero, bounds, distances[distances > zero].min(initial=2.0))
