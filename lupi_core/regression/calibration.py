"""Setting the widths, so that central intervals hold as many new truths as they claim.

A truth's level is that of the central interval which just holds it. On new rows the levels should
be uniform. On training rows they are lower, by an optimism that chains which left rows out measure.
The likelihood is no guide here, since it minds the outliers more than the core.
"""

import numpy as np

from lupi_core.arrays import Floats, Ints
from lupi_core.regression import kernels, mixtures
from lupi_core.regression.kernels import SCORE, WIDTH
from lupi_core.soft.kernels import Singles

# The logarithms of the factors that the widths may be multiplied by, and their prior spread.
STRETCHES, STRETCH_SPREAD = np.linspace(-0.8, 0.8, 65), 0.25
# One chain, on four fifths of the rows, overfits more than all do together on all of them.
OPTIMISM_KEPT = 0.6


def calibrated(
    maps: Singles,
    trials: list[list[Singles]],
    rows: Singles,
    y: Floats,
    weights: Floats,
    folds: Ints,
) -> Singles:
    """Return `maps` with new widths. The members of trial k have not seen the rows of fold k."""
    unseen = folds == np.arange(len(trials))[:, None]
    if not unseen.any():
        return maps
    levels = np.array([_levels(_mean_of(members, rows), y) for members in trials])
    excess = levels.T[unseen.T] - np.mean(levels, axis=0, where=~unseen)[unseen.any(axis=0)]
    optimism = OPTIMISM_KEPT * np.average(excess, weights=weights[unseen.any(axis=0)])
    parts = kernels.components(maps, rows)
    found = np.average([_levels(parts, y, stretch) for stretch in STRETCHES], 1, weights)
    variance = (weights @ weights) / weights.sum() ** 2 / 12  # of a mean of uniform levels
    squares = (found + optimism - 0.5) ** 2 / variance + (STRETCHES / STRETCH_SPREAD) ** 2
    maps = maps.copy()
    maps[WIDTH, :, -1] += np.average(STRETCHES, weights=np.exp((squares.min() - squares) / 2))
    return maps


def _mean_of(members: list[Singles], rows: Singles) -> Singles:
    parts = np.concatenate([kernels.components(maps, rows) for maps in members], axis=2)
    parts[:, SCORE] /= len(members)
    return parts


def _levels(parts: Singles, y: Floats, stretch: float = 0) -> Floats:
    stretched = parts * np.exp([[0], [stretch], [0]], dtype=np.float32)
    below = mixtures.evaluate(stretched, np.tile([-1e4, 1e4], (len(y), 1)), y[:, None].copy())[0]
    return np.asarray(abs(2 * below[:, 0] - 1))
