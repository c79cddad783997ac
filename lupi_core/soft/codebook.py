"""Prototypes with local metrics, and the class probabilities that they give."""

from typing import NamedTuple

import numpy as np

from lupi_core.arrays import Floats, Ints

# No prototype's mass falls below exp of this, so no probability is zero.
LOWEST_SCORE = -50.0


class Codebook(NamedTuple):
    """Prototype j scores coordinates z as ``maps[j, 0] @ z - |maps[j, 1:] @ z|^2 / 2``.

    Attributes
    ----------
    maps : ndarray of shape (n_prototypes, 1 + rank, n_coordinates)
        The last coordinate is always 1, so the last column holds offsets.
    owners : ndarray of shape (n_prototypes,)
        The index of each prototype's class, in rising order. Every class has a prototype.
    """

    maps: Floats
    owners: Ints

    @property
    def n_classes(self) -> int:
        """The number of classes."""
        return int(self.owners[-1]) + 1

    def masses(self, coordinates: Floats) -> Floats:
        """Return each prototype's unnormalised probability, as (n_prototypes, n_rows)."""
        count, depth, width = self.maps.shape
        projections = (self.maps.reshape(-1, width) @ coordinates.T).reshape(count, depth, -1)
        scores: Floats = np.einsum("jki,jki->ji", projections[:, 1:], projections[:, 1:])
        scores *= -0.5
        scores += projections[:, 0]
        scores -= scores.max(axis=0)
        # NumPy vectorises the float32 exponential only.
        return np.exp(np.maximum(scores.astype(np.float32), LOWEST_SCORE)).astype(float)
