"""Conditional distributions of missing features, under a Gaussian mixture."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lupi_core.arrays import Floats, Ints

MOST_COMPONENTS = 8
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
        for _ in range(ROUNDS):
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

    def _conditionals(self, scaled: Floats) -> Iterator[tuple[Ints, Ints, Floats, Floats, Floats]]:
        """Yield blocks of rows that lack equally many features, with the mixture over those.

        A block is its rows, their missing columns (n_rows, n_missing), the components' shares
        (n_rows, n_components), their means (n_rows, n_components, n_missing) and the square
        roots of their covariances (n_rows, n_components, n_missing, n_missing).
        """
        missing = np.isnan(scaled)
        counts = missing.sum(axis=1)
        for count in np.unique(counts[counts > 0]):
            alike = np.flatnonzero(counts == count)
            values = len(alike) * len(self.means) * max(count**2, DRAWS * scaled.shape[1])
            for rows in np.array_split(alike, min(len(alike), 1 + values // BLOCK_VALUES)):
                columns = np.nonzero(missing[rows])[1].reshape(-1, count)
                patterns, which = np.unique(columns, axis=0, return_inverse=True)
                within = self.precisions[:, patterns[:, :, None], patterns[:, None, :]]
                roots = np.linalg.inv(np.linalg.cholesky(within)).mT[:, which]
                offsets = np.nan_to_num(scaled[rows] - self.means[:, None])
                pulls = np.take_along_axis(offsets @ self.precisions, columns[None], axis=2)
                white = np.einsum("grab,gra->grb", roots, pulls)
                means = self.means[:, columns] - np.einsum("grab,grb->gra", roots, white)
                logs = self._log_densities(offsets) + np.vecdot(white, white) / 2
                logs += np.log(np.diagonal(roots, axis1=2, axis2=3)).sum(axis=2)
                yield rows, columns, _softmax(logs.T), means.swapaxes(0, 1), roots.swapaxes(0, 1)

    def sample(self, n_rows: int, rng: np.random.Generator) -> Floats:
        """Return random rows."""
        roots = np.linalg.inv(np.linalg.cholesky(self.precisions))
        parts = zip(self.means, roots, rng.multinomial(n_rows, self.shares), strict=True)
        return np.vstack([mean + rng.normal(size=(n, len(mean))) @ root for mean, root, n in parts])

    def fill(self, scaled: Floats, rng: np.random.Generator) -> Floats:
        """Return a copy with each missing value replaced by one random draw."""
        filled = scaled.copy()
        for rows, columns, shares, means, roots in self._conditionals(scaled):
            chosen = np.arange(len(rows)), choose(shares, rng)
            noise = rng.standard_normal(columns.shape)
            filled[rows[:, None], columns] = means[chosen] + np.vecdot(
                roots[chosen], noise[:, None]
            )
        return filled

    def expect(self, scaled: Floats) -> Floats:
        """Return a copy with each missing value replaced by its mean, given the row's others."""
        filled = scaled.copy()
        for rows, columns, shares, means, _ in self._conditionals(scaled):
            filled[rows[:, None], columns] = np.einsum("rg,rgm->rm", shares, means)
        return filled

    def completions(self, scaled: Floats) -> Iterator[tuple[Ints, Floats, Floats]]:
        """Yield blocks of the rows that have gaps, completed in several fixed ways.

        A block is its rows, their completions (n_rows, n_ways, n_features) and the weights of
        these (n_rows, n_ways), which sum to 1 for each row.
        """
        for rows, columns, shares, means, roots in self._conditionals(scaled):
            points = _sigma_points(len(self.means), columns.shape[1])
            values = (means[:, :, None] + points @ roots.mT).reshape(len(rows), -1, points.shape[2])
            completed = np.repeat(scaled[rows, None], values.shape[1], axis=1)
            np.put_along_axis(completed, columns[:, None], values, axis=2)
            yield rows, completed, np.repeat(shares / DRAWS, DRAWS, axis=1)


def _sigma_points(n_components: int, n_missing: int) -> Floats:
    """Return points of zero mean and unit variance on each axis, in opposite pairs."""
    # Multiples of the golden angle never repeat, so the axes are uncorrelated.
    turns = np.arange(n_components * n_missing).reshape(n_components, 1, n_missing) ** 2
    angles = 0.4 + turns * np.pi * (3 - np.sqrt(5)) + np.arange(DRAWS)[:, None] * 2 * np.pi / DRAWS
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
