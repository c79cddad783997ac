"""Kernel functions, evaluated a tile at a time so that no large matrix is ever held."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lupi_core.arrays import Floats
from lupi_core.compiling.jit import kernel

KERNELS = ("linear", "poly", "rbf")
TILE_SIDE = 192  # a tile stays in the processor's cache between its three passes
TAYLOR = tuple((1 / math.factorial(k), 1 / math.factorial(k + 1)) for k in range(12, -1, -2))
ROUNDER = 1.5 * 2**52  # adding it leaves the nearest integer in a float's last bits


class Kernel(NamedTuple):
    """A kernel with its parameters, which mean what they do in scikit-learn."""

    name: str
    gamma: float
    degree: int
    coef0: float

    def add_matrix(self, points: Floats, weight: float, out: Floats) -> None:
        """Add weight * k(points_i, points_j) to `out`."""
        if not len(points):
            return
        left, right = self._factors(points, points)
        factor = np.ascontiguousarray(right.T)
        for rows in _slices(len(points), max(TILE_SIDE**2 // len(points), 16)):
            strip = self._finish(left[rows] @ factor)
            out[rows] += strip if weight == 1 else weight * strip

    def expand(self, points: Floats, centres: Floats, weights: Floats) -> Floats:
        """Return sum_j k(points_i, centres_j) weights_j; `weights` may have several columns."""
        if self.name == "linear":
            return points @ (centres.T @ weights)
        sums = np.zeros((len(points), *weights.shape[1:]))
        if len(centres):
            for chunk in _slices(len(points), 1 << 14):
                self._add_tiles(*self._factors(points[chunk], centres), weights, sums[chunk])
        return sums

    def _add_tiles(self, left: Floats, right: Floats, weights: Floats, sums: Floats) -> None:
        width = min(len(right), TILE_SIDE)
        for columns in _slices(len(right), width):
            factor = np.ascontiguousarray(right[columns].T)
            for rows in _slices(len(left), TILE_SIDE**2 // width):
                sums[rows] += self._finish(left[rows] @ factor) @ weights[columns]

    def _factors(self, left: Floats, right: Floats) -> tuple[Floats, Floats]:
        """Return two matrices whose product is the argument of the power or the exponential."""
        if self.name == "linear":
            return left, right
        left_ones, right_ones = np.ones(len(left)), np.ones(len(right))
        if self.name == "poly":
            return (
                np.column_stack([self.gamma * left, self.coef0 * left_ones]),
                np.column_stack([right, right_ones]),
            )
        # Centring keeps 2ab - aa - bb from cancelling far from the origin.
        centre, scale = right.mean(axis=0), math.sqrt(self.gamma)
        left, right = scale * (left - centre), scale * (right - centre)
        return (
            np.column_stack([2 * left, -np.einsum("ij,ij->i", left, left), left_ones]),
            np.column_stack([right, right_ones, -np.einsum("ij,ij->i", right, right)]),
        )

    def _finish(self, products: Floats) -> Floats:
        if self.name == "rbf":
            _exponentiate(products.reshape(-1))
        elif self.name == "poly":
            base = products.copy()
            for _ in range(self.degree - 1):  # many times faster than pow
                products *= base
        return products


def resolve_gamma(gamma: float | str, points: Floats) -> float:
    """Turn "scale" and "auto" into numbers, as scikit-learn's SVC does."""
    if not isinstance(gamma, str):
        return float(gamma)
    if points.size == 0 or np.ptp(points) == 0:
        return 1.0
    return 1 / float(points.shape[1] * (points.var() if gamma == "scale" else 1))


def _slices(length: int, step: int) -> Iterator[slice]:
    return (slice(start, start + step) for start in range(0, length, step))


@kernel(fastmath={"contract"})
def _exponentiate(values: Floats) -> None:
    """Replace each x <= 0 by exp(x) = 2**n exp(r), with a Taylor series for the small r.

    Unlike the library's exp this vectorises, and it is most of the cost of a kernel value.
    """
    for i in range(len(values)):
        x = min(max(values[i], -100.0), 0.0)  # clipped, to avoid slow denormal numbers
        shifted = x * (1 / math.log(2)) + ROUNDER
        r = x - (shifted - ROUNDER) * math.log(2)
        even = odd = 0.0
        for even_term, odd_term in TAYLOR:
            even, odd = even * (r * r) + even_term, odd * (r * r) + odd_term
        two_to_n = np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64)
        values[i] = (even + r * odd) * two_to_n
