"""Solve the dual by line searches on one block of variables after another.

A block holds the variables between their bounds and the worst violators of the KKT conditions. Its
part of H is the only kernel matrix kept. Searches return to Python often, so that Ctrl-C works.
"""

import math
from typing import NamedTuple

import numpy as np

from lupi_core.arrays import Bools, Floats, Ints
from lupi_core.svm.dual import BETA, Dual
from lupi_core.svm.line_search import MAX_BLOCK, Block, History, descend, descend_conjugate
from lupi_core.svm.optimality import Extremes, reduced_gradient

MIN_ENTERING = 192  # bound variables that may enter even a small block
STARTING_BETAS = 96
DEFAULT_EFFORT = 10_000_000  # in plain steps
EFFORT_PER_BLOCK = 200  # a fixed cost, so that a run of tiny blocks also ends
EFFORT_PER_CALL = 50_000_000  # plain steps times block size: a fraction of a second
MEMBERS_PER_STEP = 16  # this many members of the history cost as much as a plain step


class Search(NamedTuple):
    """How to search: `method` is "plain", "conjugate", or "auto" to turn from one to the other."""

    method: str
    n_conjugate: int | None
    tol: float
    max_steps: int | None
    cache_bytes: float


class DualSolution(NamedTuple):
    values: Floats
    intercept: float
    correcting_intercept: float
    objective: float
    violation: float
    steps: int


def solve(dual: Dual, search: Search, start: Floats | None = None) -> DualSolution:
    """Search from a feasible `start` until within `tol`, or out of steps or of precision."""
    capacity, history = _allocate(dual, search)
    workspace = np.empty(capacity**2)
    solver = _BlockSolver(search, history)
    values = _sparse_start(dual) if start is None else start.copy()
    gradient, rounding = dual.gradient(values), 0.0
    while (extremes := Extremes(dual, values, gradient)).violation > max(search.tol, rounding):
        reduced, free = reduced_gradient(dual, values, gradient), dual.free(values)
        if solver.steps == 0 and start is None:
            # The first gradients are uninformative, so a uniform sample is the better working set.
            priority = np.random.default_rng(0).random(len(values))
        else:
            priority = np.where(
                free, np.abs(reduced), np.where(values < dual.upper, -reduced, reduced)
            )
        priority[extremes.variables] = priority[solver.members] = np.inf
        chosen = _choose_block(priority, free, capacity)
        block = _make_block(dual, chosen, values, reduced, workspace)

        # Solving a block exactly is wasted while the variables outside it are far from optimal.
        target = max(0.9 * search.tol, 0.1 * extremes.violation)
        solver.improve(block, chosen, target, int(free.sum()))

        change = np.zeros_like(values)
        change[chosen] = block.values - values[chosen]
        if not change.any():
            break
        values[chosen] = block.values
        gradient += dual.hessian_times(change)
        # A violation below the gradient's rounding error is noise.
        rounding = float(np.finfo(float).eps * (block.diagonal @ np.abs(block.values)))
    objective = float((values - dual.origin) @ (gradient + dual.linear)) / 2
    violation = max(extremes.violation, rounding)
    return DualSolution(values, *extremes.intercepts(), objective, violation, solver.steps)


class _BlockSolver:
    """Optimises one block at a time, keeping the step count and history between blocks."""

    def __init__(self, search: Search, history: History) -> None:
        self.search, self.history = search, history
        self.conjugate = search.method == "conjugate"
        self.steps = self.effort = 0

    @property
    def members(self) -> Ints:
        return self.history.members[: self.history.counts[1]]

    def improve(self, block: Block, chosen: Ints, target: float, n_free: int) -> None:
        """Improve the block, whose variables are `chosen`, until its violation is `target`."""
        self.effort += EFFORT_PER_BLOCK
        if not self.conjugate:
            # By then, conjugate steps would have cost about as much as the plain ones have.
            patience = max(10 * len(chosen), n_free**2 // 40)
            reached = self._take_steps(block, target, patience)
            self.conjugate = self.search.method == "auto" and not reached
        if self.conjugate:
            # Between blocks the members are numbered as in the dual.
            self.members[:] = np.searchsorted(chosen, self.members)
            self._take_steps(block, target, 10 * len(chosen))
            self.members[:] = chosen[self.members]

    def _take_steps(self, block: Block, target: float, most: int) -> bool:
        """Take up to `most` steps, and return whether they reached the target."""
        limit = self.search.max_steps
        stop = self.steps + most if limit is None else min(self.steps + most, limit)
        while self.steps < stop and (limit is not None or self.effort < DEFAULT_EFFORT):
            price = 1 + len(self.members) // MEMBERS_PER_STEP
            allowed = min(stop - self.steps, EFFORT_PER_CALL // (price * len(block.values)))
            if self.conjugate:
                allowed = min(allowed, 200)  # the price rises as the history grows
                taken = descend_conjugate(block, target, allowed, self.history)
            else:
                taken = descend(block, target, allowed)
            self.steps += taken
            self.effort += taken * price
            if taken < allowed:
                return True
        return False


def _allocate(dual: Dual, search: Search) -> tuple[int, History]:
    """Share the cache between the largest block and a history up to three quarters as wide."""
    side = max(math.isqrt(int(search.cache_bytes / 8 / (1 + 0.75**2))), 32)
    side = min(side, MAX_BLOCK)
    width = min(3 * side // 4, len(dual.row) + 1)
    if search.n_conjugate is not None:
        width = min(width, search.n_conjugate + (3 if dual.known.any() else 2))
    width = max(width, 3)
    history = History(np.empty((width, width)), np.empty(width, np.int64), np.zeros(2, np.int64))
    return min(side, len(dual.row)), history


def _sparse_start(dual: Dual) -> Floats:
    """Put all of beta on a few rows: most end at zero, and each would take a step to get there."""
    values = dual.origin.copy()
    betas = np.flatnonzero(dual.group == BETA)
    if len(betas) > STARTING_BETAS:
        few = np.random.default_rng(0).choice(betas, STARTING_BETAS, replace=False)
        values[betas] = 0
        values[few] = dual.origin.sum() / STARTING_BETAS
    return values


def _choose_block(priority: Floats, free: Bools, capacity: int) -> Ints:
    """Return the free variables and the worst violators; an infinite priority is always kept."""

    def highest(among: Ints, count: int) -> Ints:
        if len(among) <= count:
            return among
        return among[np.argpartition(-priority[among], count)[:count]]

    inside = highest(np.flatnonzero(free), 7 * capacity // 8)
    # Near the optimum few bound variables violate optimality, and the rest only slow each step.
    violating = int((priority[~free] > 0).sum()) + 16
    entering = min(max(MIN_ENTERING, len(inside) // 2), violating, capacity - len(inside))
    wanted = priority == np.inf
    wanted[inside] = wanted[highest(np.flatnonzero(~free), entering)] = True
    return np.sort(highest(np.flatnonzero(wanted), capacity))


def _make_block(
    dual: Dual, chosen: Ints, values: Floats, gradient: Floats, workspace: Floats
) -> Block:
    hessian = dual.hessian(chosen, workspace)
    diagonal = hessian.diagonal().copy()
    return Block(
        hessian,
        diagonal,
        gradient[chosen],
        values[chosen],
        dual.lower[chosen],
        dual.upper[chosen],
        dual.group_edges(chosen),
        flat=1e-14 * float(diagonal.max() or 1),
    )
