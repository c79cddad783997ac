"""Solve the dual by line searches on one block of variables after another.

A block holds the variables between their bounds and those most eager to leave a bound. Its part
of H is the only matrix kept, and control returns to Python many times a second.
"""

from typing import NamedTuple

import numpy as np

from lupi_core.arrays import Floats, Ints
from lupi_core.svm import line_search
from lupi_core.svm.dual import BETA, Dual
from lupi_core.svm.optimality import Extremes

NEWCOMERS = 256
STEPS_PER_VARIABLE = 100


class Solution(NamedTuple):
    values: Floats
    intercept: float
    correcting_intercept: float
    objective: float
    violation: float
    steps: int


def solve(
    dual: Dual, *, conjugate: int, tol: float, max_steps: int, cache_bytes: float
) -> Solution:
    capacity = 2048
    values = _sparse_start(dual)
    gradient = dual.linear + dual.hessian_times(values - dual.origin)
    steps = 0
    while True:
        extremes = Extremes(dual, values, gradient)
        if extremes.violation <= tol or steps >= max_steps:
            break
        reduced = _reduce(dual, values, gradient)
        chosen = np.union1d(
            _choose_block(dual, values, reduced, capacity, steps == 0), extremes.variables
        )
        hessian = dual.hessian(chosen)
        block = line_search.Block(
            hessian,
            hessian.diagonal().copy(),
            reduced[chosen],
            values[chosen],
            dual.lower[chosen],
            dual.upper[chosen],
            dual.group_edges(chosen),
        )
        steps += max(
            1,
            line_search.descend(
                block,
                max(0.8 * tol, 0.1 * extremes.violation),
                1e-12 * max(block.diagonal.max(), 1e-9),
                min(max_steps - steps, STEPS_PER_VARIABLE * len(chosen)),
            ),
        )
        change = np.zeros_like(values)
        change[chosen] = block.values - values[chosen]
        values[chosen] = block.values
        gradient += dual.hessian_times(change)
    objective = float((values - dual.origin) @ (gradient + dual.linear)) / 2
    return Solution(values, *extremes.intercepts(), objective, extremes.violation, steps)


def _sparse_start(dual: Dual) -> Floats:
    values = dual.origin.copy()
    betas = np.flatnonzero(dual.group == BETA)
    if len(betas) > NEWCOMERS:
        few = np.random.default_rng(0).choice(betas, NEWCOMERS, replace=False)
        values[betas] = 0
        values[few] = dual.origin.sum() / NEWCOMERS
    return values


def _reduce(dual: Dual, values: Floats, gradient: Floats) -> Floats:
    free = (dual.lower < values) & (values < dual.upper)
    normals = np.column_stack([dual.sign, dual.taught])
    multipliers = np.linalg.lstsq(normals[free], gradient[free])[0]
    return gradient - normals @ multipliers


def _choose_block(dual: Dual, values: Floats, reduced: Floats, capacity: int, first: bool) -> Ints:
    can_rise, can_fall = values < dual.upper, values > dual.lower
    urge = np.maximum(np.where(can_rise, -reduced, -np.inf), np.where(can_fall, reduced, -np.inf))
    if first:
        urge = np.random.default_rng(0).random(len(urge))
    free = _largest(np.flatnonzero(can_rise & can_fall), urge, 2 * capacity // 3)
    bound = _largest(np.flatnonzero(can_rise ^ can_fall), urge, max(NEWCOMERS, len(free) // 2))
    return np.concatenate([free, bound])


def _largest(among: Ints, scores: Floats, count: int) -> Ints:
    return among if len(among) <= count else among[np.argpartition(-scores[among], count)[:count]]
