"""The share of each class in a new table, by the record that a model of format 2 keeps.

Held-out rows show how each class spreads over cells of the model's output. A new table's counts
in those cells are then a mixture of the classes' spreads, whose weights are found by EM. Like the
EM of Saerens et al. (2002), this assumes that each class looks as it did in training; unlike it,
it needs no calibrated probabilities, and a poor fit shows that the assumption is false.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from lupi_core.arrays import Floats, Ints
from lupi_core.evaluation.intervals import ALPHA

_DRAWS = 500
_MOST_STEPS = 2_000
_MISFIT_LEVEL = 0.001
_NOTABLE_MISFIT = 0.02  # the share of the rows that would have to change cells


class Shares(NamedTuple):
    """Each class's share with its 95% interval, and whether the classes seem to have changed."""

    share: Floats
    low: Floats
    high: Floats
    misfit: bool


@dataclass
class ClassResponse:
    """How each true class spreads over cells of predicted class and confidence.

    Attributes
    ----------
    mix : array of shape (n_classes,)
        The training set's shares. Dividing by them gives a rare class cells of its own.
    edges : array of shape (n_classes, n_bins - 1)
        Of the bins of confidence.
    counts : array of shape (n_classes, n_classes * n_bins)
        Effective numbers of held-out rows, by true class and cell.
    """

    mix: Floats
    edges: Floats
    counts: Floats

    def tally(self, probabilities: Floats) -> Floats:
        """Count rows by cell."""
        likeliest, confidence = _likeliest(probabilities, self.mix)
        cells = likeliest * (self.edges.shape[1] + 1)
        for edge in self.edges.T:
            cells += confidence > edge[likeliest]
        return np.bincount(cells, minlength=self.counts.shape[1]).astype(np.float64)

    def shares(self, tally: Floats) -> Shares:
        """Estimate the shares, allowing for noise in both tables by a Bayesian bootstrap."""
        rng = np.random.default_rng(0)
        smoothed = self.counts + 1 / self.counts.shape[1]
        spreads = smoothed / smoothed.sum(axis=1, keepdims=True)
        share = _mixture_weights(spreads[None], tally[None])[0]
        drawn = rng.gamma(smoothed, size=(_DRAWS, *smoothed.shape)) + 1e-300
        tallies = rng.gamma(tally + 1 / len(tally), size=(_DRAWS, len(tally)))
        draws = _mixture_weights(drawn / drawn.sum(axis=2, keepdims=True), tallies)
        low, high = np.quantile(draws, [ALPHA / 2, 1 - ALPHA / 2], axis=0)
        misfit = self._misfit(share, spreads, tally)
        return Shares(share, np.minimum(low, share), np.maximum(high, share), misfit)

    def _misfit(self, share: Floats, spreads: Floats, tally: Floats) -> bool:
        """Pearson's test of the fitted mixture, with the noise of both tables in its variance."""
        expected, observed = share @ spreads, tally / tally.sum()
        sizes = self.counts.sum(axis=1) + 1
        variance = expected / tally.sum() + (share**2 / sizes) @ (spreads + 1 / sizes[:, None])
        freedom = max(len(tally) - len(share), 1)
        chance = chdtrc(freedom, ((observed - expected) ** 2 / variance).sum())
        moved = np.abs(observed - expected).sum() / 2
        return bool(chance < _MISFIT_LEVEL and moved > _NOTABLE_MISFIT)


def _likeliest(probabilities: Floats, mix: Floats) -> tuple[Ints, Floats]:
    """Give the likeliest class if all were equally common, and its probability then."""
    likelihoods = np.ascontiguousarray(probabilities.T) / mix[:, None]
    return likelihoods.argmax(axis=0), likelihoods.max(axis=0) / likelihoods.sum(axis=0)


def _mixture_weights(spreads: Floats, tallies: Floats) -> Floats:
    """Run EM for several problems at once: (n, n_classes, n_cells) and (n, n_cells)."""
    observed = tallies / tallies.sum(axis=1, keepdims=True)
    weights = np.full(spreads.shape[:2], 1 / spreads.shape[1])
    for _ in range(min(_MOST_STEPS, max(100, 10**9 // spreads.size))):
        expected = np.einsum("nk,nkc->nc", weights, spreads)
        updated = weights * np.einsum("nkc,nc->nk", spreads, observed / expected)
        settled, weights = np.abs(updated - weights).max() < 1e-6, updated
        if settled:
            break
    return weights
