"""The compiled loops: the cross-entropy, its gradient, and the steps that follow that gradient.

They work in float32 on blocks of rows that stay in the cache, with the rows along the vector
lanes. `maps` is a codebook's, flattened to (n_prototypes * (1 + rank), n_coordinates).
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lupi_core.jit import kernel

Singles = NDArray[np.float32]
Indices = NDArray[np.intp]

BLOCK = 128
ZERO, HALF, ONE = np.float32(0), np.float32(0.5), np.float32(1)
FRICTION = np.float32(0.1)
# Lower scores would give subnormal numbers, which are slow.
LOWEST_SCORE = np.float32(-50)
LOG2_E, LN_2 = np.float32(np.log2(np.e)), np.float32(np.log(2))
TAYLOR = tuple(np.float32(1 / factorial) for factorial in (720, 120, 24, 6, 2, 1, 1))


@kernel(fastmath=True, inline="always")
def _exp(x: Any) -> Any:
    """Return exp(x) for x <= 0. Unlike a call to the C library, this vectorises."""
    x = max(x, LOWEST_SCORE)
    power = np.floor(x * LOG2_E + HALF)
    rest = x - power * LN_2
    a, b, c, d, e, f, g = TAYLOR
    series = (((((a * rest + b) * rest + c) * rest + d) * rest + e) * rest + f) * rest + g
    return series * np.int32((np.int32(power) + 127) << 23).view(np.float32)


@kernel()
def _workspace(maps: Singles, owners: Indices, n_classes: int, size: int) -> tuple[Singles, ...]:
    return (
        np.empty((len(maps), size), np.float32),
        np.empty((len(owners), size), np.float32),
        np.empty((n_classes, size), np.float32),
        np.empty((n_classes, size), np.float32),
        np.empty((2, size), np.float32),
    )


@kernel(fastmath=True)
def _forward(maps: Singles, owners: Indices, rows: Singles, work: tuple[Singles, ...]) -> None:
    """Fill `work` with projections, and the unnormalised mass of each prototype and class."""
    projections, masses, class_masses, _, spare = work
    size, depth = len(rows), len(maps) // len(owners)
    highest, total = spare[0], spare[1]
    np.dot(maps, rows.T, projections)
    highest[:] = -1e30
    for j in range(len(owners)):
        score, linear = masses[j], projections[j * depth]
        for i in range(size):
            score[i] = linear[i]
        for k in range(1, depth):
            along = projections[j * depth + k]
            for i in range(size):
                score[i] -= HALF * along[i] * along[i]
        for i in range(size):
            highest[i] = max(highest[i], score[i])
    class_masses[:] = 0
    for j in range(len(owners)):
        mass, class_mass = masses[j], class_masses[owners[j]]
        for i in range(size):
            mass[i] = _exp(mass[i] - highest[i])
            class_mass[i] += mass[i]
    total[:] = 0
    for c in range(len(class_masses)):
        for i in range(size):
            total[i] += class_masses[c, i]


@kernel(fastmath=True)
def _backward(
    owners: Indices, rows: Singles, evidence: Singles, work: tuple[Singles, ...], gradient: Singles
) -> None:
    """Write a block's gradient, after `_forward`."""
    projections, masses, class_masses, pulls, spare = work
    size, depth = len(rows), len(projections) // len(owners)
    weight, total = spare[0], spare[1]
    weight[:] = 0
    for c in range(len(pulls)):
        for i in range(size):
            pulls[c, i] = evidence[i, c]
            weight[i] += evidence[i, c]
    for c in range(len(pulls)):
        pull, class_mass = pulls[c], class_masses[c]
        for i in range(size):
            pull[i] = weight[i] / total[i] - pull[i] / class_mass[i]
    for j in range(len(owners)):
        slope, mass, pull = projections[j * depth], masses[j], pulls[owners[j]]
        for i in range(size):
            slope[i] = mass[i] * pull[i]
        for k in range(1, depth):
            along = projections[j * depth + k]
            for i in range(size):
                along[i] *= -slope[i]
    np.dot(projections, rows, gradient)


@kernel(fastmath=True)
def cost_and_gradient(
    maps: Singles, owners: Indices, rows: Singles, evidence: Singles
) -> tuple[float, NDArray[np.float64]]:
    """Return the cross-entropy, summed over rows, and its gradient with respect to `maps`."""
    n_classes = evidence.shape[1]
    cost, gradient, part = 0.0, np.zeros(maps.shape), np.empty_like(maps)
    work = _workspace(maps, owners, n_classes, 2 * BLOCK)
    for start in range(0, len(rows), 2 * BLOCK):
        block, seen = rows[start : start + 2 * BLOCK], evidence[start : start + 2 * BLOCK]
        if len(block) < 2 * BLOCK:
            work = _workspace(maps, owners, n_classes, len(block))
        _forward(maps, owners, block, work)
        class_masses, total = work[2], work[4][1]
        for i in range(len(block)):
            for c in range(n_classes):
                if seen[i, c] > 0:
                    cost -= seen[i, c] * np.log(class_masses[c, i] / total[i])
        _backward(owners, block, seen, work, part)
        gradient += part
    return cost, gradient


@kernel(fastmath=True)
def probabilities(maps: Singles, owners: Indices, rows: Singles) -> Singles:
    """Return the class probabilities, as (n_classes, n_rows)."""
    n_classes = owners[-1] + 1
    result = np.empty((n_classes, len(rows)), np.float32)
    work = _workspace(maps, owners, n_classes, 2 * BLOCK)
    for start in range(0, len(rows), 2 * BLOCK):
        block = rows[start : start + 2 * BLOCK]
        if len(block) < 2 * BLOCK:
            work = _workspace(maps, owners, n_classes, len(block))
        _forward(maps, owners, block, work)
        for c in range(n_classes):
            out, class_mass, total = result[c, start:], work[2][c], work[4][1]
            for i in range(len(block)):
                out[i] = class_mass[i] / total[i]
    return result


@kernel(fastmath=True)
def advance(
    state: Singles,
    owners: Indices,
    precision: Singles,
    rows: Singles,
    evidence: Singles,
    start: int,
    noise: Singles,
    noise_starts: Indices,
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
    work = _workspace(maps, owners, n_classes, size)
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
        block = rows[first : first + size]
        _forward(maps, owners, block, work)
        _backward(owners, block, evidence[first : first + size], work, gradient[n_classes:])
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
