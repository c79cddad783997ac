"""The paper's online rule for one shared matrix, at O(m^2 + Lm) a step.

With e = x - w for the two winners, the rule is Omega <- Omega (I + a+ e+ e+' + a- e- e-'). So
Lambda = Omega'Omega gains e+ h+' + h+ e+' + e- h-' + h- e-' for two vectors h, and Omega itself is
never needed. Each prototype's w'Lambda w follows from its products with those four vectors, and
the winners are those with the least w'Lambda w - 2 w'Lambda x.
"""

import math
from typing import Any

import numpy as np

from lupi_core.arrays import Floats, Ints
from lupi_core.compiling.jit import kernel
from lupi_core.compiling.lanes import LANES, least, load, padded, spread, store, total, where_less

# Rows of the scratch matrix; each pair is (right winner, wrong winner).
OFFSET, PULL, CHANGE, MOVED, QUERY, SCRATCH_ROWS = 0, 2, 4, 6, 8, 9


def class_masks(prototype_codes: Ints) -> Floats:
    """Return masks to add to distances: row 2c leaves class c's prototypes, 2c + 1 the others."""
    own = np.arange(prototype_codes.max() + 1)[:, None] == prototype_codes
    return padded(np.where(np.hstack([own, ~own]), 0, np.inf).reshape(-1, len(prototype_codes)))


class SharedMatrix:
    """Prototypes and Lambda as the kernel lays them out. `prototypes` and `matrix` are views."""

    def __init__(self, prototypes: Floats, prototype_codes: Ints, matrix: Floats) -> None:
        n_prototypes, m = prototypes.shape
        self.by_row, self.by_column, self.wide = map(padded, (prototypes, prototypes.T, matrix))
        self.prototypes, self.matrix = self.by_row[:, :m], self.wide[:, :m]
        self.numbers = padded(np.arange(n_prototypes, dtype=np.float64)[None])
        self.norms = np.full_like(self.numbers, np.inf)
        self.masks = class_masks(prototype_codes)
        self.scratch = padded(np.zeros((SCRATCH_ROWS, m)))

    def take_steps(
        self, rows: Floats, codes: Ints, visits: Ints, rates: tuple[float, float], steepness: float
    ) -> float:
        """Visit padded rows, and return their summed cost. Steepness 0 is the identity."""
        # Recompute the norms, so that rounding errors do not accumulate.
        norms = ((self.prototypes @ self.matrix) * self.prototypes).sum(axis=1)
        self.norms[0, : len(norms)], self.scratch[:] = norms, 0
        return _steps(
            rows, codes, visits, self.by_row, self.by_column, self.wide,
            self.norms, self.masks, self.numbers, self.scratch, *rates, steepness,
        )  # fmt: skip


def nearest_prototypes(rows: Floats, prototypes: Floats, matrix: Floats) -> Ints:
    """Return the index of each row's nearest prototype under the matrix Lambda."""
    images = prototypes @ matrix
    numbers = padded(np.arange(len(images), dtype=np.float64)[None])
    norms = np.full_like(numbers, np.inf)
    norms[0, : len(images)] = (images * prototypes).sum(axis=1)
    return _nearest(rows, padded(-2 * images.T), norms, numbers)


@kernel()
def _nearest(rows: Floats, slopes: Floats, norms: Floats, numbers: Floats) -> Ints:
    """Find the least of norms + x @ slopes for each row x."""
    found = np.empty(len(rows), np.int64)
    for row in range(len(rows)):
        best, best_at = spread(np.inf), spread(0.0)
        for block in range(0, slopes.shape[1], LANES):
            score = load(norms, 0, block)
            for k in range(len(slopes)):
                score += load(slopes, k, block) * spread(rows[row, k])
            best_at = where_less(score, best, load(numbers, 0, block), best_at)
            best = where_less(score, best, score, best)
        found[row] = int(least(where_less(spread(least(best)), best, spread(np.inf), best_at)))
    return found


@kernel(_nrt=False, forceinline=True)
def _multiply_pair(matrix: Floats, scratch: Floats, source: int, column: int) -> tuple[Any, Any]:
    first = second = spread(0.0)
    for k in range(len(matrix)):
        entries = load(matrix, k, column)
        first += entries * spread(scratch[source, k])
        second += entries * spread(scratch[source + 1, k])
    return first, second


@kernel(_nrt=False, forceinline=True)
def _find_winners(
    by_column: Floats, norms: Floats, masks: Floats, numbers: Floats, scratch: Floats, code: int
) -> tuple[int, int]:
    """Bring the norms up to date with the last step, and search, in one pass."""
    two = spread(2.0)
    right = wrong = spread(np.inf)
    right_at = wrong_at = spread(0.0)
    for block in range(0, by_column.shape[1], LANES):
        query = e_right = e_wrong = h_right = h_wrong = spread(0.0)
        for k in range(len(by_column)):
            entries = load(by_column, k, block)
            query += entries * spread(scratch[QUERY, k])
            e_right += entries * spread(scratch[OFFSET, k])
            e_wrong += entries * spread(scratch[OFFSET + 1, k])
            h_right += entries * spread(scratch[CHANGE, k])
            h_wrong += entries * spread(scratch[CHANGE + 1, k])
        norm = load(norms, 0, block) + two * (e_right * h_right + e_wrong * h_wrong)
        store(norms, 0, block, norm)
        score, number = norm - two * query, load(numbers, 0, block)
        candidate = score + load(masks, 2 * code, block)
        right_at = where_less(candidate, right, number, right_at)
        right = where_less(candidate, right, candidate, right)
        candidate = score + load(masks, 2 * code + 1, block)
        wrong_at = where_less(candidate, wrong, number, wrong_at)
        wrong = where_less(candidate, wrong, candidate, wrong)
    never = spread(np.inf)
    return (
        int(least(where_less(spread(least(right)), right, never, right_at))),
        int(least(where_less(spread(least(wrong)), wrong, never, wrong_at))),
    )


@kernel(_nrt=False)
def _steps(
    rows: Floats,
    codes: Ints,
    visits: Ints,
    by_row: Floats,
    by_column: Floats,
    matrix: Floats,
    norms: Floats,
    masks: Floats,
    numbers: Floats,
    scratch: Floats,
    prototype_rate: float,
    metric_rate: float,
    steepness: float,
) -> float:
    m, width = matrix.shape
    cost = 0.0
    for visit in range(len(visits)):
        row, trace = visits[visit], _trace(matrix)
        for block in range(0, width, LANES):
            query = spread(0.0)
            for k in range(m):
                query += load(matrix, k, block) * spread(rows[row, k])
            store(scratch, QUERY, block, query)
        right, wrong = _find_winners(by_column, norms, masks, numbers, scratch, codes[row])

        # The winners' distances are recomputed from differences, to avoid cancellation.
        for block in range(0, width, LANES):
            store(scratch, OFFSET, block, load(rows, row, block) - load(by_row, right, block))
            store(scratch, OFFSET + 1, block, load(rows, row, block) - load(by_row, wrong, block))
        near = far = across = spread(0.0)
        for block in range(0, width, LANES):
            pull, push = _multiply_pair(matrix, scratch, OFFSET, block)
            store(scratch, PULL, block, pull)
            store(scratch, PULL + 1, block, push)
            near += pull * load(scratch, OFFSET, block)
            far += push * load(scratch, OFFSET + 1, block)
            across += pull * load(scratch, OFFSET + 1, block)
        d_right, d_wrong = max(total(near), 0.0), max(total(far), 0.0)

        inverse = 1 / (d_right + d_wrong) if d_right + d_wrong > 1e-150 else 0.0
        loss, slope = (d_right - d_wrong) * inverse, 4 * inverse * inverse
        if steepness:
            loss = 1 / (1 + math.exp(-steepness * loss))
            slope *= steepness * loss * (1 - loss)
        cost += loss
        attract, repel = slope * d_wrong, -slope * d_right

        # The rule assumes trace 1. Scaling its rate is cheaper than scaling the matrix every step.
        a, b = -metric_rate * trace * attract, -metric_rate * trace * repel
        mixed = spread(0.5 * a * b * total(across))
        for block in range(0, width, LANES):
            e_right, e_wrong = load(scratch, OFFSET, block), load(scratch, OFFSET + 1, block)
            pull, push = load(scratch, PULL, block), load(scratch, PULL + 1, block)
            change = spread(a) * pull + spread(0.5 * a * a * d_right) * e_right + mixed * e_wrong
            store(scratch, CHANGE, block, change)
            change = spread(b) * push + spread(0.5 * b * b * d_wrong) * e_wrong + mixed * e_right
            store(scratch, CHANGE + 1, block, change)
            moved = load(by_row, right, block) + spread(prototype_rate * attract) * pull
            store(by_row, right, block, moved)
            store(scratch, MOVED, block, moved)
            moved = load(by_row, wrong, block) + spread(prototype_rate * repel) * push
            store(by_row, wrong, block, moved)
            store(scratch, MOVED + 1, block, moved)
        for k in range(m):
            by_column[k, right], by_column[k, wrong] = scratch[MOVED, k], scratch[MOVED + 1, k]

        # Their norms use the old matrix, like all the others, until the next search updates them.
        near = far = spread(0.0)
        for block in range(0, width, LANES):
            first, second = _multiply_pair(matrix, scratch, MOVED, block)
            near += first * load(scratch, MOVED, block)
            far += second * load(scratch, MOVED + 1, block)
        norms[0, right], norms[0, wrong] = total(near), total(far)

        if metric_rate:
            _change_matrix(matrix, scratch)
            if visit % 16 == 15:
                _rescale(matrix, norms, scratch)
    return cost


@kernel(_nrt=False, forceinline=True)
def _trace(matrix: Floats) -> float:
    trace = 0.0
    for k in range(len(matrix)):
        trace += matrix[k, k]
    return trace


@kernel(_nrt=False, forceinline=True)
def _change_matrix(matrix: Floats, scratch: Floats) -> None:
    for block in range(0, matrix.shape[1], LANES):
        e_right, e_wrong = load(scratch, OFFSET, block), load(scratch, OFFSET + 1, block)
        h_right, h_wrong = load(scratch, CHANGE, block), load(scratch, CHANGE + 1, block)
        for k in range(len(matrix)):
            entries = load(matrix, k, block)
            entries += e_right * spread(scratch[CHANGE, k])
            entries += h_right * spread(scratch[OFFSET, k])
            entries += e_wrong * spread(scratch[CHANGE + 1, k])
            entries += h_wrong * spread(scratch[OFFSET + 1, k])
            store(matrix, k, block, entries)


@kernel(_nrt=False, forceinline=True)
def _rescale(matrix: Floats, norms: Floats, scratch: Floats) -> None:
    trace = _trace(matrix)
    # Rounding must not take a collapsed direction below zero, from where it could grow.
    for k in range(len(matrix)):
        matrix[k, k] += 1e-14 * trace
    factor = spread(1 / trace)
    for block in range(0, matrix.shape[1], LANES):
        for k in range(len(matrix)):
            store(matrix, k, block, load(matrix, k, block) * factor)
        for k in (CHANGE, CHANGE + 1):
            store(scratch, k, block, load(scratch, k, block) * factor)
    for block in range(0, norms.shape[1], LANES):
        store(norms, 0, block, load(norms, 0, block) * factor)
