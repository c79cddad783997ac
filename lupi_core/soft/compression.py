"""Compress a committee into one small codebook that gives the same probabilities."""

import numpy as np

from lupi_core.arrays import Bools, Floats
from lupi_core.soft.chain import ROUND, Chain
from lupi_core.soft.codebook import Codebook
from lupi_core.soft.committee import Committee
from lupi_core.soft.examples import Examples
from lupi_core.soft.posterior import prototypes_per_class
from lupi_core.soft.space import Space

RANK = 3
RATE = 0.03
FEWEST_PROBES, MOST_PROBES = 4000, 30_000
STEPS_PER_PROBE = 0.6
PRECISION = 0.02
# A prototype is dropped halfway, unless it is the nearest for this share of its class.
LEAST_SHARE = 0.02


def compress(
    committee: Committee, examples: Examples, space: Space, rng: np.random.Generator
) -> Codebook:
    """Return a codebook that imitates the committee on and around the training rows."""
    coordinates = space.draw(examples.X, rng)
    count = int(np.clip(4 * len(coordinates), FEWEST_PROBES, MOST_PROBES))
    probes = jittered(coordinates, count, len(coordinates), rng)
    n_classes = examples.evidence.shape[1]
    wanted = np.sqrt(examples.evidence.sum(axis=0) / 3).astype(int)
    owners = np.repeat(np.arange(n_classes), np.clip(wanted, 1, prototypes_per_class(n_classes)))
    chain = Chain(owners, RANK, probes.shape[1], rng)
    chain.load(probes, committee.probabilities(probes))
    rounds = int(STEPS_PER_PROBE * len(probes)) // ROUND
    for done, rate in enumerate(np.linspace(RATE, 0, rounds, endpoint=False)):
        if done == rounds // 2:
            chain.keep(_in_use(chain.codebook(), coordinates[:: 1 + len(coordinates) // 10_000]))
        chain.advance(np.full(chain.parameters.shape, PRECISION), rate, temperature=0.0)
    return chain.codebook()


def _in_use(codebook: Codebook, coordinates: Floats) -> Bools:
    """Return which prototypes survive pruning. Every class keeps at least one."""
    masses = codebook.masses(coordinates)
    wins = np.bincount(masses.argmax(axis=0), minlength=len(masses))
    # Mean mass breaks ties, so that a class which never wins keeps its likeliest prototype.
    use = wins + (masses / masses.sum(axis=0)).mean(axis=1)
    rivals = (codebook.owners == codebook.owners[:, None]) * use
    used: Bools = (wins > LEAST_SHARE * rivals.sum(axis=1)) | (use == rivals.max(axis=1))
    return used


def jittered(coordinates: Floats, count: int, n_labels: float, rng: np.random.Generator) -> Floats:
    """Return training rows, jittered by about the distance to a new row."""
    n_rows, width = coordinates.shape
    probes = coordinates[np.resize(rng.permutation(n_rows), count)]
    # Differences of rows follow the correlations, and a little noise reaches beyond their span.
    first, second = coordinates[rng.integers(n_rows, size=(2, count)), :-1]
    noise = rng.normal(scale=min(0.7, np.sqrt(width / n_labels)), size=first.shape)
    lengths = rng.exponential(n_labels**-0.15, size=(count, 1))
    probes[:, :-1] += lengths * ((first - second) / np.sqrt(2) + noise)
    return probes
