"""Sums over all pairs of rows, reduced exactly to sums over rows.

For centred rows x and z, with e = x_i - x_j, b_i = z_i' B z_i, Sxx = X'X and Sxz = X'Z:

    sum over i < j of d_B(z_i, z_j) e e'  =  n sum_i b_i x_i x_i' + tr(B Szz) Sxx + 2 Sxz B Sxz'

Rows hold the features, then the privileged columns. Everything here is in whitened coordinates.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce
from operator import add

import numpy as np

from lupi_core.arrays import Floats
from lupi_core.metrics.precision import Whitener
from lupi_core.metrics.quartic import MAX_STORED_RANK, Operator, Quartic, weighted_scatter
from lupi_core.pairs.moments import Moments
from lupi_core.pairs.rows import BlockedRows, Part


def with_privileged(block: Floats, n_features: int) -> Floats:
    missing = np.isnan(block[:, n_features:])
    return block[~missing.any(axis=1)] if missing.any() else block


@dataclass(frozen=True)
class Group:
    """The rows whose pairs a term of the cost averages over."""

    moments: Moments
    whitener: Whitener
    privileged_only: bool

    @property
    def n_features(self) -> int:
        return len(self.whitener.mean)

    @property
    def n_pairs(self) -> float:
        return self.moments.count * (self.moments.count - 1) / 2

    @property
    def scatter(self) -> Floats:
        basis, m = self.whitener.basis, self.n_features
        return basis @ self.moments.scatter[:m, :m] @ basis.T

    def blocks(self, part: Part) -> Iterator[tuple[Floats, Floats]]:
        """Yield whitened features beside the other columns, both centred over the group."""
        m, mean = self.n_features, self.moments.mean
        for block in part:
            chosen = with_privileged(block, m) if self.privileged_only else block
            centred = chosen[:, : len(mean)] - mean
            yield centred[:, :m] @ self.whitener.basis.T, centred[:, m:]


def mean_operator(rows: BlockedRows, group: Group) -> Operator:
    """Return the map from a symmetric C to the mean over pairs of d_C(x_i, x_j) e e'."""
    scatter = group.scatter
    stored = None
    if group.whitener.rank <= MAX_STORED_RANK:
        stored = reduce(add, rows.map(partial(_fourth_moments, group)))

    def apply(metric: Floats) -> Floats:
        if stored:
            weighted = stored(metric)
        else:
            weighted = reduce(add, rows.map(partial(_weighted_by_features, group, metric)))
        total = group.moments.count * weighted + np.vdot(metric, scatter) * scatter
        return np.asarray((total + 2 * scatter @ metric @ scatter) / group.n_pairs)

    return apply


def mean_privileged(rows: BlockedRows, group: Group, teacher: Whitener) -> tuple[Floats, float]:
    """Return the mean over pairs of d_M*(z_i, z_j) e e', and alpha = D / D*."""
    m, scatter = group.n_features, group.moments.scatter
    weighted = sum(rows.map(partial(_weighted_by_privileged, group, teacher)))
    cross = group.whitener.basis @ scatter[:m, m:] @ teacher.basis.T
    spread = np.trace(teacher.basis @ scatter[m:, m:] @ teacher.basis.T)
    total = group.moments.count * weighted + spread * group.scatter + 2 * cross @ cross.T
    return total / group.n_pairs, float(np.trace(group.scatter) / spread)


def _weighted_by_features(group: Group, metric: Floats, part: Part) -> Floats:
    return np.asarray(sum(weighted_scatter(x, metric) for x, _ in group.blocks(part)))


def _weighted_by_privileged(group: Group, teacher: Whitener, part: Part) -> Floats:
    blocks = ((x, z @ teacher.basis.T) for x, z in group.blocks(part))
    return np.asarray(sum((x.T * np.einsum("ij,ij->i", z, z)) @ x for x, z in blocks))


def _fourth_moments(group: Group, part: Part) -> Quartic:
    return reduce(add, (Quartic.of(x.T) for x, _ in group.blocks(part)))
