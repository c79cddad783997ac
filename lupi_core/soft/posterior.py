"""Sample codebooks by SGHMC, with Gibbs steps for the hierarchical prior's precisions."""

import numpy as np

from lupi_core.arrays import Bools, Floats
from lupi_core.soft.chain import METRIC, ROUND, Chain, mean_probabilities
from lupi_core.soft.codebook import Codebook
from lupi_core.soft.gaps import choose

RANK = 2
RATE = 0.03
MEMBERS = 32
# Beyond this much evidence the step size falls, or minibatch noise would raise the temperature.
FULL_RATE_EVIDENCE = 6000
BURN_IN = 0.3
FEWEST_STEPS, MOST_STEPS = 2400, 12_000
# Prior precisions for each kind of parameter: the mean for weights, and a fixed one for offsets.
STRENGTHS = np.array([1.0, 3.0, 6.0])
OFFSET_PRECISIONS = np.array([0.1, 1.0, 1.0])


class Prior:
    """A weight's precision is the strength of its kind times the irrelevance of its coordinate.

    Both factors have gamma priors, so each can be drawn exactly, given the weights.
    """

    def __init__(self, chain: Chain, total_evidence: float) -> None:
        width = chain.parameters.shape[1] - 1
        self.chain = chain
        # Curvature adds up over coordinates, so wide tables start with less of it in each.
        self.expected = STRENGTHS * [1, *[max(1, width / 10)] * 2]
        self.strengths, self.irrelevance = self.expected, np.ones(width)
        # Few labels cannot tell which coordinates matter, so these stay near 1.
        self.firmness = 1 + 100 / total_evidence

    def redraw(self) -> None:
        """Take one Gibbs step."""
        chain, gamma = self.chain, self.chain.rng.gamma
        members = chain.kinds == np.arange(METRIC + 1)[:, None]
        squares = members @ chain.parameters[:, :-1].astype(float) ** 2
        counts = members.sum(axis=1) * len(self.irrelevance)
        self.strengths = gamma(1 + counts / 2) / (
            1 / self.expected + squares @ self.irrelevance / 2
        )
        self.irrelevance = gamma(self.firmness + len(chain.kinds) / 2, size=squares.shape[1]) / (
            self.firmness + self.strengths @ squares / 2
        )

    def precision(self) -> Floats:
        """Return the precision of every parameter."""
        by_kind = np.column_stack([np.outer(self.strengths, self.irrelevance), OFFSET_PRECISIONS])
        precision: Floats = by_kind[self.chain.kinds]
        return precision


def prototypes_per_class(n_classes: int) -> int:
    """Return the most prototypes that a class may have."""
    return int(np.clip(24 // n_classes, 2, 8))


def draw_codebooks(
    coordinates: Floats,
    evidence: Floats,
    gappy: Bools,
    completions: Floats,
    rng: np.random.Generator,
    effort: float,
) -> list[Codebook]:
    """Run one chain, and return codebooks drawn from the posterior.

    Parameters
    ----------
    coordinates : ndarray of shape (n_rows, n_coordinates)
    evidence : ndarray of shape (n_rows, n_classes)
        How often each row was seen in each class.
    gappy : ndarray of shape (n_rows,)
        Which rows have missing features.
    completions : ndarray of shape (n_gappy_rows, n_ways, n_coordinates)
        Equally likely coordinates for those rows, which the chain resamples.
    rng : Generator
    effort : float
        Scales the numbers of steps and of codebooks.
    """
    n_classes, total = evidence.shape[1], evidence.sum()
    owners = np.repeat(np.arange(n_classes), prototypes_per_class(n_classes))
    rounds = int(effort * np.clip(110 * np.sqrt(total), FEWEST_STEPS, MOST_STEPS)) // ROUND
    rate = RATE * min(1.0, (FULL_RATE_EVIDENCE / total) ** 0.5)
    coordinates = coordinates.copy()
    chain = Chain(owners, RANK, coordinates.shape[1], rng)
    chain.load(coordinates, evidence)
    prior = Prior(chain, total)
    kept = np.linspace(BURN_IN * rounds, rounds - 1, int(effort * MEMBERS)).astype(int)
    codebooks = []
    for done in range(rounds):
        if gappy.any() and (done + 1) % max(1, rounds // 8) == 0:
            coordinates[gappy] = _impute(chain, completions, evidence[gappy])
            chain.load(coordinates, evidence)
        pace = float(np.interp(done / rounds, [0, BURN_IN], [RATE, rate]))
        chain.advance(prior.precision(), pace, temperature=1.0)
        if done / rounds > BURN_IN / 6:
            prior.redraw()
        if done in kept:
            codebooks.append(chain.codebook())
    return codebooks


def _impute(chain: Chain, completions: Floats, evidence: Floats) -> Floats:
    """Choose a completion of each row, in proportion to how well it explains the row's label."""
    count, ways, width = completions.shape
    given = mean_probabilities([chain.codebook()], completions.reshape(-1, width))
    given = given.reshape(count, ways, -1)
    weights = np.vecdot(given, (evidence / given.sum(axis=1))[:, None])
    result: Floats = completions[np.arange(count), choose(weights, chain.rng)]
    return result
