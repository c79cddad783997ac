"""Compiled functions of one mixture of Student's t with six degrees of freedom for each row.

That distribution has heavy tails, and a cumulative distribution that is algebraic and so
vectorises. `parts` has the shape (n_rows, 3, n_components): centres, widths and shares. A row's
mixture is cut off at its two `limits`.
"""

import numpy as np

from lupi_core.arrays import Bools, Floats
from lupi_core.compiling.jit import kernel
from lupi_core.soft.kernels import Singles

ONE, SIX, LEAST_KEPT = np.float32(1), np.float32(6), np.float32(0.25)
ODD_TERMS = tuple(np.float32(term / 16) for term in (15, -10, 3))
TOLERANCE, MOST_STEPS = 1e-5, 50
# Lighter components are not searched for peaks.
LEAST_SHARE = 0.01
# Peaks are rivals if the density between them falls below this share of both, and there is this
# much probability on either side.
VALLEY, RIVAL_SHARE = 0.5, 0.1
GOLDEN, GOLDEN_STEPS = (3 - np.sqrt(5)) / 2, 14


@kernel(fastmath=True, inline="always")
def _at(parts: Singles, row: int, where: float) -> tuple[float, float]:
    """Return the cumulative probability and the density, before the cut."""
    a, b, c = ODD_TERMS
    point, below, density = np.float32(where), np.float32(0), np.float32(0)
    for j in range(parts.shape[2]):
        offset, width = point - parts[row, 0, j], parts[row, 1, j]
        inverse = ONE / np.sqrt(SIX * width * width + offset * offset)
        sine, rest = offset * inverse, SIX * (width * inverse) * (width * inverse)
        below += parts[row, 2, j] * sine * (a + sine * sine * (b + sine * sine * c))
        density += parts[row, 2, j] * rest * rest * rest * inverse
    return 0.5 + float(below), float(a * density)


@kernel(fastmath=True, inline="always")
def _kept(parts: Singles, limits: Floats, row: int) -> tuple[float, float]:
    """Return the probability below the lower limit, and that between the limits."""
    lost = _at(parts, row, limits[row, 0])[0]
    return lost, max(_at(parts, row, limits[row, 1])[0] - lost, 1e-6)


@kernel(fastmath=True)
def restore_shares(parts: Singles, limits: Floats) -> None:
    """Make up, in place, for what the cut takes from a component that lies at a limit."""
    a, b, c = ODD_TERMS
    for row in range(len(parts)):
        low, high, total = np.float32(limits[row, 0]), np.float32(limits[row, 1]), np.float32(0)
        for j in range(parts.shape[2]):
            square, kept = SIX * parts[row, 1, j] ** 2, np.float32(0)
            for offset in (high - parts[row, 0, j], parts[row, 0, j] - low):
                sine = offset / np.sqrt(square + offset * offset)
                kept += sine * (a + sine * sine * (b + sine * sine * c))
            parts[row, 2, j] /= max(kept, LEAST_KEPT)
            total += parts[row, 2, j]
        for j in range(parts.shape[2]):
            parts[row, 2, j] /= total


@kernel(fastmath=True)
def evaluate(parts: Singles, limits: Floats, points: Floats) -> tuple[Floats, Floats]:
    """Return the cumulative probabilities and the densities at each row's finite `points`."""
    below, densities = np.zeros(points.shape), np.zeros(points.shape)
    for row in range(len(parts)):
        lost, kept = _kept(parts, limits, row)
        for k in range(points.shape[1]):
            if points[row, k] > limits[row, 1]:
                below[row, k] = 1
            elif points[row, k] >= limits[row, 0]:
                total, density = _at(parts, row, points[row, k])
                below[row, k] = min(max((total - lost) / kept, 0), 1)
                densities[row, k] = density / kept
    return below, densities


@kernel(fastmath=True)
def quantiles(parts: Singles, limits: Floats, levels: Floats) -> Floats:
    """Return each row's quantiles, by Newton's method within a shrinking bracket."""
    result = np.empty(levels.shape)
    for row in range(len(parts)):
        lost, kept = _kept(parts, limits, row)
        mean = np.float32(0)
        for j in range(parts.shape[2]):
            mean += parts[row, 2, j] * parts[row, 0, j]
        point = min(max(float(mean), limits[row, 0]), limits[row, 1])
        below, density = _at(parts, row, point)
        for k in range(levels.shape[1]):
            low, high, wanted = limits[row, 0], limits[row, 1], lost + kept * levels[row, k]
            for _ in range(MOST_STEPS):
                if abs(below - wanted) < TOLERANCE * kept:
                    break
                low, high = (point, high) if below < wanted else (low, point)
                point += (wanted - below) / (density + 1e-20)
                if not low < point < high:
                    point = (low + high) / 2
                below, density = _at(parts, row, point)
            result[row, k] = point
    return result


@kernel(fastmath=True)
def peaks(parts: Singles, limits: Floats) -> tuple[Floats, Bools]:
    """Return where the density of each row's sinh is highest, and whether it has rival peaks."""
    modes, rivals = np.empty(len(parts)), np.zeros(len(parts), np.bool_)
    points, below, heights = np.empty((3, 2 * parts.shape[2] + 3))
    for row in range(len(parts)):
        # Look at the limits, at the heavier centres in order, and halfway between neighbours.
        points[0], last = limits[row, 0], 2
        for j in range(parts.shape[2]):
            centre = parts[row, 0, j]
            if parts[row, 2, j] > LEAST_SHARE and limits[row, 0] < centre < limits[row, 1]:
                place = last
                while points[place - 2] > centre:
                    points[place], place = points[place - 2], place - 2
                points[place], last = centre, last + 2
        points[last] = limits[row, 1]
        for k in range(1, last, 2):
            points[k] = (points[k - 1] + points[k + 1]) / 2
        best = 0
        for k in range(last + 1):
            below[k], density = _at(parts, row, points[k])
            heights[k] = density / _cosh(points[k])
            best = k if heights[k] > heights[best] else best
        for start, step in ((0, 1), (last, -1)):
            outer = 0.0
            for k in range(start, best, step):
                outer = max(outer, heights[k])
                share = (below[k] - below[0]) / max(below[last] - below[0], 1e-6)
                if heights[k] < VALLEY * outer and min(share, 1 - share) > RIVAL_SHARE:
                    rivals[row] = True
        low, high = points[max(best - 1, 0)], points[min(best + 1, last)]
        mode, height = points[best], heights[best]
        for _ in range(GOLDEN_STEPS):
            trial = mode + GOLDEN * ((high if high - mode > mode - low else low) - mode)
            there = _at(parts, row, trial)[1] / _cosh(trial)
            if there > height:
                mode, trial, height = trial, mode, there
            low, high = (trial, high) if trial < mode else (low, trial)
        modes[row] = mode
    return modes, rivals


@kernel(fastmath=True, inline="always")
def _cosh(x: float) -> float:
    grown = float(np.exp(np.float32(x)))
    return (grown + 1 / grown) / 2
