"""Coordinates in which a metric is Euclidean, and distances between chosen pairs.

Every kernel in this package adds squares in column order with no fused multiply-add. A pair
therefore has the same bits in every pass, on every processor, and in SciPy's `pdist`.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from lupi_core.arrays import Floats, Ints
from lupi_core.compiling.jit import kernel
from lupi_core.pairs.rows import BlockedRows, check_finite


@dataclass(frozen=True)
class Coordinates:
    """The map (x - origin) @ root, where root @ root.T is the metric; by default, no change."""

    origin: Floats | None = None
    root: Floats | None = None

    @classmethod
    def of(cls, rows: BlockedRows, metric: ArrayLike | None) -> "Coordinates":
        if metric is None:
            return cls()
        root = matrix_root(metric, rows.n_columns, "metric")
        # An origin among the rows keeps a large offset out of the products.
        return cls(np.median(check_finite(rows.first_block(), "points"), axis=0), root)

    def apply(self, block: Floats) -> Floats:
        check_finite(block, "points")
        if self.origin is None or self.root is None:
            return block
        return check_finite(_project(block, self.origin, self.root), "points times the metric")


def matrix_root(matrix: ArrayLike, size: int, name: str) -> Floats:
    """Return R with R @ R.T equal to a positive semidefinite matrix."""
    matrix = check_finite(np.asarray(matrix, dtype=np.float64), name)
    if matrix.shape != (size, size):
        raise ValueError(f"{name} must be {size} x {size}, one row a column; got {matrix.shape}")
    # A unit diagonal stops columns in small units from drowning in the others' rounding.
    scale = np.sqrt(np.abs(matrix.diagonal()))
    scale[scale == 0] = 1
    scaled = matrix / np.outer(scale, scale)
    values, vectors = np.linalg.eigh((scaled + scaled.T) / 2)
    if np.abs(scaled - scaled.T).max() > 1e-6 or values[0] < -1e-8 * values[-1]:
        raise ValueError(f"{name} must be symmetric and positive semidefinite")
    return np.ascontiguousarray(scale[:, None] * vectors * np.sqrt(values.clip(min=0)))


@kernel()
def _project(block: Floats, origin: Floats, root: Floats) -> Floats:
    # Not BLAS, whose rounding depends on the processor and on where a row lies in its block.
    projected = np.zeros((len(block), root.shape[1]))
    for i in range(len(block)):
        for k in range(len(origin)):
            centred = block[i, k] - origin[k]
            for c in range(root.shape[1]):
                projected[i, c] += centred * root[k, c]
    return projected


@kernel()
def pair_distances(points: Floats, first: Ints, second: Ints) -> Floats:
    distances = np.empty(len(first))
    for pair in range(len(first)):
        i, j = first[pair], second[pair]
        total = 0.0
        for k in range(points.shape[1]):
            total += (points[i, k] - points[j, k]) ** 2
        distances[pair] = total
    return distances


@kernel()
def squared_lengths(differences: Floats) -> Floats:
    lengths = np.zeros(len(differences))
    for pair in range(len(differences)):
        for k in range(differences.shape[1]):
            lengths[pair] += differences[pair, k] ** 2
    return lengths
