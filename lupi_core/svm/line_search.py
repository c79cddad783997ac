"""Sparse line search on a block of the dual: SMO, aSMO, and their conjugate forms."""

from typing import NamedTuple

import numpy as np

from lupi_core.arrays import Floats, Ints
from lupi_core.jit import REORDER, kernel

# The sparsest directions that keep both equalities: the groups they touch, and by how much.
# The last variable is the one found by a scan. A pair is padded with a zero.
FAMILY_GROUPS = np.array(
    [[0, 0, 0], [1, 1, 1], [2, 2, 2], [3, 3, 3]] + 2 * [[1, 2, 3], [0, 3, 1], [0, 3, 2], [0, 1, 2]]
)
_TRIPLES = np.array([[0.5, 0.5, -1], [-1, -1, 1], [1, -1, 1], [1, -0.5, 0.5]])
FAMILY_MOVES = np.vstack([4 * [[0, 1, -1]], _TRIPLES, -_TRIPLES])

FLAT = 1e-12
INDEX_BITS = (1 << 16) - 1
NO_KEY = -(1 << 63)


class Block(NamedTuple):
    hessian: Floats
    diagonal: Floats
    gradient: Floats
    values: Floats
    lower: Floats
    upper: Floats
    edges: Ints


@kernel(inline="always")
def _key(value: float, index: int) -> int:
    bits = np.float64(value).view(np.int64)
    ordered = bits ^ ((bits >> 63) & ~NO_KEY)
    return (ordered & ~INDEX_BITS) | index


@kernel(inline="always")
def _span(block: Block, group: int) -> range:
    return range(np.uint64(block.edges[group]), np.uint64(block.edges[group + 1]))


@kernel(inline="always")
def _find_extremes(block: Block, extremes: Ints) -> None:
    gradient, values, lower, upper = block.gradient, block.values, block.lower, block.upper
    for group in range(4):
        rise = fall = NO_KEY
        for i in _span(block, group):
            key = _key(gradient[i], np.int64(i))
            rise = max(rise, key ^ ~INDEX_BITS if values[i] < upper[i] else NO_KEY)
            fall = max(fall, key if values[i] > lower[i] else NO_KEY)
        extremes[group, 0] = -1 if fall == NO_KEY else fall & INDEX_BITS
        extremes[group, 1] = -1 if rise == NO_KEY else rise & INDEX_BITS


@kernel(inline="always")
def _room(block: Block, i: int, move: float) -> float:
    if move == 0:
        return np.inf
    return ((block.upper[i] if move > 0 else block.lower[i]) - block.values[i]) / move


@kernel(inline="always")
def _advance(block: Block, i: int, move: float, step: float) -> None:
    if step >= _room(block, i, move):
        block.values[i] = block.upper[i] if move > 0 else block.lower[i]
    else:
        block.values[i] += step * move


@kernel(fastmath=REORDER, _nrt=False)
def _choose(block, extremes, tol, floor, chosen):
    hessian, diagonal, gradient, values = (
        block.hessian,
        block.diagonal,
        block.gradient,
        block.values,
    )
    _find_extremes(block, extremes)
    best_family, best_gain, best_step = -1, -1.0, 0.0
    for family in range(len(FAMILY_MOVES)):
        a, b, c = FAMILY_MOVES[family, 0], FAMILY_MOVES[family, 1], FAMILY_MOVES[family, 2]
        group = FAMILY_GROUPS[family, 2]
        j = extremes[FAMILY_GROUPS[family, 1], int(b > 0)]
        i = extremes[FAMILY_GROUPS[family, 0], int(a > 0)] if a else j
        k = extremes[group, int(c > 0)]
        if min(i, j, k) < 0:
            continue
        known_slope = a * gradient[i] + b * gradient[j]
        if -(known_slope + c * gradient[k]) <= tol:
            continue
        known_curvature = a * a * diagonal[i] + b * b * diagonal[j] + 2 * a * b * hessian[i, j]
        bound = block.upper if c > 0 else block.lower
        best = NO_KEY
        for r in _span(block, group):
            descent = -(known_slope + c * gradient[r])
            curvature = known_curvature + c * (
                c * diagonal[r] + 2 * (a * hessian[i, r] + b * hessian[j, r])
            )
            key = _key(descent * abs(descent) / max(curvature, floor), np.int64(r))
            best = max(best, key if values[r] != bound[r] else NO_KEY)
        k = best & INDEX_BITS
        descent = -(known_slope + c * gradient[k])
        curvature = max(
            floor,
            known_curvature + c * (c * diagonal[k] + 2 * (a * hessian[i, k] + b * hessian[j, k])),
        )
        step = min(descent / curvature, _room(block, i, a), _room(block, j, b), _room(block, k, c))
        gain = step * (descent - step * curvature / 2)
        if gain > best_gain:
            best_family, best_gain, best_step = family, gain, step
            chosen[0], chosen[1], chosen[2] = i, j, k
    return best_family, best_step


@kernel(fastmath=REORDER)
def descend(block, tol, floor, max_steps):
    hessian, gradient = block.hessian, block.gradient
    extremes, chosen = np.empty((4, 2), np.int64), np.empty(3, np.int64)
    for steps in range(max_steps):
        family, step = _choose(block, extremes, tol, floor, chosen)
        if family < 0:
            return steps
        i, j, k = chosen[0], chosen[1], chosen[2]
        a, b, c = FAMILY_MOVES[family, 0], FAMILY_MOVES[family, 1], FAMILY_MOVES[family, 2]
        _advance(block, i, a, step)
        _advance(block, j, b, step)
        _advance(block, k, c, step)
        for r in range(len(gradient)):
            gradient[r] += step * (a * hessian[i, r] + b * hessian[j, r] + c * hessian[k, r])
    return max_steps
