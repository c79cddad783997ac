"""The map C -> sum of (x'Cx) xx' on symmetric matrices: the curvature of both metrics' costs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from lupi_core.arrays import Floats, Ints
from lupi_core.compiling.jit import kernel

Operator = Callable[[Floats], Floats]

# Up to this many columns it pays to store the map (2 MB); beyond, rows are read at each use.
MAX_STORED_RANK = 32
PRODUCT_ROWS = 512


def weighted_scatter(points: Floats, metric: Floats) -> Floats:
    """Apply the map straight from the rows."""
    return np.asarray((points.T * np.einsum("ij,ij->i", points @ metric, points)) @ points)


@dataclass(frozen=True)
class Quartic:
    """The map stored as fourth moments, which act on the upper triangle of C."""

    moments: Floats

    @classmethod
    def of(cls, columns: Floats) -> "Quartic":
        """Sum over points given as the columns of a matrix."""
        size = len(columns) * (len(columns) + 1) // 2
        moments = np.zeros((size, size))
        for start in range(0, columns.shape[1], PRODUCT_ROWS):
            products = _products(columns[:, start : start + PRODUCT_ROWS].copy())
            moments += products @ products.T
        return cls(moments)

    def __add__(self, other: "Quartic") -> "Quartic":
        return Quartic(self.moments + other.moments)

    def __call__(self, metric: Floats) -> Floats:
        pack, unpack, copies = _triangle(len(metric))
        return (self.moments @ (metric.take(pack) * copies))[unpack]

    def solve_shifted(self, shift: float, target: Floats) -> Floats:
        """Return the C with self(C) + shift * C = target."""
        pack, unpack, copies = _triangle(len(target))
        system = self.moments * copies + shift * np.eye(len(pack))
        return np.asarray(np.linalg.solve(system, target.take(pack))[unpack], dtype=np.float64)


def solve_symmetric(
    operator: Operator, target: Floats, start: Floats | None = None, *, rtol: float, max_iter: int
) -> tuple[Floats, int]:
    """Solve operator(C) = target by conjugate gradients, and count the iterations."""
    steps = []

    def symmetric(flat: Floats) -> Floats:
        matrix = flat.reshape(target.shape)
        return (matrix + matrix.T) / 2

    system = LinearOperator(
        (target.size, target.size), lambda flat: operator(symmetric(flat)).ravel(), dtype=float
    )
    flat, _ = cg(
        system,
        symmetric(target).ravel(),
        None if start is None else start.ravel(),
        rtol=rtol,
        maxiter=max_iter,
        callback=lambda _: steps.append(1),
    )
    return symmetric(flat), len(steps)


@cache
def _triangle(rank: int) -> tuple[Ints, Ints, Floats]:
    """Return indices to the upper triangle and back, and how often each entry occurs."""
    a, b = np.triu_indices(rank)
    unpack = np.empty((rank, rank), dtype=np.int64)
    unpack[a, b] = unpack[b, a] = np.arange(len(a))
    return a * rank + b, unpack, np.where(a == b, 1.0, 2.0)


@kernel()
def _products(columns: Floats) -> Floats:
    """Multiply every two coordinates, in the order of `np.triu_indices`."""
    rank, n_points = columns.shape
    products = np.empty((rank * (rank + 1) // 2, n_points))
    index = 0
    for a in range(rank):
        for b in range(a, rank):
            for i in range(n_points):
                products[index, i] = columns[a, i] * columns[b, i]
            index += 1
    return products
