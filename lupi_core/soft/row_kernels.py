"""The compiled loops of prediction, which `compiling.standalone` runs.

Tables come transposed, as (n_features, n_rows). No sum is reordered, so a row's result does not
depend on its place among the others. The vector lanes hold rows or, for a row with gaps, the
mixture's components; `Mixture.for_kernels` describes `mixture` and `work`.
"""

from typing import Any

import numba
import numpy as np

from lupi_core.arrays import Floats, Ints
from lupi_core.compiling.jit import Function
from lupi_core.compiling.lanes import LANES, load, spread, store, total, where_less
from lupi_core.soft import kernels

WAYS = 4 * LANES  # of completing a row; also the rows in a block


def _bare(function: Function, *more: str) -> Function:
    """Compile without numba's runtime, and with fused multiplications but no other liberties."""
    options = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    compiled: Function = numba.njit(error_model="numpy", fastmath={"contract", *more}, **options)(
        function
    )
    return compiled


def _without_nan(function: Function) -> Function:
    return _bare(function, "nnan")


_exp, _log = (_without_nan(each.py_func) for each in (kernels._exp, kernels._log))  # type: ignore[attr-defined]


@_bare
def scale(rows: Floats, curves: Floats, farthest: int, out: Floats) -> None:
    """Apply each feature's arcsinh curve. NaN stays NaN."""
    for k in range(len(rows)):
        centre, width, gain, shift = curves[0, k], curves[1, k], curves[2, k], curves[3, k]
        for i in range(rows.shape[1]):
            x = (rows[k, i] - centre) / width
            size = np.float32(abs(x) if abs(x) < 1e15 else 1e15)
            curved = np.float64(_log(size + np.sqrt(size * size + np.float32(1))))
            y = (-curved if x < 0 else curved) * gain + shift
            y = farthest if y > farthest else -farthest if y < -farthest else y
            out[k, i] = y if x == x else x


@_bare
def _factorise(root: Floats, size: int) -> None:
    """Replace each lane's matrix by its Cholesky factor, with reciprocals on the diagonal."""
    for a in range(size):
        for b in range(a + 1):
            rest = load(root, a * size + b, 0)
            for k in range(b):
                rest -= load(root, a * size + k, 0) * load(root, b * size + k, 0)
            store(root, a * size + b, 0, rest * load(root, b * size + b, 0) if b < a else rest)
        for lane in range(LANES):
            root[a * size + a, lane] = 1 / np.sqrt(root[a * size + a, lane])


@_bare
def _solve(root: Floats, size: int, vectors: Floats) -> None:
    for a in range(size):
        rest = load(vectors, a, 0)
        for k in range(a):
            rest -= load(root, a * size + k, 0) * load(vectors, k, 0)
        store(vectors, a, 0, rest * load(root, a * size + a, 0))


@_bare
def _solve_transposed(root: Floats, size: int, vectors: Floats) -> None:
    for lane in range(0, vectors.shape[1], LANES):
        for a in range(size - 1, -1, -1):
            rest = load(vectors, a, lane)
            for k in range(a + 1, size):
                rest -= load(root, k * size + a, 0) * load(vectors, k, lane)
            store(vectors, a, lane, rest * load(root, a * size + a, 0))


@_bare
def denoise(
    offsets: Floats, variances: Floats, covariance: Floats, root: Floats, pulls: Floats
) -> None:
    """Replace noisy offsets by their posterior means under a Gaussian prior."""
    size, n_rows = offsets.shape
    for first in range(0, n_rows, LANES):
        for a in range(size):
            for b in range(a + 1):
                store(root, a * size + b, 0, spread(covariance[a, b]))
            for lane in range(LANES):
                root[a * size + a, lane] += variances[a, min(first + lane, n_rows - 1)]
                pulls[a, lane] = offsets[a, min(first + lane, n_rows - 1)]
        _factorise(root, size)
        _solve(root, size, pulls)
        _solve_transposed(root, size, pulls)
        for a in range(size):
            for lane in range(min(LANES, n_rows - first)):
                offsets[a, first + lane] -= variances[a, first + lane] * pulls[a, lane]


@_bare
def _meet_gaps(count: int, mixture: Any, work: Any) -> None:
    """Do what depends only on which features are missing."""
    _, heights, means, precisions, points = mixture
    columns, root, reaches, logs = work[:4]
    for a in range(count):
        for b in range(a + 1):
            store(root, a * count + b, 0, load(precisions, columns[a] * len(means) + columns[b], 0))
    _factorise(root, count)
    for lane in range(LANES):
        logs[0, lane] = heights[lane]
        for a in range(count):
            logs[0, lane] += np.log(root[a * count + a, lane])
            for draw in range(WAYS // LANES):
                reaches[a, draw * LANES + lane] = points[lane * count + a, draw]
    _solve_transposed(root, count, reaches)


@_bare
def _condition(rows: Floats, i: int, mixture: Any, work: Any) -> int:
    """Count a row's gaps, and leave in `work` the components' shares and their means there."""
    n_components, _, means, precisions, _ = mixture
    columns, root, _, logs, shares, offsets, centres = work
    width, count, same = len(rows), 0, True
    for k in range(width):
        if np.isnan(rows[k, i]):
            same &= columns[count] == k
            columns[count] = k
            count += 1
            store(offsets, k, 0, spread(0.0))
        else:
            store(offsets, k, 0, spread(rows[k, i]) - load(means, k, 0))
    if not same or columns[width] != count:
        columns[width] = count
        _meet_gaps(count, mixture, work)

    squares, a = spread(0.0), 0
    for k in range(width):
        is_gap = a < count and columns[a] == k
        if is_gap or n_components > 1:
            pull = spread(0.0)
            for other in range(width):
                pull += load(precisions, k * width + other, 0) * load(offsets, other, 0)
            squares += pull * load(offsets, k, 0)
            if is_gap:
                store(centres, a, 0, pull)
                a += 1
    _solve(root, count, centres)
    for a in range(count):
        squares -= load(centres, a, 0) * load(centres, a, 0)
    _solve_transposed(root, count, centres)
    for a in range(count):
        store(centres, a, 0, load(means, columns[a], 0) - load(centres, a, 0))

    store(shares, 0, 0, load(logs, 0, 0) - spread(0.5) * squares)
    highest = shares[0, 0]
    for lane in range(1, LANES):
        highest = shares[0, lane] if shares[0, lane] > highest else highest
    for lane in range(LANES):
        shares[0, lane] = _exp(np.float32(shares[0, lane] - highest))
    store(shares, 0, 0, load(shares, 0, 0) / spread(total(load(shares, 0, 0))))
    return count


@_bare
def fill(rows: Floats, order: Ints, mixture: Any, work: Any, chances: Any, noise: Any) -> None:
    """Replace gaps by their means or, given a chance for each row and noise for each gap, draws."""
    columns, root, _, _, shares, offsets, centres = work
    used = 0
    for i in order:
        count = _condition(rows, i, mixture, work)
        if not len(chances):
            for a in range(count):
                rows[columns[a], i] = total(load(shares, 0, 0) * load(centres, a, 0))
            continue
        chosen, running = 0, shares[0, 0]
        while running < chances[i] and chosen + 1 < mixture[0]:
            chosen += 1
            running += shares[0, chosen]
        for a in range(count):
            store(offsets, a, 0, spread(noise[used + a]))
        used += count
        _solve_transposed(root, count, offsets)
        for a in range(count):
            rows[columns[a], i] = centres[a, chosen] + offsets[a, chosen]


@_bare
def complete(rows: Floats, order: Ints, mixture: Any, work: Any, out: Any, weights: Any) -> None:
    """Write each row's completions, as (n_rows, n_components, n_draws, n_features)."""
    columns, _, reaches, _, shares, _, centres = work
    for place, i in enumerate(order):
        count = _condition(rows, i, mixture, work)
        for lane in range(out.shape[1]):
            for draw in range(out.shape[2]):
                weights[place, lane, draw] = shares[0, lane] / out.shape[2]
                for k in range(len(rows)):
                    out[place, lane, draw, k] = rows[k, i]
                for a in range(count):
                    value = centres[a, lane] + reaches[a, draw * LANES + lane]
                    out[place, lane, draw, columns[a]] = value


@_without_nan
def _masses(maps: Floats, start: Any, columns: Ints, values: Floats, along: Any, out: Any) -> None:
    """Project `values` of some columns, from `start` on, and give the prototypes' masses."""
    depth, half = len(maps) // len(out), spread(0.5)
    for j in range(len(out)):
        p = q = r = s = spread(0.0)
        for row in range(j * depth, (j + 1) * depth):
            a = b = c = d = spread(start[row])
            for k in range(len(columns)):
                factor = spread(maps[row, np.uint64(columns[k])])
                a += factor * load(values, k, 0)
                b += factor * load(values, k, LANES)
                c += factor * load(values, k, 2 * LANES)
                d += factor * load(values, k, 3 * LANES)
            if len(along):
                store(along, row, 0, a)
                store(along, row, LANES, b)
                store(along, row, 2 * LANES, c)
                store(along, row, 3 * LANES, d)
            if row == j * depth:
                p, q, r, s = a + a, b + b, c + c, d + d
            else:
                p, q, r, s = p - a * a, q - b * b, r - c * c, s - d * d
        store(out, j, 0, half * p)
        store(out, j, LANES, half * q)
        store(out, j, 2 * LANES, half * r)
        store(out, j, 3 * LANES, half * s)
    for lane in range(0, WAYS, LANES):
        highest = load(out, 0, lane)
        for j in range(1, len(out)):
            highest = where_less(highest, load(out, j, lane), load(out, j, lane), highest)
        for j in range(len(out)):
            store(out, j, lane, load(out, j, lane) - highest)
    for j in range(len(out)):
        for lane in range(WAYS):
            out[j, lane] = _exp(np.float32(out[j, lane]))


@_bare
def _averaged(count: int, maps: Floats, place: int, work: Any, block: Any) -> None:
    """Replace the masses of a row of the block by their mean over its completions."""
    columns, _, reaches, _, shares, _, centres = work
    _, values, along, masses, ways = block
    for a in range(count):
        for lane in range(0, WAYS, LANES):
            store(values, a, lane, load(centres, a, 0) + load(reaches, a, lane))
    _masses(maps, along[:, place], columns[:count], values, along[:0], ways)
    for lane in range(0, WAYS, LANES):
        summed = spread(0.0)
        for j in range(len(ways)):
            summed += load(ways, j, lane)
        store(values, 0, lane, load(shares, 0, 0) / summed)
    for j in range(len(ways)):
        summed = spread(0.0)
        for lane in range(0, WAYS, LANES):
            summed += load(ways, j, lane) * load(values, 0, lane)
        masses[j, place] = total(summed)


@_bare
def judge(
    rows: Floats, order: Ints, codebook: Any, mixture: Any, work: Any, block: Any, out: Any
) -> None:
    """Write class probabilities, as (n_classes, n_rows), and the nearest prototypes."""
    maps, owners = codebook
    every, values, along, masses, _ = block
    probabilities, nearest = out
    for first in range(0, len(order), WAYS):
        own, gappy = order[first : first + WAYS], 0
        for k in range(len(rows)):
            for place in range(len(own)):
                x = rows[k, np.uint64(own[place])]
                gappy |= int(x != x) << place
                values[k, place] = x if x == x else 0.0
        _masses(maps, maps[:, len(rows)], every, values, along, masses)
        for place, i in enumerate(own):
            if gappy >> place & 1:
                _averaged(_condition(rows, i, mixture, work), maps, place, work, block)
        # The spent buffers take the nearest prototypes and the classes' probabilities.
        for lane in range(0, WAYS, LANES):
            best = highest = of_all = of_class = spread(0.0)
            for j in range(len(owners)):
                mass = load(masses, j, lane)
                best = where_less(highest, mass, spread(np.float64(j)), best)
                highest, of_class = where_less(highest, mass, mass, highest), of_class + mass
                if j + 1 == len(owners) or owners[j + 1] != owners[j]:
                    store(masses, owners[j], lane, of_class)
                    of_all, of_class = of_all + of_class, spread(0.0)
            store(along, 0, lane, best)
            for c in range(len(probabilities)):
                store(masses, c, lane, load(masses, c, lane) / of_all)
        for place in range(len(own)):
            nearest[np.uint64(own[place])] = np.int64(along[0, place])
            for c in range(len(probabilities)):
                probabilities[c, np.uint64(own[place])] = masses[c, place]
