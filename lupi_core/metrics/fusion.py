"""The metric fusion approach of Fouad et al. (2013), section III-A, in time linear in n."""

from __future__ import annotations

from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize

from lupi_core.arrays import Floats, check_privileged
from lupi_core.checks.parameters import constructor, require_at_least, require_share
from lupi_core.glossary import documented
from lupi_core.metrics.base import LinearMetric, whiten_privileged
from lupi_core.metrics.pair_sums import Group, mean_operator, mean_privileged, with_privileged
from lupi_core.metrics.precision import Whitener, warn
from lupi_core.metrics.quartic import Operator, solve_symmetric
from lupi_core.pairs.moments import Moments, pool
from lupi_core.pairs.rows import BlockedRows, Part, any_lazy, check_finite, check_matrix

if TYPE_CHECKING:
    from distributed import Client

# No direction gets less than this share of its prior weight, so that U keeps its full rank.
FLOOR = 1e-8
# The gradient in U vanishes in a direction that is zero, so none may start there.
START_FLOOR = 1e-2
# A linear solve that needs more than this is left for the descent to finish.
LINEAR_ITERATIONS = 200
# The curvature that pairs of whitened Gaussian rows give the cost, for a change of C with no trace.
RIDGE = 8.0


@constructor()
class MetricFusion(LinearMetric):
    """A metric whose distances are a least-squares compromise between X's and the privileged.

    Parameters
    ----------
    gamma : float, default=0.8
        From 0 to 1, the weight of the privileged distances. Zero gives the prior, the precision
        matrix of X.
    max_iter : int, default=3000
        The most iterations of the linear solve, and of the descent that may follow.
    tol : float, default=1e-10
        Descent stops when a step lowers the cost by less than this share of the mean square of
        the prior's distances.
    shrinkage : float, default=0.0
        From 0 to 1, how far the prior is shrunk toward the Euclidean metric; see `Whitening`.
        The privileged correlations are shrunk likewise, and a ridge penalty in proportion draws
        the metric toward the prior. Use it when there are few rows for each feature.

    Attributes
    ----------
    metric_ : ndarray of shape (n_features, n_features)
        The metric C, in the units of X.
    components_ : ndarray of shape (n_features, n_features)
        The map U that `transform` applies, with C = U'U.
    alpha_ : float
        The factor that gives the privileged distances the mean of the prior's; NaN without any.
    n_iter_ : int
        Iterations of both stages together; at least 1.
    converged_ : bool
        Whether the minimum was reached within `max_iter`.

    References
    ----------
    Fouad, Tiňo, Raychaudhury & Schneider (2013), "Incorporating privileged information through
    metric learning", IEEE Transactions on Neural Networks and Learning Systems 24, 1086.

    Examples
    --------
    A metric on the sepals of irises, with the petals as privileged columns:

    >>> from sklearn.datasets import load_iris
    >>> from lupi_core import MetricFusion
    >>> X, y = load_iris(return_X_y=True)
    >>> metric = MetricFusion().fit(X[:, :2], privileged=X[:, 2:])
    >>> metric.transform(X[:, :2]).shape
    (150, 2)
    """

    gamma: float = 0.8
    max_iter: int = 3000
    tol: float = 1e-10
    shrinkage: float = 0.0

    @documented
    def fit(
        self,
        X: Any,
        y: ArrayLike | None = None,
        privileged: Any = None,
        *,
        client: Client | None = None,
    ) -> Self:
        """Learn the metric. It ignores y, and `X` and `privileged` may be Dask arrays."""
        self._check_options()
        X = self._check_features(X, reset=True)
        n_rows, m = X.shape
        rows = BlockedRows.of(X, _check_teacher(privileged, n_rows), client=client)
        everyone, taught = map(pool, zip(*rows.map(partial(_moments, m)), strict=True))
        whitener = Whitener.of(everyone, "X", self.shrinkage)
        self.alpha_, self.n_iter_, self.converged_ = np.nan, 1, True
        teacher = whiten_privileged(taught.columns(slice(m, None)), self.shrinkage)
        if teacher is None:
            return self._set_metric(whitener)
        if not taught.varying[:m].any():
            warn("the rows with privileged data coincide in X; the metric is the prior")
            return self._set_metric(whitener)

        group = Group(taught, whitener, privileged_only=True)
        pull, self.alpha_ = mean_privileged(rows, group, teacher)
        over_taught = over_all = operator = mean_operator(rows, group)
        if taught.count < n_rows and self.gamma < 1:
            over_all = mean_operator(rows, Group(everyone, whitener, privileged_only=False))
            operator = partial(_blend, self.gamma, over_taught, over_all)
        target = self.gamma * self.alpha_ * pull + (1 - self.gamma) * over_all(np.eye(len(pull)))
        if self.shrinkage:
            operator = partial(_with_ridge, RIDGE * self.shrinkage, operator)
            target += RIDGE * self.shrinkage * np.eye(len(target))
        metric, self.n_iter_, self.converged_ = _minimise(operator, target, self.max_iter, self.tol)
        if not self.converged_:
            warn("metric fusion did not converge; raise max_iter or tol")
        return self._set_metric(whitener, metric)

    def _check_options(self) -> None:
        require_share("gamma", self.gamma)
        require_share("shrinkage", self.shrinkage)
        require_at_least("max_iter", self.max_iter, 1, Integral)
        require_at_least("tol", self.tol, 0)


def _check_teacher(privileged: Any, n_rows: int) -> Any:
    if privileged is None:
        return np.full((n_rows, 1), np.nan)
    if not any_lazy([privileged]):
        return check_privileged(privileged, n_rows)[0]
    matrix = check_matrix(privileged[:, None] if privileged.ndim == 1 else privileged, "privileged")
    if len(matrix) != n_rows:
        raise ValueError(f"privileged has {len(matrix)} rows but X has {n_rows}")
    return matrix


def _moments(n_features: int, part: Part) -> tuple[Moments, Moments]:
    """Return the moments of all rows' features, and of the whole rows with privileged data."""
    everyone, taught = [], []
    for block in part:
        everyone.append(Moments.of(check_finite(block[:, :n_features], "X")))
        taught.append(Moments.of(check_finite(with_privileged(block, n_features), "privileged")))
    return pool(everyone), pool(taught)


def _blend(weight: float, first: Operator, second: Operator, metric: Floats) -> Floats:
    return weight * first(metric) + (1 - weight) * second(metric)


def _with_ridge(strength: float, operator: Operator, metric: Floats) -> Floats:
    return operator(metric) + strength * metric


def _minimise(
    operator: Operator, target: Floats, max_iter: int, tol: float
) -> tuple[Floats, int, bool]:
    """Minimise <C, operator(C)> - 2 <C, target>, the cost less a constant, over C > 0."""
    shape, identity = target.shape, np.eye(len(target))
    budget = min(max_iter, LINEAR_ITERATIONS)
    # Where too few pairs leave C undetermined, starting at the prior gives the solution nearest it.
    free, n_steps = solve_symmetric(operator, target, identity, rtol=1e-10, max_iter=budget)
    values, vectors = np.linalg.eigh(free)
    if values[0] >= FLOOR and n_steps < budget:
        return free, max(1, n_steps), True

    scale = np.trace(operator(identity))

    def cost_and_gradient(flat: Floats) -> tuple[float, Floats]:
        root = flat.reshape(shape)
        metric = root.T @ root + FLOOR * identity
        residual = operator(metric) - target
        return float(np.vdot(metric, residual - target) / scale), (
            root @ residual
        ).ravel() * 4 / scale

    start = (vectors * np.sqrt(values.clip(min=START_FLOOR))).T
    options = {"maxiter": max_iter, "ftol": tol, "gtol": 0}
    result = minimize(
        cost_and_gradient, start.ravel(), jac=True, method="L-BFGS-B", options=options
    )
    root = result.x.reshape(shape)
    # Status 2 is a line search that rounding has stopped, which happens at the minimum.
    return root.T @ root + FLOOR * identity, n_steps + int(result.nit), bool(result.status != 1)
