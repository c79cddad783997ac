"""The precision matrix, the prior of every learned metric, and the coordinates it whitens."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from lupi_core.arrays import Floats
from lupi_core.glossary import documented
from lupi_core.pairs.moments import Moments, pool
from lupi_core.pairs.rows import BlockedRows, Part, check_finite, check_matrix

if TYPE_CHECKING:
    from distributed import Client

# Directions of the correlation matrix with less than this share of the largest variance are empty.
RANK_TOLERANCE = 1e-10
# With fewer rows a column than this, the smallest variances are mostly sampling noise.
SHRINK_BELOW = 2


class MetricWarning(UserWarning):
    """A metric was learned, but not quite as asked."""


def warn(message: str) -> None:
    warnings.warn(message, MetricWarning, stacklevel=3)


@dataclass(frozen=True)
class Whitener:
    """Coordinates in which the precision matrix is the identity."""

    mean: Floats
    basis: Floats  # (rank, n_features)
    axes: Floats  # (n_features, rank), orthonormal: from whitened coordinates to the columns

    @classmethod
    def of(
        cls,
        moments: Moments,
        name: str,
        shrinkage: float = 0.0,
        *,
        shared_unit: bool = True,
        report: Callable[[str], None] = warn,
    ) -> Whitener:
        """Whiten a covariance, after moving it by the share `shrinkage` toward the identity.

        The identity is scaled to the mean variance. Without `shared_unit`, as for columns in
        unrelated units, it is that of the standardised columns.
        """
        if not np.isfinite(moments.scatter).all():
            raise ValueError(f"the variance of {name} overflows float64; rescale the columns")
        varying = moments.varying
        if not varying.any():
            raise ValueError(f"every column of {name} is constant, so no rows can be told apart")
        if not varying.all():
            report(f"constant columns of {name} are given no weight")
        scatter = moments.scatter[np.ix_(varying, varying)]
        norms = np.sqrt(scatter.diagonal())
        variances, vectors = np.linalg.eigh(scatter / np.outer(norms, norms))
        if moments.count < SHRINK_BELOW * len(variances):
            if not shrinkage:
                report(f"{name} has too few rows for its columns; its correlations are shrunk")
            variances = _shrink(variances, moments.count)
        if shrinkage:
            correlation = (vectors * variances) @ vectors.T
            target = np.mean(norms**2) if shared_unit else norms**2
            scatter = (1 - shrinkage) * correlation * np.outer(norms, norms)
            scatter += shrinkage * target * np.eye(len(norms))
            norms = np.sqrt(scatter.diagonal())
            variances, vectors = np.linalg.eigh(scatter / np.outer(norms, norms))
        filled = variances > RANK_TOLERANCE * variances[-1]
        if not filled.all():
            report(
                f"columns of {name} are linearly dependent; the empty directions are projected out"
            )

        axes = np.zeros((len(varying), filled.sum()))
        axes[varying] = vectors[:, filled]
        basis = (axes / np.sqrt(variances[filled])).T.copy()
        basis[:, varying] *= np.sqrt(moments.count - 1) / norms
        return cls(moments.mean, basis, axes)

    @property
    def rank(self) -> int:
        return len(self.basis)

    @property
    def precision(self) -> Floats:
        return self.basis.T @ self.basis

    def apply(self, block: Floats) -> Floats:
        return (block - self.mean) @ self.basis.T


def _shrink(variances: Floats, count: int) -> Floats:
    """Move a correlation matrix's eigenvalues towards 1 by the oracle approximating weight."""
    m, squares = len(variances), variances @ variances
    excess = count * (squares - m)
    weight = (squares + m**2) / max(excess, squares + m**2)
    return np.asarray((1 - weight) * variances + weight)


@documented
def precision_matrix(points: Any, *, client: Client | None = None) -> Floats:
    """Return the inverse covariance of a NumPy or Dask array, read in blocks.

    Constant columns get no weight, and directions emptied by dependent columns are projected
    out. With fewer than two rows a column, correlations are shrunk towards zero. Each case gives
    a `MetricWarning`, and none makes distances depend on the units of the columns.

    Returns
    -------
    ndarray of shape (n_features, n_features)
        The precision matrix.

    Examples
    --------
    >>> from lupi_core.metrics import precision_matrix
    >>> precision_matrix([[0.0], [2.0], [4.0]]).round(6).tolist()
    [[0.25]]
    """
    rows = BlockedRows.of(check_matrix(points, "points"), client=client)
    return whiten_rows(rows, "points").precision


def whiten_rows(rows: BlockedRows, name: str, shrinkage: float = 0.0) -> Whitener:
    return Whitener.of(pool(rows.map(partial(_part_moments, name))), name, shrinkage)


def _part_moments(name: str, part: Part) -> Moments:
    return pool(Moments.of(check_finite(block, name)) for block in part)
