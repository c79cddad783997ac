"""Conditional distributions of missing features, under a Gaussian mixture."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from lupi_core.arrays import Floats, Ints
from lupi_core.soft.scaling import run

MOST_COMPONENTS = 8  # one for each vector lane
MOST_ROWS = 3000
ROUNDS = 10
DRAWS = 4
# The most numbers in any one array of completions.
BLOCK_VALUES = 500_000


class Mixture(NamedTuple):
    """A mixture of Gaussians over the scaled features.

    Attributes
    ----------
    shares : ndarray of shape (n_components,)
    means : ndarray of shape (n_components, n_features)
    precisions : ndarray of shape (n_components, n_features, n_features)
    """

    shares: Floats
    means: Floats
    precisions: Floats

    @classmethod
    def of(cls, scaled: Floats, weights: Floats, rng: np.random.Generator) -> "Mixture":
        """Fit by stochastic EM, in which each round draws the missing values anew."""
        width = scaled.shape[1]
        # Systematic resampling, by which rows of equal weight are each drawn once.
        order = rng.permutation(len(scaled))
        edges = np.cumsum(weights[order] / weights.mean())
        rows = scaled[order[np.searchsorted(edges, np.arange(len(order))[:MOST_ROWS] + 0.5)]]
        count = int(np.clip(len(rows) // (20 * width), 1, MOST_COMPONENTS))
        filled = np.nan_to_num(rows)
        seeds = filled[:count]
        nearest = (filled @ seeds.T - (seeds**2).sum(axis=1) / 2).argmax(axis=1)
        mixture = cls._estimate(filled, np.eye(count)[nearest])
        for _ in range(ROUNDS if count > 1 or np.isnan(rows).any() else 0):
            filled = mixture.fill(rows, rng)
            memberships = _softmax(mixture._log_densities(filled - mixture.means[:, None]).T)
            mixture = cls._estimate(filled, memberships)
        return mixture

    @classmethod
    def _estimate(cls, rows: Floats, memberships: Floats) -> "Mixture":
        width = rows.shape[1]
        sizes = memberships.sum(axis=0) + 1
        means = (memberships.T @ rows + rows.mean(axis=0)) / sizes[:, None]
        # A pseudo-observation of unit spread keeps every covariance invertible.
        covariances = [
            (((rows - mean).T * member) @ (rows - mean) + np.eye(width) / 2) / size
            for mean, member, size in zip(means, memberships.T, sizes, strict=True)
        ]
        precisions = np.linalg.inv(covariances)
        return cls(sizes / sizes.sum(), means, (precisions + precisions.mT) / 2)

    def _log_densities(self, offsets: Floats) -> Floats:
        heights = np.log(self.shares) + np.linalg.slogdet(self.precisions)[1] / 2
        result: Floats = heights[:, None] - np.vecdot(offsets @ self.precisions, offsets) / 2
        return result

    def for_kernels(self, n_gaps: int) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        """Return the mixture with a lane for each component, and buffers for rows of `n_gaps`.

        The buffers hold the missing columns and then their count; the Cholesky factor of their
        precision; the completions' offsets; the components' log heights, and their shares; the
        row's offsets from the means; and the conditional means. The first four serve again for
        as long as rows lack the same features.
        """
        count, width = self.means.shape
        lanes, heights = np.arange(MOST_COMPONENTS) % count, np.full(MOST_COMPONENTS, -1e300)
        # A table without gaps does not pay for laying out a wide mixture.
        used = self.precisions if n_gaps else self.precisions[:, :1, :1]
        heights[:count] = np.log(self.shares) + (np.linalg.slogdet(used)[1] / 2 if count > 1 else 0)
        by_lane = (each.reshape(count, -1).T.take(lanes, axis=1) for each in (self.means, used))
        sizes = [(n_gaps**2, 1), (n_gaps, DRAWS), (1, 1), (1, 1), (width, 1), (n_gaps, 1)]
        buffers = (np.empty((rows, draws * MOST_COMPONENTS)) for rows, draws in sizes)
        mixture = count, heights, *by_lane, _sigma_points(MOST_COMPONENTS * n_gaps)
        return mixture, (np.full(width + 1, -1), *buffers)

    def sample(self, n_rows: int, rng: np.random.Generator) -> Floats:
        """Return random rows."""
        roots = np.linalg.inv(np.linalg.cholesky(self.precisions))
        parts = zip(self.means, roots, rng.multinomial(n_rows, self.shares), strict=True)
        return np.vstack([mean + rng.normal(size=(n, len(mean))) @ root for mean, root, n in parts])

    def fill(self, scaled: Floats, rng: np.random.Generator | None = None) -> Floats:
        """Return a copy with a random draw for each gap or, without `rng`, its conditional mean."""
        rows = np.array(scaled.T, float, order="C")
        _, gappy, n_gaps = by_gaps(rows)
        if n_gaps:
            chances = rng.random(len(scaled)) if rng else np.empty(0)
            noise = rng.standard_normal(np.isnan(rows).sum()) if rng else np.empty(0)
            run("fill", rows, gappy, *self.for_kernels(n_gaps), chances, noise)
        return rows.T

    def completions(self, scaled: Floats) -> Iterator[tuple[Ints, Floats, Floats]]:
        """Yield blocks of the rows that have gaps, completed in several fixed ways.

        A block is its rows, their completions (n_rows, n_ways, n_features) and the weights of
        these (n_rows, n_ways), which sum to 1 for each row.
        """
        rows, (count, width) = np.ascontiguousarray(scaled.T, float), self.means.shape
        _, gappy, n_gaps = by_gaps(rows)
        parts, size = self.for_kernels(n_gaps), 1 + BLOCK_VALUES // (count * DRAWS * width)
        for start in range(0, len(gappy), size):
            own = gappy[start : start + size]
            completed = np.empty((len(own), count, DRAWS, width))
            run("complete", rows, own, *parts, completed, weights := np.empty(completed.shape[:3]))
            yield own, completed.reshape(len(own), -1, width), weights.reshape(len(own), -1)


def by_gaps(rows: Floats) -> tuple[Ints, Ints, int]:
    """Give a transposed table's whole rows, its others with like beside like, and the most gaps."""
    gaps = np.isnan(rows)
    if not len(columns := np.flatnonzero(gaps.any(axis=1))):
        return np.arange(rows.shape[1]), columns, 0
    gaps = gaps[columns]
    gappy = gaps.any(axis=0)
    # Patterns that share a hash by chance only cost time.
    factors = np.random.default_rng(0).integers(2**16, size=len(columns), dtype=np.uint16)
    hashes, places = np.einsum("k,ki->i", factors, gaps), np.flatnonzero(gappy)
    return np.flatnonzero(~gappy), places[hashes[places].argsort(kind="stable")], len(columns)


def _sigma_points(count: int) -> Floats:
    """Return points of zero mean and unit variance on each of some axes, in opposite pairs."""
    # Multiples of the golden angle never repeat, so the axes are uncorrelated.
    turns = np.arange(count)[:, None] ** 2
    angles = 0.4 + turns * np.pi * (3 - np.sqrt(5)) + np.arange(DRAWS) * 2 * np.pi / DRAWS
    result: Floats = np.sqrt(2) * np.cos(angles)
    return result


def choose(weights: Floats, rng: np.random.Generator) -> Ints:
    """Draw one column for each row, in proportion to the row's weights."""
    running = weights.cumsum(axis=1)
    result: Ints = (running < rng.random((len(weights), 1)) * running[:, -1:]).sum(axis=1)
    return result


def _softmax(logs: Floats) -> Floats:
    masses = np.exp(logs - logs.max(axis=1, keepdims=True))
    result: Floats = masses / masses.sum(axis=1, keepdims=True)
    return result
