"""Class probabilities for raw rows."""

import numpy as np

from lupi_core.arrays import Floats, Ints
from lupi_core.soft.codebook import Codebook
from lupi_core.soft.gaps import DRAWS, MOST_COMPONENTS, by_gaps
from lupi_core.soft.scaling import run
from lupi_core.soft.space import Space

BLOCK_VALUES = 400_000  # at a time, so that the work stays in the cache


def predict(space: Space, codebook: Codebook, X: Floats) -> tuple[Floats, Ints]:
    """Return class probabilities and nearest prototypes, averaged over any missing features."""
    width, owners = X.shape[1], codebook.owners.astype(np.int64)
    # One product takes scaled features straight to the prototypes' projections.
    maps = codebook.maps.reshape(-1, width + 1) @ space.projection.T
    heights = width, len(maps), len(owners), len(owners)
    block = np.arange(width), *(np.zeros((n, DRAWS * MOST_COMPONENTS)) for n in heights)
    found, size = [], max(BLOCK_VALUES // width, 4096)
    for start in range(0, len(X) or 1, size):
        rows = space.scaling(X[start : start + size]).T
        *order, n_gaps = by_gaps(rows)
        out = np.empty((codebook.n_classes, rows.shape[1])), np.empty(rows.shape[1], np.int64)
        gaps = space.mixture.for_kernels(n_gaps)
        run("judge", rows, np.concatenate(order), (maps, owners), *gaps, block, out)
        found.append(out)
    probabilities, nearest = map(np.hstack, zip(*found, strict=True))
    return probabilities.T, nearest
