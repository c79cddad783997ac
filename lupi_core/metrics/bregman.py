"""Information-theoretic metric learning by cyclic Bregman projections (Davis et al. 2007)."""

from numbers import Integral, Real
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lupi_core.arrays import Bools, Floats
from lupi_core.jit import kernel
from lupi_core.metrics.lanes import LANES, add_scaled, dot, load, store, zeros
from lupi_core.metrics.precision import warn
from lupi_core.pairs.distances import matrix_root
from lupi_core.pairs.rows import check_finite

MAX_SWEEPS = 1000
TOL = 1e-3
# Python regains control after about this many multiplications, so that Ctrl-C is heard.
WORK_PER_CALL = 10**9


class Solution(NamedTuple):
    metric: Floats
    n_sweeps: int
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
    differences : array of shape (pairs, m)
        x_i - x_j for each pair, visited in this order. Rows of zeros are skipped.
    similar : bool array of shape (pairs,)
    lower, upper : float
        Squared distances that similar pairs should stay below, and the others above.
    slack : float
        The paper's nu, the price of moving a pair's bound. Larger is stricter.
    prior : array of shape (m, m), optional
        The identity by default.
    max_sweeps, tol : int, float
        Stop when a sweep over the pairs changes the multipliers by less than `tol` of their sum,
        and warn if none does. `tol=0` runs every sweep.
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
    if prior is None:
        return solve_whitened(differences, *options).metric
    root = matrix_root(prior, differences.shape[1], "prior")
    metric = root @ solve_whitened(differences @ root, *options).metric @ root.T
    return (metric + metric.T) / 2


def check_solver_options(slack: float, max_sweeps: int, tol: float) -> None:
    if not (isinstance(slack, Real) and slack > 0):
        raise ValueError(f"slack must be a positive number; got {slack!r}")
    if not (isinstance(max_sweeps, Integral) and max_sweeps >= 1):
        raise ValueError(f"max_sweeps must be a positive integer; got {max_sweeps!r}")
    if not (isinstance(tol, Real) and tol >= 0):
        raise ValueError(f"tol must be zero or more; got {tol!r}")


def solve_whitened(
    differences: Floats,
    similar: Bools,
    lower: float,
    upper: float,
    slack: float,
    max_sweeps: int,
    tol: float,
) -> Solution:
    """Run ITML from the identity."""
    n_pairs, m = differences.shape
    padded, metric, image = (_aligned_zeros(rows, m) for rows in (n_pairs, m, 1))
    padded[:, :m] = differences
    np.fill_diagonal(metric, 1)
    signs = np.where(similar, 1.0, -1.0)
    inverse_bounds = np.where(similar, 1 / lower, 1 / upper)
    multipliers = np.zeros(n_pairs)

    state = (metric, image, multipliers)
    per_call = max(1, WORK_PER_CALL // max(1, n_pairs * metric.size))
    n_sweeps, converged = 0, False
    while n_sweeps < max_sweeps and not converged:
        sweeps = min(per_call, max_sweeps - n_sweeps)
        done, converged = _sweep(
            padded, signs, inverse_bounds, 1 / slack, sweeps, tol * 1.0, *state
        )
        n_sweeps += done
    if tol > 0 and not converged:
        warn("ITML did not converge; raise max_sweeps or tol")
    return Solution((metric[:, :m] + metric[:, :m].T) / 2, n_sweeps, converged)


def _aligned_zeros(n_rows: int, n_columns: int) -> Floats:
    """Return rows padded to whole lanes, none of which straddles a cache line."""
    width = -(-n_columns // LANES) * LANES
    buffer = np.zeros(n_rows * width + 8)
    start = -buffer.ctypes.data % 64 // 8
    return buffer[start : start + n_rows * width].reshape(n_rows, width)


@kernel()
def _sweep(
    differences: Floats,
    signs: Floats,
    inverse_bounds: Floats,
    softness: float,
    max_sweeps: int,
    tol: float,
    metric: Floats,
    image: Floats,
    multipliers: Floats,
) -> tuple[int, bool]:
    m, width = metric.shape
    share = 1 / (1 + softness)
    for sweep in range(max_sweeps):
        moved = 0.0
        for pair in range(len(differences)):
            distance = 0.0
            for c in range(0, width, LANES):
                total = zeros()
                for k in range(m):
                    total = add_scaled(total, differences[pair, k], load(metric, k, c))
                store(image, 0, c, total)
                distance += dot(total, load(differences, pair, c))

            sign, multiplier = signs[pair], multipliers[pair]
            # The pair's slackened bound follows from its multiplier, so it is not stored.
            inverse_bound = inverse_bounds[pair] - sign * multiplier * softness
            if distance <= 0 or (multiplier == 0 and sign * (1 - distance * inverse_bound) >= 0):
                continue
            step = min(multiplier, sign * share * (1 / distance - inverse_bound))
            multipliers[pair] = multiplier - step
            moved += abs(step)
            beta = sign * step / (1 - sign * step * distance)
            for c in range(0, width, LANES):
                scaled = add_scaled(zeros(), beta, load(image, 0, c))
                for k in range(m):
                    store(metric, k, c, add_scaled(load(metric, k, c), image[0, k], scaled))
        if tol > 0 and moved <= tol * multipliers.sum():
            return sweep + 1, True
    return max_sweeps, False
