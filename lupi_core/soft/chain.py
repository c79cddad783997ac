"""State of one SGHMC chain, which `kernels.advance` updates."""

import numpy as np

from lupi_core.arrays import Bools, Floats, Ints
from lupi_core.soft import kernels
from lupi_core.soft.codebook import Codebook

# Steps between two returns to Python.
ROUND = 40
# With more coordinates, steps of the usual length in all of them would throw the scores about.
FULL_RATE_WIDTH = 110
SHARED, LINEAR, METRIC = range(3)


class Chain:
    """Parameters that take gradient steps on some rows, from a small random start.

    Attributes
    ----------
    parameters : ndarray of shape (n_classes + n_prototypes * (1 + rank), n_coordinates)
    kinds : ndarray of shape (len(parameters),)
        What each row of `parameters` is: the `SHARED` linear term of a class, a prototype's own
        `LINEAR` term, or a row of its `METRIC`.
    """

    def __init__(self, owners: Ints, rank: int, width: int, rng: np.random.Generator) -> None:
        self.owners, self.rng, self.n_classes = owners, rng, int(owners[-1]) + 1
        own = np.tile([LINEAR] + [METRIC] * rank, len(owners))
        self.kinds = np.concatenate([np.full(self.n_classes, SHARED), own])
        self._state = np.zeros((3, len(self.kinds), width), np.float32)
        self.parameters = self._state[0]
        self.parameters[:] = rng.normal(scale=0.3 / np.sqrt(width), size=self.parameters.shape)
        # A pool of Gaussian noise, read at random offsets: much cheaper than fresh draws.
        self._noise = rng.standard_normal(2 * self.parameters.size + 2**16, np.float32)
        self._steps = 0

    def load(self, coordinates: Floats, evidence: Floats) -> None:
        """Set the rows on which to step."""
        order = self.rng.permutation(len(coordinates))
        order = np.concatenate([order, order[: kernels.BLOCK]])
        self._rows = coordinates.astype(np.float32)[order]
        self._evidence = evidence.astype(np.float32)[order]

    def advance(self, precision: Floats, rate: float, temperature: float) -> None:
        """Take one round of steps, under a Gaussian prior with a `precision` for each parameter."""
        kernels.advance(
            self._state,
            self.owners,
            precision.astype(np.float32),
            self._rows,
            self._evidence,
            int(self.rng.integers(len(self._rows))),
            self._noise,
            self.rng.integers(len(self._noise) - self.parameters.size, size=ROUND),
            rate * min(1, FULL_RATE_WIDTH / self.parameters.shape[1]),
            temperature,
            self._steps,
        )
        self._steps += ROUND

    def keep(self, prototypes: Bools) -> None:
        """Drop all other prototypes."""
        depth = (len(self.kinds) - self.n_classes) // len(self.owners)
        rows = np.concatenate([np.ones(self.n_classes, bool), np.repeat(prototypes, depth)])
        self.owners, self.kinds = self.owners[prototypes], self.kinds[rows]
        self._state = np.ascontiguousarray(self._state[:, rows])
        self.parameters = self._state[0]

    def codebook(self) -> Codebook:
        """Return a copy of the current prototypes."""
        shared, own = np.split(self.parameters.astype(float), [self.n_classes])
        maps = own.reshape(len(self.owners), -1, own.shape[1])
        maps[:, 0] += shared[self.owners]
        return Codebook(maps, self.owners)


def mean_probabilities(codebooks: list[Codebook], coordinates: Floats) -> Floats:
    """Return the codebooks' mean class probabilities, as (n_rows, n_classes)."""
    rows = np.ascontiguousarray(coordinates, np.float32)
    total = np.zeros((codebooks[0].n_classes, len(rows)))
    for maps, owners in codebooks:
        total += kernels.probabilities(maps.reshape(-1, rows.shape[1]).astype("f"), owners, rows)
    return total.T / len(codebooks)
