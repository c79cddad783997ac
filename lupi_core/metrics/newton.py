"""The minimum of ITML's objective by Newton's method.

For a given C the best slack of each pair is known, which leaves a smooth convex function of C:

    tr C - log det C + slack * sum over pairs beyond their bound of (t - log t - 1)

where t is the pair's distance over its bound. Projections converge to the same C, but with many
more pairs than C has entries they need thousands of sweeps.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from lupi_core.arrays import Bools, Floats
from lupi_core.metrics.bregman import MetricSolution
from lupi_core.metrics.quartic import MAX_STORED_RANK, Quartic, solve_symmetric, weighted_scatter

SMALLEST_STEP = 1e-12
FIRST_STIFFNESS = 20_000


def solve_by_newton(
    differences: Floats,
    similar: Bools,
    lower: float,
    upper: float,
    slack: float,
    max_steps: int,
    tol: float,
) -> MetricSolution:
    """Start from the identity, and stop at a step that changes no distance by `tol` of itself."""
    apart = differences.any(axis=1)
    signs = np.where(similar[apart], 1.0, -1.0)
    # One column a pair, scaled so that its bound is 1.
    scaled = (differences[apart].T / np.sqrt(np.where(similar[apart], lower, upper))).copy()
    root = np.eye(len(scaled))
    # Continuation: the penalty is raised in stages, or steps would stall near a singular C.
    weight = min(slack, FIRST_STIFFNESS / (1 + len(signs) + (scaled[:, signs > 0] ** 2).sum()))
    n_steps, length, converged = 0, 1.0, False
    # Reused, since the page faults of fresh arrays cost as much as the products.
    pairs, stepped = np.empty((2, *scaled.shape))
    while n_steps < max_steps and length >= SMALLEST_STEP and not converged:
        n_steps += 1
        # Each step is taken in coordinates where the current metric is the identity.
        np.matmul(root, scaled, out=pairs)
        ratios = np.einsum("ij,ij->j", pairs, pairs)
        beyond = np.flatnonzero(signs * (ratios - 1) > 0)
        units = pairs.take(beyond, axis=1)
        units /= np.sqrt(ratios[beyond])
        pulls = np.multiply(units, weight * (ratios[beyond] - 1), out=stepped[:, : len(beyond)])
        prior = root @ root.T
        gradient = prior - np.eye(len(root)) + pulls @ units.T
        step = _newton_step(units, weight, gradient)

        values, vectors = np.linalg.eigh(step)
        changes = np.einsum("ij,ij->j", np.matmul(step, pairs, out=stepped), pairs)
        cost = partial(
            _cost_along, float(np.vdot(prior, step)), values, ratios, changes, signs, weight
        )
        length = _backtrack(cost, float(np.vdot(gradient, step)), 0.9 / max(0.9, -values[0]))
        root = (vectors * np.sqrt(1 + length * values)).T @ root
        change = float(np.abs(values).max())
        converged = weight == slack and change <= tol
        if change < 0.5:
            weight = min(slack, 10 * weight)
    return MetricSolution(root.T @ root, n_steps, converged)


def _newton_step(units: Floats, slack: float, gradient: Floats) -> Floats:
    """Solve V + slack * sum of (u'Vu) uu' = -gradient."""
    if len(units) <= MAX_STORED_RANK:
        return Quartic.of(units).solve_shifted(1 / slack, -gradient / slack)
    return solve_symmetric(
        lambda V: V + slack * weighted_scatter(units.T, V), -gradient, rtol=1e-2, max_iter=200
    )[0]


def _cost_along(
    trace: float,
    values: Floats,
    ratios: Floats,
    changes: Floats,
    signs: Floats,
    slack: float,
    length: float,
) -> float:
    """Return the cost, less a constant, after a fraction `length` of a step."""
    excess = signs * np.maximum(signs * (ratios - 1 + length * changes), 0)
    divergence = length * trace - np.log1p(length * values).sum()
    return float(divergence + slack * (excess - np.log1p(excess)).sum())


def _backtrack(cost: Callable[[float], float], slope: float, length: float) -> float:
    start = cost(0)
    while length >= SMALLEST_STEP and cost(length) > start + 1e-4 * length * slope + 1e-13 * start:
        length /= 2
    return length
