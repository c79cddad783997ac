"""The compiled loops: the cross-entropy and its gradient, and the optimiser that calls them.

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
def descend(
    maps: Singles,
    owners: Indices,
    precision: Singles,
    rows: Singles,
    evidence: Singles,
    starts: Indices,
    rates: Singles,
) -> None:
    """Minimise the penalised cross-entropy in place by Adam, a block of shuffled rows a step."""
    size = min(BLOCK, len(rows))
    work = _workspace(maps, owners, evidence.shape[1], size)
    gradient = np.empty_like(maps)
    values, slopes, penalty = maps.ravel(), gradient.ravel(), precision.ravel()
    mean, square = np.zeros_like(values), np.zeros_like(values)
    scale = np.float32(len(rows) / size)
    for step, start in enumerate(starts):
        block = rows[start : start + size]
        _forward(maps, owners, block, work)
        _backward(owners, block, evidence[start : start + size], work, gradient)
        fast, slow = np.float32(max(0.1, 1 / (step + 1))), np.float32(max(0.01, 1 / (step + 1)))
        for i in range(len(values)):
            slope = scale * slopes[i] + penalty[i] * values[i]
            mean[i] += fast * (slope - mean[i])
            square[i] += slow * (slope * slope - square[i])
            values[i] -= rates[step] * mean[i] / (np.sqrt(square[i]) + np.float32(1e-6))
