"""Sparse line search on a block of the dual: SMO and aSMO, and their conjugate forms.

SMO is aSMO on a problem that has only the first group of variables (see `dual`).
"""

from typing import NamedTuple

import numpy as np

from lupi_core.arrays import Floats, Ints
from lupi_core.compiling.jit import REORDER, kernel

# The sparsest directions that keep both equalities: the groups that each family touches, and by
# how much. Four are pairs within a group, padded with a zero. The fifth is aSMO's triple, and the
# next three trade with the rows that have no privileged data. Triples go both ways.
_TRIPLE_GROUPS = np.array([[1, 2, 3], [0, 3, 1], [0, 3, 2], [0, 1, 2]])
_TRIPLE_MOVES = np.array([[0.5, 0.5, -1], [-1, -1, 1], [1, -1, 1], [1, -0.5, 0.5]])
FAMILY_GROUPS = np.vstack([[3 * [group] for group in range(4)], _TRIPLE_GROUPS, _TRIPLE_GROUPS])
FAMILY_MOVES = np.vstack([4 * [[0, 1, -1]], _TRIPLE_MOVES, -_TRIPLE_MOVES])

MAX_BLOCK = 1 << 14
_INDEX_BITS = MAX_BLOCK - 1
_NO_KEY = -(1 << 63)


class Block(NamedTuple):
    """Some variables of the dual, sorted by group. Searches update `values` and `gradient`."""

    hessian: Floats
    diagonal: Floats
    gradient: Floats
    values: Floats
    lower: Floats
    upper: Floats
    edges: Ints  # where each group starts, and the last ends
    flat: float  # a curvature this small is rounding error


class History(NamedTuple):
    """Earlier directions p, with p'Hq = 0 between them and p'Hp = 1, and the variables they move.

    The gradient is orthogonal to all of them, and a step conjugate to them keeps it so.
    """

    directions: Floats  # a row for each direction, a column for each member
    members: Ints
    counts: Ints  # how many rows and columns are in use


@kernel(fastmath=REORDER)
def descend(block: Block, tol: float, max_steps: int) -> int:
    """Take plain steps until no slope is steeper than `tol`, and return how many."""
    extremes, chosen = np.empty((4, 2), np.int64), np.empty(3, np.int64)
    hessian, gradient = block.hessian, block.gradient
    for steps in range(max_steps):
        family, step = _choose(block, tol, extremes, chosen)
        if family < 0:
            return steps
        for place in range(3):
            _advance(block, chosen[place], FAMILY_MOVES[family, place], step)
        i, j, k = chosen[0], chosen[1], chosen[2]
        a, b, c = _moves(family)
        for r in range(len(gradient)):
            gradient[r] += step * (a * hessian[i, r] + b * hessian[j, r] + c * hessian[k, r])
    return max_steps


@kernel(fastmath=REORDER)
def descend_conjugate(block: Block, tol: float, max_steps: int, history: History) -> int:
    """As `descend`, with each direction made conjugate to the history and then added to it."""
    extremes, chosen = np.empty((4, 2), np.int64), np.empty(3, np.int64)
    directions, members, counts = history
    gradient = block.gradient
    direction, scratch = np.empty(len(members)), np.empty(len(members))
    image = np.empty(len(gradient))
    for steps in range(max_steps):
        family, _ = _choose(block, tol, extremes, chosen)
        if family < 0:
            return steps
        while not _conjugate(block, history, family, chosen, direction, scratch):
            counts[0] = counts[1] = 0
        count, width = counts[0], counts[1]
        _apply_hessian(block.hessian, members, direction, width, image)

        descent = curvature = length = 0.0
        room, blocker = np.inf, 0
        for slot in range(width):
            i, move = members[slot], direction[slot]
            descent -= move * gradient[i]
            curvature += move * image[i]
            length += move * move
            if _room(block, i, move) < room:
                room, blocker = _room(block, i, move), slot
        step = min(descent / max(curvature, block.flat * length), room)
        for slot in range(width):
            _advance(block, members[slot], direction[slot], step)
        for r in range(len(gradient)):
            gradient[r] += step * image[r]

        if step >= room:
            _remove_member(history, blocker)
        elif curvature > block.flat * length:
            for slot in range(width):
                directions[count, slot] = direction[slot] / np.sqrt(curvature)
            counts[0] += 1
    return max_steps


@kernel(fastmath=REORDER)
def _choose(block: Block, tol: float, extremes: Ints, chosen: Ints) -> tuple[int, float]:
    """Put the variables of the best sparse direction in `chosen`; return its family and step.

    Each family steeper than `tol` proposes one: all variables but the last have extreme
    gradients, and the last gains most, to second order. The family is -1 if none does.
    """
    hessian, diagonal, gradient, values, lower, upper, _, flat = block
    _find_extremes(block, extremes)
    best_family, best_gain, best_step = -1, -np.inf, 0.0
    for family in range(len(FAMILY_MOVES)):
        a, b, c = _moves(family)
        j = extremes[FAMILY_GROUPS[family, 1], int(b > 0)]
        i = extremes[FAMILY_GROUPS[family, 0], int(a > 0)] if a else j
        k = extremes[FAMILY_GROUPS[family, 2], int(c > 0)]
        slope_ij = a * gradient[i] + b * gradient[j]
        if min(i, j, k) < 0 or slope_ij + c * gradient[k] >= -tol:
            continue
        curvature_ij = a * a * diagonal[i] + b * b * diagonal[j] + 2 * a * b * hessian[i, j]
        best = _NO_KEY
        for r in _span(block, FAMILY_GROUPS[family, 2]):
            descent = -slope_ij - c * gradient[r]
            cross = a * hessian[i, r] + b * hessian[j, r]
            curvature = max(curvature_ij + c * (c * diagonal[r] + 2 * cross), flat)
            key = _key(descent * abs(descent) / curvature, r)
            can_move = (values[r] < upper[r]) & (c > 0) | (values[r] > lower[r]) & (c < 0)
            best = max(best, key if can_move else _NO_KEY)
        k = best & _INDEX_BITS
        descent = -slope_ij - c * gradient[k]
        cross = a * hessian[i, k] + b * hessian[j, k]
        curvature = max(curvature_ij + c * (c * diagonal[k] + 2 * cross), flat)
        step = min(descent / curvature, _room(block, i, a), _room(block, j, b), _room(block, k, c))
        gain = step * (descent - step * curvature / 2)
        if gain > best_gain:
            best_family, best_gain, best_step = family, gain, step
            chosen[0], chosen[1], chosen[2] = i, j, k
    return best_family, best_step


@kernel(inline="always")
def _find_extremes(block: Block, extremes: Ints) -> None:
    """Find each group's greatest gradient that can fall and least that can rise, or -1."""
    gradient, values, lower, upper = block.gradient, block.values, block.lower, block.upper
    for group in range(4):
        fall = rise = _NO_KEY
        for i in _span(block, group):
            key = _key(gradient[i], i)
            fall = max(fall, key if values[i] > lower[i] else _NO_KEY)
            rise = max(rise, key ^ ~_INDEX_BITS if values[i] < upper[i] else _NO_KEY)
        extremes[group, 0] = -1 if fall == _NO_KEY else fall & _INDEX_BITS
        extremes[group, 1] = -1 if rise == _NO_KEY else rise & _INDEX_BITS


@kernel(fastmath=REORDER)
def _conjugate(
    block: Block, history: History, family: int, chosen: Ints, direction: Floats, image: Floats
) -> bool:
    """Write the chosen direction u, less its parts (u'Hp) p, over the members of the history.

    Returns False if the history is full or has decayed. An empty one never fails.
    """
    directions, members, counts = history
    hessian, gradient = block.hessian, block.gradient
    for slot in range(len(members)):
        direction[slot] = image[slot] = 0
    plain_slope = 0.0
    for place in range(3):
        slot = _add_member(history, chosen[place])
        if slot < 0:
            return False
        direction[slot] += FAMILY_MOVES[family, place]
        plain_slope += FAMILY_MOVES[family, place] * gradient[chosen[place]]
    count, width = counts[0], counts[1]
    if count == 0:
        return True
    a, b, c = _moves(family)
    for slot in range(width):
        i = members[slot]
        image[slot] = (
            a * hessian[chosen[0], i] + b * hessian[chosen[1], i] + c * hessian[chosen[2], i]
        )
    for p in range(count):
        overlap = 0.0
        for slot in range(width):
            overlap += directions[p, slot] * image[slot]
        for slot in range(width):
            direction[slot] -= overlap * directions[p, slot]
    slope = 0.0
    for slot in range(width):
        slope += direction[slot] * gradient[members[slot]]
    # But for rounding, the slope has not changed.
    return count < len(directions) and abs(slope - plain_slope) < 0.1 * abs(plain_slope)


@kernel()
def _add_member(history: History, variable: int) -> int:
    """Return the variable's column in the history, adding one if need be; -1 if it is full."""
    directions, members, counts = history
    count, width = counts[0], counts[1]
    for slot in range(width):
        if members[slot] == variable:
            return slot
    if width == len(members):
        return -1
    members[width] = variable
    for p in range(count):
        directions[p, width] = 0
    counts[1] += 1
    return int(width)


@kernel(fastmath={"contract"})
def _remove_member(history: History, slot: int) -> None:
    """Remove a member that has met its bound, at the price of one direction rather than all.

    Rotations, which keep directions conjugate, gather all its movement into the last one.
    """
    directions, members, counts = history
    count, width = counts[0], counts[1]
    last, moved = count - 1, False
    for p in range(last, -1, -1):
        # The threshold keeps denormal numbers, which lack precision, out of the rotation.
        if abs(directions[p, slot]) < 1e-150:
            continue
        moved = True
        if p < last:
            norm = np.hypot(directions[p, slot], directions[last, slot])
            cos, sin = directions[last, slot] / norm, directions[p, slot] / norm
            kept, dropped = directions[p], directions[last]
            for r in range(width):
                kept[r], dropped[r] = (
                    cos * kept[r] - sin * dropped[r],
                    sin * kept[r] + cos * dropped[r],
                )
    for p in range(count):
        directions[p, slot] = directions[p, width - 1]
    members[slot] = members[width - 1]
    counts[0], counts[1] = count - moved, width - 1


@kernel(fastmath=REORDER)
def _apply_hessian(hessian: Floats, members: Ints, moves: Floats, width: int, out: Floats) -> None:
    for r in range(len(out)):
        out[r] = 0
    whole = width - width % 4
    for slot in range(0, whole, 4):  # four rows a pass, to write `out` less often
        i, j, k, m = members[slot], members[slot + 1], members[slot + 2], members[slot + 3]
        a, b, c, d = moves[slot], moves[slot + 1], moves[slot + 2], moves[slot + 3]
        for r in range(len(out)):
            out[r] += a * hessian[i, r] + b * hessian[j, r] + c * hessian[k, r] + d * hessian[m, r]
    for slot in range(whole, width):
        i, a = members[slot], moves[slot]
        for r in range(len(out)):
            out[r] += a * hessian[i, r]


@kernel(inline="always")
def _key(value: float, index: int) -> int:
    """Pack a float and its index into an integer that sorts as the float does.

    A search for the greatest key vectorises, which a search for an argmax does not.
    """
    bits = np.float64(value).view(np.int64)
    ordered = bits ^ ((bits >> 63) & ~_NO_KEY)
    return (ordered & ~_INDEX_BITS) | np.int64(index)  # type: ignore[return-value]


@kernel(inline="always")
def _span(block: Block, group: int) -> range:
    # Unsigned, or the check for negative indices would stop loops from vectorising.
    return range(np.uint64(block.edges[group]), np.uint64(block.edges[group + 1]))


@kernel(inline="always")
def _moves(family: int) -> tuple[float, float, float]:
    return FAMILY_MOVES[family, 0], FAMILY_MOVES[family, 1], FAMILY_MOVES[family, 2]


@kernel()
def _room(block: Block, i: int, move: float) -> float:
    """Return the step at which variable i meets its bound."""
    if move == 0:
        return np.inf
    return float(((block.upper[i] if move > 0 else block.lower[i]) - block.values[i]) / move)


@kernel()
def _advance(block: Block, i: int, move: float, step: float) -> None:
    """Move variable i, landing exactly on a bound that it reaches to within rounding."""
    if step >= _room(block, i, move) * (1 - 1e-14):
        block.values[i] = block.upper[i] if move > 0 else block.lower[i]
    else:
        block.values[i] = min(max(block.values[i] + step * move, block.lower[i]), block.upper[i])
