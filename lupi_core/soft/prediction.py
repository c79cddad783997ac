"""Class probabilities for raw rows, in plain NumPy."""

import numpy as np

from lupi_core.arrays import Floats, Ints
from lupi_core.soft.codebook import Codebook
from lupi_core.soft.space import Space

# Rows at a time, so that the work stays in the cache.
BLOCK = 1024


def predict(space: Space, codebook: Codebook, X: Floats) -> tuple[Floats, Ints]:
    """Return class probabilities and nearest prototypes, averaged over any missing features."""
    probabilities = np.empty((len(X), codebook.n_classes))
    nearest = np.empty(len(X), np.intp)
    gappy = np.empty(len(X), bool)
    # One product takes scaled features straight to the prototypes' projections.
    direct = codebook._replace(maps=codebook.maps @ space.projection.T)
    # Column-major, so that NumPy's inner loops run along the rows and are long.
    buffer = np.ones((min(BLOCK, len(X)), X.shape[1] + 1), order="F")
    for start in range(0, len(X), BLOCK):
        block = slice(start, start + BLOCK)
        scaled = buffer[: len(X[block])]
        scaled[:, :-1] = space.scaling(np.asfortranarray(X[block]))
        masses = direct.masses(scaled)
        probabilities[block], nearest[block] = codebook.by_class(masses), masses.argmax(axis=0)
        gappy[block] = np.isnan(scaled).any(axis=1)
    where = np.flatnonzero(gappy)
    for rows, completed, weights in space.mixture.completions(space.scaling(X[where])):
        coordinates = space.project(completed.reshape(-1, X.shape[1]))
        masses = codebook.masses(coordinates)
        masses *= weights.ravel() / masses.sum(axis=0)
        masses = masses.reshape(-1, *weights.shape).sum(axis=2)
        probabilities[where[rows]] = codebook.by_class(masses)
        nearest[where[rows]] = masses.argmax(axis=0)
    return probabilities, nearest
