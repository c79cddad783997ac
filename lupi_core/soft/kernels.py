"""The compiled loops: the cross-entropy, its gradient, and the steps that follow that gradient.

They work in float32 on blocks of rows that stay in the cache, with the rows along the vector
lanes. `maps` is a codebook's, flattened to (n_prototypes * (1 + rank), n_coordinates).
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lupi_core.arrays import Floats, Ints
from lupi_core.compiling.jit import kernel
from lupi_core.compiling.lanes import SINGLE_LANES, load, spread, store, where_less

Singles = NDArray[np.float32]

BLOCK = 128
ZERO, HALF, ONE = np.float32(0), np.float32(0.5), np.float32(1)
FRICTION = np.float32(0.1)
# Lower scores would give subnormal numbers, which are slow.
LOWEST_SCORE = np.float32(-50)
LOG2_E, LN_2 = np.float32(np.log2(np.e)), np.float32(np.log(2))
TAYLOR = tuple(np.float32(1 / factorial) for factorial in (720, 120, 24, 6, 2, 1, 1))
SQRT_2, ARTANH = np.float32(np.sqrt(2)), tuple(np.float32(2 / odd) for odd in (7, 5, 3, 1))


@kernel(fastmath=True, inline="always")
def _exp(x: Any) -> Any:
    """Return exp(x) for x <= 0. Unlike a call to the C library, this vectorises."""
    x = max(x, LOWEST_SCORE)
    power = np.floor(x * LOG2_E + HALF)
    rest = x - power * LN_2
    a, b, c, d, e, f, g = TAYLOR
    series = (((((a * rest + b) * rest + c) * rest + d) * rest + e) * rest + f) * rest + g
    return series * np.int32((np.int32(power) + 127) << 23).view(np.float32)


@kernel(fastmath=True)
def _log(x: Any) -> Any:
    """Return log(x) for a normal float32 x > 0, by the series of artanh. This too vectorises."""
    power = np.int32(np.float32(x * SQRT_2).view(np.int32) >> 23) - np.int32(127)
    rest = np.int32(np.float32(x).view(np.int32) - np.int32(power << 23)).view(np.float32)
    ratio = (rest - ONE) / (rest + ONE)
    a, b, c, d = ARTANH
    square = ratio * ratio
    return np.float32(np.int32(power)) * LN_2 + ratio * (
        ((a * square + b) * square + c) * square + d
    )


class _Block(NamedTuple):
    """Work buffers for a block of rows. Zeros pad it to whole lanes, and add nothing to any sum."""

    rows: Singles
    gradient: Singles  # shaped as `maps`, and padded as `rows` is
    # The rest have a column for each row.
    coordinates: Singles
    evidence: Singles
    projections: Singles
    masses: Singles  # unnormalised, by prototype
    class_masses: Singles
    total: Singles  # of the masses, in one row


@kernel()
def _buffers(maps: Singles, owners: Ints, n_rows: int) -> _Block:
    size, width = n_rows + -n_rows % SINGLE_LANES, maps.shape[1] + -maps.shape[1] % SINGLE_LANES
    return _Block(
        np.zeros((size, width), np.float32),
        np.zeros((len(maps), width), np.float32),
        np.zeros((maps.shape[1], size), np.float32),
        np.zeros((owners[-1] + 1, size), np.float32),
        np.zeros((len(maps), size), np.float32),
        np.zeros((len(owners), size), np.float32),
        np.zeros((owners[-1] + 1, size), np.float32),
        np.zeros((1, size), np.float32),
    )


@kernel()
def _product(left: Singles, right: Singles, out: Singles) -> None:
    """Multiply matrices that are too small for BLAS, which would first copy both."""
    last = len(left) - 1
    for column in range(0, right.shape[1], SINGLE_LANES):
        # Four independent sums hide the latency of each.
        for i in range(0, len(left), 4):
            j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
            a = b = c = d = spread(ZERO)
            for inner in range(len(right)):
                factor = load(right, inner, column)
                a += spread(left[i, inner]) * factor
                b += spread(left[j, inner]) * factor
                c += spread(left[k, inner]) * factor
                d += spread(left[m, inner]) * factor
            store(out, i, column, a)
            store(out, j, column, b)
            store(out, k, column, c)
            store(out, m, column, d)


@kernel(fastmath=True)
def _forward(maps: Singles, owners: Ints, rows: Singles, block: _Block) -> None:
    """Fill in the block's projections and masses."""
    _, _, coordinates, _, projections, masses, class_masses, total = block
    size, depth = masses.shape[1], len(maps) // len(owners)
    for k in range(rows.shape[1]):
        for i in range(len(rows)):
            coordinates[k, i] = rows[i, k]
    _product(maps, coordinates, projections)
    for i in range(0, size, SINGLE_LANES):
        highest = spread(np.float32(-1e30))
        for j in range(len(owners)):
            squares = spread(ZERO)
            for k in range(j * depth + 1, (j + 1) * depth):
                along = load(projections, k, i)
                squares += along * along
            score = load(projections, j * depth, i) - spread(HALF) * squares
            store(masses, j, i, score)
            highest = where_less(highest, score, score, highest)
        for j in range(len(owners)):
            store(masses, j, i, load(masses, j, i) - highest)
    flat = masses.ravel()
    for i in range(len(flat)):
        flat[i] = _exp(flat[i])
    for i in range(0, size, SINGLE_LANES):
        of_all = of_class = spread(ZERO)
        for j in range(len(owners)):
            of_class += load(masses, j, i)
            if j + 1 == len(owners) or owners[j + 1] != owners[j]:
                store(class_masses, owners[j], i, of_class)
                of_all, of_class = of_all + of_class, spread(ZERO)
        store(total, 0, i, of_all)


@kernel(fastmath=True)
def _backward(owners: Ints, rows: Singles, seen: Singles, block: _Block) -> None:
    """Fill in the block's evidence and gradient, after `_forward`."""
    padded, gradient, _, evidence, projections, masses, class_masses, total = block
    size, depth = masses.shape[1], len(projections) // len(owners)
    for i in range(len(rows)):
        for k in range(rows.shape[1]):
            padded[i, k] = rows[i, k]
    for c in range(len(evidence)):
        for i in range(len(rows)):
            evidence[c, i] = seen[i, c]
    for i in range(0, size, SINGLE_LANES):
        weight = pull = spread(ZERO)
        for c in range(len(evidence)):
            weight += load(evidence, c, i)
        push = weight / load(total, 0, i)
        for j in range(len(owners)):
            if j == 0 or owners[j] != owners[j - 1]:
                pull = load(evidence, owners[j], i) / load(class_masses, owners[j], i)
            slope = load(masses, j, i) * (push - pull)
            store(projections, j * depth, i, slope)
            for k in range(j * depth + 1, (j + 1) * depth):
                store(projections, k, i, load(projections, k, i) * (spread(ZERO) - slope))
    _product(projections, padded, gradient)


@kernel(fastmath=True)
def cost_and_gradient(
    maps: Singles, owners: Ints, rows: Singles, evidence: Singles
) -> tuple[float, Floats]:
    """Return the cross-entropy, summed over rows, and its gradient with respect to `maps`."""
    block = _buffers(maps, owners, BLOCK)
    cost, gradient = 0.0, np.zeros(block.gradient.size)
    for start in range(0, len(rows), BLOCK):
        own = rows[start : start + BLOCK]
        if len(own) < BLOCK:
            block = _buffers(maps, owners, len(own))
        _forward(maps, owners, own, block)
        _backward(owners, own, evidence[start : start + BLOCK], block)
        _, part, _, seen, _, _, class_masses, total = block
        for c in range(len(seen)):
            of_class = ZERO
            for i in range(len(own)):
                of_class -= seen[c, i] * _log(class_masses[c, i] / total[0, i])
            cost += float(of_class)
        flat = part.ravel()
        for i in range(len(flat)):
            gradient[i] += flat[i]
    return cost, gradient.reshape(block.gradient.shape)[:, : maps.shape[1]]


@kernel(fastmath=True)
def probabilities(maps: Singles, owners: Ints, rows: Singles) -> Singles:
    """Return the class probabilities, as (n_classes, n_rows)."""
    result = np.empty((owners[-1] + 1, len(rows)), np.float32)
    block = _buffers(maps, owners, min(BLOCK, len(rows)))
    for start in range(0, len(rows), BLOCK):
        own = rows[start : start + BLOCK]
        _forward(maps, owners, own, block)
        for c in range(len(result)):
            out, class_mass, total = result[c, start:], block.class_masses[c], block.total[0]
            for i in range(len(own)):
                out[i] = class_mass[i] / total[i]
    return result


@kernel(fastmath=True)
def advance(
    state: Singles,
    owners: Ints,
    precision: Singles,
    rows: Singles,
    evidence: Singles,
    start: int,
    noise: Singles,
    noise_starts: Ints,
    rate: float,
    temperature: float,
    memory: int,
) -> None:
    """Take preconditioned steps with momentum, in place: one for each of `noise_starts`.

    At `temperature` 1 this is stochastic-gradient Hamiltonian Monte Carlo, and at 0 it is
    gradient descent. `state` stacks the parameters, their velocities and their mean
    squared gradients, of which `memory` have been seen. The parameters are one row for each
    class, which is added to the linear term of all its prototypes, and then the maps. Each step
    takes the next block of `rows`, which end with a copy of their first block.
    """
    n_classes, width = evidence.shape[1], rows.shape[1]
    size = min(BLOCK, len(rows) // 2)
    n_rows = len(rows) - size
    parameters, gradient = state[0], np.empty_like(state[0])
    maps = np.empty_like(parameters[n_classes:])
    depth = len(maps) // len(owners)
    block = _buffers(maps, owners, size)
    values, velocity, square = state[0].ravel(), state[1].ravel(), state[2].ravel()
    slopes, penalty = gradient.ravel(), precision.ravel()
    own, summed = values[n_classes * width :], maps.ravel()
    scale, pace, heat = np.float32(n_rows / size), np.float32(rate), np.float32(2 * temperature)
    for step, noise_start in enumerate(noise_starts):
        for i in range(len(summed)):
            summed[i] = own[i]
        for j, c in enumerate(owners):
            for k in range(width):
                maps[j * depth, k] += parameters[c, k]
        first = (start + step * size) % n_rows
        _forward(maps, owners, rows[first : first + size], block)
        _backward(owners, rows[first : first + size], evidence[first : first + size], block)
        for j in range(len(maps)):
            for k in range(width):
                gradient[n_classes + j, k] = block.gradient[j, k]
        gradient[:n_classes] = 0
        for j, c in enumerate(owners):
            for k in range(width):
                gradient[c, k] += gradient[n_classes + j * depth, k]

        forget, kicks = np.float32(max(0.005, 1 / (memory + step + 1))), noise[noise_start:]
        for i in range(len(values)):
            slope = scale * slopes[i]
            square[i] += forget * (slope * slope - square[i])
            length = pace / np.sqrt(square[i] + penalty[i])
            move = np.sqrt(heat * length) * kicks[i] - length * (slope + penalty[i] * values[i])
            velocity[i] += FRICTION * (move - velocity[i])
            values[i] += velocity[i]
