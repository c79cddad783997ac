"""Prototypes with their matrices, and the distances that they measure."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lupi_core.arrays import Floats, Ints
from lupi_core.compiling.jit import REORDER, kernel

# Projected values held at a time: few enough to stay in the processor's cache.
BLOCK_VALUES = 24_000


@dataclass
class PrototypeSet:
    """Prototypes, sorted by class, and the linear maps Omega under which they measure distance."""

    prototypes: Floats  # (n_prototypes, n_features)
    codes: Ints  # (n_prototypes,) each prototype's class
    omegas: Floats  # (n_maps, rank, n_features)
    owners: Ints  # (n_prototypes,) each prototype's map
    offsets: Floats  # (n_prototypes,) added to the squared distances

    def projected(self) -> Floats:
        """Each prototype under its own map, (n_prototypes, rank)."""
        images: Floats = np.einsum("lrm,lm->lr", self.omegas[self.owners], self.prototypes)
        return images

    def measure(self, X: Floats) -> Iterator[tuple[slice, Floats, Floats]]:
        """For each block of rows, yield its slice, its images and its distances.

        Their shapes are (n_maps, rank, n_block_rows) and (n_prototypes, n_block_rows).
        """
        n_maps, rank, m = self.omegas.shape
        stacked, projected = self.omegas.reshape(-1, m), self.projected()
        size = max(128, BLOCK_VALUES // max(n_maps * rank, len(projected)))
        for start in range(0, len(X), size):
            block = slice(start, start + size)
            images = (stacked @ X[block].T).reshape(n_maps, rank, -1)
            yield block, images, _distances(images, projected, self.owners, self.offsets)

    def normalise(self) -> None:
        """Scale each map so that its Lambda has trace 1."""
        self.omegas /= np.linalg.norm(self.omegas, axis=(1, 2), keepdims=True)


@kernel(fastmath=REORDER)
def _distances(images: Floats, projected: Floats, owners: Ints, offsets: Floats) -> Floats:
    _, rank, n = images.shape
    distances = np.empty((len(projected), n))
    for j in range(len(projected)):
        image, at, out = images[owners[j]], projected[j], distances[j]
        out[:] = offsets[j]
        # Four coordinates a pass, since storing costs more than the arithmetic.
        for k in range(0, rank - 3, 4):
            a, b, c, d = at[k], at[k + 1], at[k + 2], at[k + 3]
            first, second, third, fourth = image[k], image[k + 1], image[k + 2], image[k + 3]
            for i in range(n):
                out[i] += (
                    (first[i] - a) ** 2
                    + (second[i] - b) ** 2
                    + (third[i] - c) ** 2
                    + (fourth[i] - d) ** 2
                )
        for k in range(rank - rank % 4, rank):
            a, first = at[k], image[k]
            for i in range(n):
                out[i] += (first[i] - a) ** 2
    return distances
