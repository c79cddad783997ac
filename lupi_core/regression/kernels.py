"""The compiled loops of training: the log likelihood, its gradient, and steps that follow it.

They work in float32 on blocks of rows, with the rows along the vector lanes. `maps` has the shape
(DEPTH, n_prototypes, n_coordinates), and its planes are named below.
"""

from typing import Any

import numpy as np

from lupi_core.arrays import Ints
from lupi_core.compiling.jit import kernel
from lupi_core.soft.kernels import Singles, _exp, _product

# A prototype's local line, the logarithm of its width, its linear score, and its metric's rows.
LINE, WIDTH, SCORE, METRIC = range(4)
BLOCK = 128
ZERO, HALF, ONE = np.float32(0), np.float32(0.5), np.float32(1)
FRICTION = np.float32(0.1)
# Student's t with six degrees of freedom has the density PEAK * (1 + t^2 / 6)^-3.5.
PEAK, SIXTH, PULL = np.float32(15 / 16 / np.sqrt(6)), np.float32(1 / 6), np.float32(7 / 6)
# Limits on widths, in units of the quantity's spread. Repeated values would drive them to zero.
NARROWEST, WIDEST_LOG = np.float32(0.002), np.float32(2)
TINY = np.float32(1e-30)


@kernel()
def _room(maps: Singles) -> tuple[Singles, Singles, Singles, Singles, Singles]:
    """Return room for a block's rows, their transpose, projections, sums and gradient."""
    depth, count, width = maps.shape
    padded = width + -width % 16
    return (
        np.zeros((BLOCK, padded), np.float32),
        np.zeros((width, BLOCK), np.float32),
        np.zeros((depth * count, BLOCK), np.float32),
        np.zeros((count + 2, BLOCK), np.float32),
        np.zeros((depth * count, padded), np.float32),
    )


@kernel()
def _transpose(source: Singles, out: Singles) -> None:
    for i in range(len(out)):
        for k in range(out.shape[1]):
            out[i, k] = source[k, i]


@kernel(fastmath=True)
def _forward(maps: Singles, rows: Singles, room: Any) -> None:
    """Project up to a block of rows, leaving widths and shares in the planes of their maps."""
    _, coordinates, projections, sums, _ = room
    depth, count, width = maps.shape
    for k in range(width):
        for i in range(len(rows)):
            coordinates[k, i] = rows[i, k]
    _product(maps.reshape(-1, width), coordinates, projections)
    planes = projections.reshape(depth, -1)
    widths, scores = planes[WIDTH], planes[SCORE]
    for k in range(METRIC, depth):
        along = planes[k]
        for i in range(len(scores)):
            scores[i] -= HALF * along[i] * along[i]
    for i in range(len(widths)):
        widths[i] = NARROWEST + _exp(min(widths[i], WIDEST_LOG))
    shares, highest, total = scores.reshape(count, BLOCK), sums[count], sums[count + 1]
    highest[:], total[:] = -1e30, 0
    for j in range(count):
        for i in range(BLOCK):
            highest[i] = max(highest[i], shares[j, i])
    for j in range(count):
        share = shares[j]
        for i in range(len(share)):
            share[i] = _exp(share[i] - highest[i])
            total[i] += share[i]
    for j in range(count):
        share = shares[j]
        for i in range(len(share)):
            share[i] /= total[i]


@kernel(fastmath=True)
def _slopes(y: Singles, room: Any) -> Singles:
    """Turn the projections into the cost's slopes along them, and return the densities at `y`."""
    _, _, projections, sums, _ = room
    count = len(sums) - 2
    truth = sums[count]
    density: Singles = sums[count + 1]
    density[:] = TINY
    for i in range(len(y)):
        truth[i] = y[i]
    for j in range(count):
        line, width = projections[LINE * count + j], projections[WIDTH * count + j]
        share, part = projections[SCORE * count + j], sums[j]
        for i in range(len(part)):
            sharpness = ONE / width[i]
            t = (truth[i] - line[i]) * sharpness
            fall = ONE / (ONE + SIXTH * t * t)
            part[i] = PEAK * share[i] * sharpness * fall * fall * fall * np.sqrt(fall)
            density[i] += part[i]
            line[i] = -PULL * fall * t * sharpness
            width[i] = (ONE - PULL * fall * t * t) * (ONE - NARROWEST * sharpness)
    for j in range(count):
        line, width = projections[LINE * count + j], projections[WIDTH * count + j]
        share, part = projections[SCORE * count + j], sums[j]
        for i in range(len(part)):
            owed = part[i] / density[i]
            line[i] *= owed
            width[i] *= owed
            share[i] -= owed
    planes = projections.reshape(-1, count * BLOCK)
    scores = planes[SCORE]
    for k in range(METRIC, len(planes)):
        along = planes[k]
        for i in range(len(scores)):
            along[i] *= -scores[i]
    return density


@kernel(fastmath=True)
def components(maps: Singles, rows: Singles) -> Singles:
    """Return every prototype's line, width and share, as (n_rows, 3, n_prototypes)."""
    count, room = maps.shape[1], _room(maps)
    result = np.empty((len(rows), METRIC * count), np.float32)
    for start in range(0, len(rows), BLOCK):
        _forward(maps, rows[start : start + BLOCK], room)
        _transpose(room[2], result[start : start + BLOCK])
    return result.reshape(len(rows), METRIC, count)


@kernel(fastmath=True)
def likelihood(maps: Singles, rows: Singles, y: Singles) -> tuple[Singles, Singles]:
    """Return each row's density at `y`, and the slopes of its cost along the maps' projections."""
    room = _room(maps)
    densities, slopes = np.empty_like(y), np.empty((len(rows), len(room[2])), np.float32)
    for start in range(0, len(rows), BLOCK):
        _forward(maps, rows[start : start + BLOCK], room)
        found = _slopes(y[start : start + BLOCK], room)
        for i in range(min(BLOCK, len(rows) - start)):
            densities[start + i] = found[i]
        _transpose(room[2], slopes[start : start + BLOCK])
    return densities, slopes


@kernel(fastmath=True)
def advance(
    state: Singles,
    precision: Singles,
    rows: Singles,
    y: Singles,
    scale: float,
    start: int,
    noise: Singles,
    noise_starts: Ints,
    rates: Singles,
    temperature: float,
    memory: int,
) -> None:
    """Take preconditioned steps with momentum, in place: one for each of `noise_starts`.

    At `temperature` 1 this is stochastic-gradient Hamiltonian Monte Carlo, and at 0 it is gradient
    descent. `state` stacks the parameters, their velocities and their mean squared gradients, of
    which `memory` have been seen. The parameters are the maps, with a last prototype that is
    added to all the others. Each step takes the next block of `rows`, whose gradient counts
    `scale` times.
    """
    parameters, gradient = state[0], np.zeros_like(state[0])
    depth, count, width = len(parameters), parameters.shape[1] - 1, rows.shape[1]
    maps = np.empty((depth, count, width), np.float32)
    padded, _, projections, _, summed = room = _room(maps)
    values, velocity, square = state[0].ravel(), state[1].ravel(), state[2].ravel()
    slopes, penalty = gradient.ravel(), precision.ravel()
    pace, heat, weight = rates.ravel(), np.float32(2 * temperature), np.float32(scale)
    for step, noise_start in enumerate(noise_starts):
        for plane in range(depth):
            shared = ONE if plane < SCORE else ZERO
            for j in range(count):
                for k in range(width):
                    maps[plane, j, k] = (
                        parameters[plane, j, k] + shared * parameters[plane, count, k]
                    )
        first = (start + step) % (len(rows) // BLOCK) * BLOCK
        _forward(maps, rows[first : first + BLOCK], room)
        _slopes(y[first : first + BLOCK], room)
        for i in range(BLOCK):
            for k in range(width):
                padded[i, k] = rows[first + i, k]
        _product(projections, padded, summed)
        for plane in range(depth):
            for j in range(count):
                for k in range(width):
                    gradient[plane, j, k] = weight * summed[plane * count + j, k]
        for plane in (LINE, WIDTH):
            gradient[plane, count] = 0
            for j in range(count):
                for k in range(width):
                    gradient[plane, count, k] += gradient[plane, j, k]

        forget, kicks = np.float32(max(0.005, 1 / (memory + step + 1))), noise[noise_start:]
        for i in range(len(values)):
            square[i] += forget * (slopes[i] * slopes[i] - square[i])
            length = pace[i] / np.sqrt(square[i] + penalty[i])
            move = np.sqrt(heat * length) * kicks[i] - length * (slopes[i] + penalty[i] * values[i])
            velocity[i] += FRICTION * (move - velocity[i])
            values[i] += velocity[i]
