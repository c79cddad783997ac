"""A k-d tree on the principal axes, searched eight children at a time.

Three levels of binary splits make one node, whose eight bounding boxes are measured as one vector.
The axes serve only to prune. Distances come from the rows as given, summed in column order, and the
earlier row wins a tie, so the neighbours depend on neither the tree nor the processor.
"""

from typing import NamedTuple

import numpy as np

from lupi_core.arrays import Floats, Ints
from lupi_core.compiling.jit import REORDER, kernel
from lupi_core.compiling.lanes import (
    LANES,
    add_square,
    least,
    load,
    padded,
    spread,
    store,
    where_less,
)

LEAF = 4 * LANES
# Boxes are taken to be this much nearer than they are, to allow for rounding in the rotation.
_SLACK = 1e-9
_ROWS_FOR_VARIANCE = 64
_FARTHEST = np.finfo(np.float64).max
# Python regains control after this many queries, so that Ctrl-C works.
_QUERIES_PER_CALL = 4096


class Tree(NamedTuple):
    """The rows in leaves of `LEAF`, and the nodes above them from the bottom up to the root."""

    mean: Floats  # (n_features,)
    axes: Floats  # (n_features, n_features), one in each column
    order: Ints  # (n_rows,) the rows' numbers, leaf after leaf
    leaves: Floats  # (n_leaves * n_features, LEAF), a row in each column
    boxes: Floats  # (n_nodes * n_features, 2 * LANES), the children's lower, then upper, edges
    children: Ints  # (n_nodes,) each node's first child; leaves are numbered before nodes

    @classmethod
    def of(cls, rows: Floats) -> "Tree":
        mean = rows.mean(axis=0)
        centred = rows - mean
        axes = np.linalg.eigh(centred.T @ centred)[1].copy()
        rotated = centred @ axes
        order = _leaf_order(rotated)
        rotated = rotated[order]
        margin = _SLACK * np.abs(rotated).max()
        low, high = _merged(rotated, rotated, LEAF)
        low, high = low - margin, high + margin

        boxes: list[Floats] = []
        children, first = [], 0
        while not boxes or len(low) > 1:
            boxes.append(np.hstack([_side_by_side(low, LANES), _side_by_side(high, LANES)]))
            children.append(np.arange(first, first + len(low), LANES))
            first += len(low)
            low, high = _merged(low, high, LANES)
        leaves = padded(_side_by_side(rows[order], LEAF))
        return cls(mean, axes, order, leaves, padded(np.vstack(boxes)), np.concatenate(children))

    def nearest(self, queries: Floats, k: int) -> Ints:
        """Return the numbers of the k rows nearest each query, nearest first."""
        rotated = (queries - self.mean) @ self.axes
        found = np.empty((len(queries), k), dtype=np.int64)
        # Similar queries in succession find their leaves in the processor's cache.
        turns = _leaf_order(rotated)
        for start in range(0, len(turns), _QUERIES_PER_CALL):
            part = turns[start : start + _QUERIES_PER_CALL]
            found[part] = _search(
                queries[part], rotated[part], k, self.order, self.leaves, self.boxes, self.children
            )
        return found


def _merged(low: Floats, high: Floats, size: int) -> tuple[Floats, Floats]:
    """Return the bounding box of each run of `size` boxes."""
    starts = np.arange(0, len(low), size)
    return np.minimum.reduceat(low, starts), np.maximum.reduceat(high, starts)


def _side_by_side(rows: Floats, size: int) -> Floats:
    """Transpose each run of `size` rows, filling the last with infinitely distant ones."""
    filled = np.vstack([rows, np.full((-len(rows) % size, rows.shape[1]), np.inf)])
    return filled.reshape(-1, size, rows.shape[1]).transpose(0, 2, 1).reshape(-1, size)


@kernel()
def _leaf_order(rows: Floats) -> Ints:
    """Order the rows so that each aligned run of 2^i leaves is a cell of a k-d tree."""
    order, keys = np.arange(len(rows)), np.empty(len(rows))
    half = LEAF
    while 2 * half < len(rows):
        half *= 2
    while half >= LEAF:
        for start in range(0, len(rows) - half, 2 * half):
            stop = min(start + 2 * half, len(rows))
            axis = _widest_axis(rows, order, start, stop)
            for at in range(start, stop):
                keys[at] = rows[order[at], axis]
            _partition(keys, order, start, stop - 1, start + half)
        half //= 2
    return order


@kernel(fastmath=REORDER)
def _widest_axis(rows: Floats, order: Ints, start: int, stop: int) -> int:
    sample = range(start, stop, max(1, (stop - start) // _ROWS_FOR_VARIANCE))
    widest, most = 0, 0.0
    for axis in range(rows.shape[1]):
        total = squares = 0.0
        for at in sample:
            value = rows[order[at], axis] - rows[order[start], axis]
            total += value
            squares += value * value
        scatter = squares - total * total / len(sample)
        if scatter > most:
            widest, most = axis, scatter
    return widest


@kernel()
def _partition(keys: Floats, order: Ints, left: int, right: int, middle: int) -> None:
    """Hoare's quickselect: move the smaller keys, with their rows, to before `middle`."""
    while left < right:
        pivot, i, j = keys[(left + right) // 2], left, right
        while i <= j:
            while keys[i] < pivot:
                i += 1
            while keys[j] > pivot:
                j -= 1
            if i <= j:
                keys[i], keys[j] = keys[j], keys[i]
                order[i], order[j] = order[j], order[i]
                i, j = i + 1, j - 1
        if j < middle:
            left = i
        if middle < i:
            right = j


@kernel()
def _search(
    queries: Floats,
    rotated: Floats,
    k: int,
    order: Ints,
    leaves: Floats,
    boxes: Floats,
    children: Ints,
) -> Ints:
    """Search depth first, the nearest child first, past boxes beyond the k-th neighbour so far."""
    n_leaves = len(leaves) // queries.shape[1]
    found = np.full((len(queries), k), len(order))
    best, measured = np.empty(k), np.empty((1, LEAF))
    # No tree of 2^63 rows has more than 21 levels.
    waiting, gaps = np.empty(21 * LANES, np.int64), np.empty(21 * LANES)
    for query in range(len(queries)):
        for place in range(k):
            best[place] = _FARTHEST
        waiting[0], gaps[0], size = n_leaves + len(children) - 1, 0.0, 1
        while size:
            size -= 1
            node, bound = waiting[size], best[k - 1]
            if gaps[size] > bound:
                continue
            if node < n_leaves:
                if _measure_leaf(queries, query, leaves, node, measured) <= bound:
                    for lane in range(LEAF):
                        if measured[0, lane] <= best[k - 1]:
                            _offer(best, found, query, measured[0, lane], order[node * LEAF + lane])
                continue
            _measure_boxes(rotated, query, boxes, node - n_leaves, measured)
            bottom = size
            for lane in range(LANES):
                gap, place = measured[0, lane], size
                if gap <= bound:
                    while place > bottom and gaps[place - 1] < gap:
                        waiting[place], gaps[place] = waiting[place - 1], gaps[place - 1]
                        place -= 1
                    waiting[place], gaps[place] = children[node - n_leaves] + lane, gap
                    size += 1
    return found


@kernel(_nrt=False, forceinline=True)
def _measure_leaf(queries: Floats, query: int, leaves: Floats, leaf: int, out: Floats) -> float:
    """Write the squared distances to a leaf's rows, and return the least."""
    m = queries.shape[1]
    a = b = c = d = spread(0.0)
    for column in range(m):
        value, at = spread(queries[query, column]), leaf * m + column
        a = add_square(a, load(leaves, at, 0) - value)
        b = add_square(b, load(leaves, at, LANES) - value)
        c = add_square(c, load(leaves, at, 2 * LANES) - value)
        d = add_square(d, load(leaves, at, 3 * LANES) - value)
    store(out, 0, 0, a)
    store(out, 0, LANES, b)
    store(out, 0, 2 * LANES, c)
    store(out, 0, 3 * LANES, d)
    a, c = where_less(a, b, a, b), where_less(c, d, c, d)
    return float(least(where_less(a, c, a, c)))


@kernel(_nrt=False, forceinline=True)
def _measure_boxes(rotated: Floats, query: int, boxes: Floats, node: int, out: Floats) -> None:
    """Write the squared distances to the boxes of a node's children."""
    m = rotated.shape[1]
    squares = spread(0.0)
    for axis in range(m):
        value = spread(rotated[query, axis])
        low, high = load(boxes, node * m + axis, 0), load(boxes, node * m + axis, LANES)
        inside = where_less(value, low, low, value)
        gap = where_less(inside, high, inside, high) - value
        squares += gap * gap
    store(out, 0, 0, squares * spread(1 - _SLACK))


@kernel(_nrt=False, forceinline=True)
def _offer(best: Floats, found: Ints, query: int, distance: float, row: int) -> None:
    """Insert a row among a query's neighbours, which are sorted by distance and then by number."""
    place = len(best)
    while place and (distance, row) < (best[place - 1], found[query, place - 1]):
        place -= 1
        if place + 1 < len(best):
            best[place + 1], found[query, place + 1] = best[place], found[query, place]
    if place < len(best):
        best[place], found[query, place] = distance, row
