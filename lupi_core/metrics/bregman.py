"""Information-theoretic metric learning by cyclic Bregman projections (Davis et al. 2007)."""

from numbers import Integral
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lupi_core.arrays import Bools, Floats
from lupi_core.checks.parameters import require_at_least, require_positive
from lupi_core.compiling.jit import kernel
from lupi_core.compiling.lanes import LANES, load, padded, spread, store, total
from lupi_core.metrics.precision import warn
from lupi_core.pairs.distances import matrix_root
from lupi_core.pairs.rows import check_finite

MAX_SWEEPS = 1000
TOL = 1e-3
# Python regains control after about this many multiplications, so that Ctrl-C works.
WORK_PER_CALL = 10**9
NOT_CONVERGED = "ITML did not converge; raise max_sweeps or tol"


class MetricSolution(NamedTuple):
    metric: Floats
    n_iter: int
    converged: bool


def itml(
    differences: ArrayLike,
    similar: ArrayLike,
    lower: float,
    upper: float,
    *,
    slack: float,
    prior: ArrayLike | None = None,
    max_sweeps: int = MAX_SWEEPS,
    tol: float = TOL,
) -> Floats:
    """Return the metric nearest the prior that draws similar pairs in and pushes the rest out.

    Parameters
    ----------
    differences : array-like of shape (n_pairs, n_features)
        Each pair's x_i - x_j, visited in this order. Rows of zeros are skipped.
    similar : array-like of bool, of shape (n_pairs,)
        Which pairs are similar. The others are dissimilar.
    lower : float
        The squared distance that similar pairs should stay below.
    upper : float
        The squared distance that dissimilar pairs should stay above.
    slack : float
        The paper's nu, the price of moving a pair's bound. Larger is stricter.
    prior : array-like of shape (n_features, n_features), default=None
        The metric to stay near. None is the identity.
    max_sweeps : int, default=1000
        The most sweeps over the pairs. A warning is given if they do not suffice.
    tol : float, default=1e-3
        Stop when a sweep changes the Lagrange multipliers by less than this share of their sum.
        With 0, every sweep is run.

    Returns
    -------
    ndarray of shape (n_features, n_features)
        The metric C, under which a difference e has the squared length e'Ce.

    References
    ----------
    Davis, Kulis, Jain, Sra & Dhillon (2007), "Information-theoretic metric learning", ICML, 209.

    Examples
    --------
    >>> from lupi_core import itml
    >>> itml([[1, 0], [0, 1]], [True, False], lower=0.5, upper=2, slack=1e6).round(2).tolist()
    [[0.5, 0.0], [0.0, 2.0]]
    """
    differences, similar = np.asarray(differences, dtype=np.float64), np.asarray(similar)
    if differences.ndim != 2 or differences.shape[1] == 0:
        raise ValueError(f"differences must have one row a pair; its shape is {differences.shape}")
    if similar.shape != differences.shape[:1] or not ((similar == 0) | (similar == 1)).all():
        raise ValueError(f"similar must hold one bool for each of the {len(differences)} pairs")
    if not (0 < lower < np.inf and 0 < upper < np.inf):
        raise ValueError(f"lower and upper must be positive and finite; got {lower} and {upper}")
    check_solver_options(slack, max_sweeps, tol)
    check_finite(differences, "differences")
    options = (similar.astype(bool), lower, upper, slack, max_sweeps, tol)
    m = differences.shape[1]
    root = np.eye(m) if prior is None else matrix_root(prior, m, "prior")
    solution = solve_by_projections(differences @ root, *options)
    if tol > 0 and not solution.converged:
        warn(NOT_CONVERGED)
    metric = root @ solution.metric @ root.T
    return (metric + metric.T) / 2


def check_solver_options(slack: float, max_sweeps: int, tol: float) -> None:
    require_positive("slack", slack)
    require_at_least("max_sweeps", max_sweeps, 1, Integral)
    require_at_least("tol", tol, 0)


def solve_by_projections(
    differences: Floats,
    similar: Bools,
    lower: float,
    upper: float,
    slack: float,
    max_sweeps: int,
    tol: float,
) -> MetricSolution:
    """Run ITML from the identity."""
    n_pairs, m = differences.shape
    # Kernels work on two sets of lanes at a time, and look one pair ahead.
    spare = -m % (2 * LANES)
    pairs = padded(np.pad(differences, ((0, 1), (0, spare))))
    metric, images = padded(np.eye(m, m + spare)), padded(np.zeros((2, m + spare)))
    signs = np.where(similar, 1.0, -1.0)
    inverse_bounds = np.where(similar, 1 / lower, 1 / upper)
    multipliers = np.zeros(n_pairs)

    state = (metric, images, multipliers)
    per_call = max(1, WORK_PER_CALL // max(1, n_pairs * metric.size))
    n_sweeps, converged = 0, False
    while n_sweeps < max_sweeps and not converged:
        sweeps = min(per_call, max_sweeps - n_sweeps)
        done, converged = _sweep(pairs, signs, inverse_bounds, 1 / slack, sweeps, tol * 1.0, *state)
        n_sweeps += done
    return MetricSolution((metric[:, :m] + metric[:, :m].T) / 2, n_sweeps, converged)


@kernel()
def _sweep(
    differences: Floats,
    signs: Floats,
    inverse_bounds: Floats,
    softness: float,
    max_sweeps: int,
    tol: float,
    metric: Floats,
    images: Floats,
    multipliers: Floats,
) -> tuple[int, bool]:
    m, width = metric.shape
    share = 1 / (1 + softness)
    for sweep in range(max_sweeps):
        moved = 0.0
        _multiply(metric, differences, 0, images)
        for pair in range(len(multipliers)):
            # images[now] is C e. The next pair's image is begun before this pair changes C, and
            # corrected after, so the processor need not wait for the divisions.
            now, ahead = pair & 1, ~pair & 1
            _multiply(metric, differences, pair + 1, images)
            own = cross = spread(0.0)
            for c in range(0, width, LANES):
                own += load(images, now, c) * load(differences, pair, c)
                cross += load(images, now, c) * load(differences, pair + 1, c)
            distance = total(own)

            sign, multiplier = signs[pair], multipliers[pair]
            # The pair's slackened bound follows from its multiplier, so it is not stored.
            inverse_bound = inverse_bounds[pair] - sign * multiplier * softness
            if (multiplier == 0 and sign * (1 - distance * inverse_bound) >= 0) or distance <= 0:
                continue
            step = min(multiplier, sign * share * (1 / distance - inverse_bound))
            multipliers[pair] = multiplier - step
            moved += abs(step)
            beta, overlap = spread(sign * step / (1 - sign * step * distance)), spread(total(cross))
            for c in range(0, width, 2 * LANES):
                d = c + LANES
                front, back = beta * load(images, now, c), beta * load(images, now, d)
                store(images, ahead, c, load(images, ahead, c) + overlap * front)
                store(images, ahead, d, load(images, ahead, d) + overlap * back)
                for k in range(m):
                    factor = spread(images[now, k])
                    store(metric, k, c, load(metric, k, c) + factor * front)
                    store(metric, k, d, load(metric, k, d) + factor * back)
        if tol > 0 and moved <= tol * multipliers.sum():
            return sweep + 1, True
    return max_sweeps, False


@kernel(inline="always")
def _multiply(metric: Floats, differences: Floats, pair: int, images: Floats) -> None:
    for c in range(0, metric.shape[1], 2 * LANES):
        front = back = spread(0.0)
        for k in range(len(metric)):
            factor = spread(differences[pair, k])
            front += factor * load(metric, k, c)
            back += factor * load(metric, k, c + LANES)
        store(images, pair & 1, c, front)
        store(images, pair & 1, c + LANES, back)
