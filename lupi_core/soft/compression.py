"""Compress a committee into one small codebook that gives the same probabilities."""

import numpy as np

from lupi_core.soft.chain import ROUND, Chain
from lupi_core.soft.codebook import Codebook, Floats
from lupi_core.soft.committee import Committee
from lupi_core.soft.examples import Examples
from lupi_core.soft.posterior import prototypes_per_class
from lupi_core.soft.space import Space

RANK = 3
RATE = 0.03
FEWEST_PROBES, MOST_PROBES = 4000, 30_000
PRECISION = 0.02
JITTER = 1.0
STEPS = 0.5
# A prototype is dropped unless it answers for this share of its class.
LEAST_SHARE = 0.01


def compress(
    committee: Committee, examples: Examples, space: Space, rng: np.random.Generator
) -> Codebook:
    """Return a codebook that imitates the committee on and around the training rows."""
    probes = _probes(space.draw(examples.X, rng), rng)
    n_classes = examples.evidence.shape[1]
    wanted = np.sqrt(examples.evidence.sum(axis=0) / 3).astype(int)
    owners = np.repeat(np.arange(n_classes), np.clip(wanted, 1, prototypes_per_class(n_classes)))
    chain = Chain(owners, RANK, probes.shape[1], rng)
    chain.load(probes, committee.probabilities(probes))
    precision = np.full(chain.parameters.shape, PRECISION)
    for rate in np.linspace(RATE, 0, int(STEPS * len(probes)) // ROUND, endpoint=False):
        chain.advance(precision, rate, temperature=0.0)
    return chain.codebook()


def _probes(coordinates: Floats, rng: np.random.Generator) -> Floats:
    """Return training rows, moved at random by about as far as a new row would lie from them."""
    n_rows, width = coordinates.shape
    count = int(np.clip(3 * n_rows, FEWEST_PROBES, MOST_PROBES))
    probes = coordinates[np.resize(rng.permutation(n_rows), count)]
    # Differences of rows follow the correlations, and a little noise reaches beyond their span.
    first, second = coordinates[rng.integers(n_rows, size=(2, count)), :-1]
    noise = rng.normal(scale=min(0.7, np.sqrt(width / n_rows)), size=first.shape)
    lengths = rng.exponential(JITTER * n_rows**-0.15, size=(count, 1))
    probes[:, :-1] += lengths * ((first - second) / np.sqrt(2) + noise)
    return probes
