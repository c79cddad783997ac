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

# Prior spreads of the log factor on the widths, and of its slope from sharp rows to vague ones.
SPREADS = np.array([0.25, 0.12])
# One chain, on four fifths of the rows, overfits more than all do together on all of them.
OPTIMISM_KEPT = 0.6
STEPS = 4


def calibrated(
    maps: Singles,
    trials: list[list[Singles]],
    rows: Singles,
    y: Floats,
    weights: Floats,
    folds: Ints,
    n_labels: float,
) -> Singles:
    """Return `maps` with new widths. The members of trial k have not seen the rows of fold k.

    The rows, which may include noisier copies, are worth `n_labels` independent ones.
    """
    unseen = folds == np.arange(len(trials))[:, None]
    if not unseen.any():
        return maps
    tried = np.array([_levels(_mean_of(members, rows), y) for members in trials])
    excess = np.sum(tried * unseen, axis=0) - np.mean(tried, axis=0, where=~unseen)
    optimism = OPTIMISM_KEPT * excess * unseen.any(axis=0) / unseen.any(axis=0).mean()
    parts, shares = kernels.components(maps, rows), weights / weights.sum()
    # Both terms of a row's stretch are linear in its coordinates, and so fit into the maps.
    vagueness = (parts[:, SCORE] * np.log(parts[:, WIDTH])).sum(axis=1).astype(float)
    trend = np.linalg.solve(rows.T @ rows + np.eye(rows.shape[1]), rows.T @ vagueness)
    trend[-1] -= shares @ (rows @ trend)
    trend /= max(np.sqrt(shares @ (rows @ trend) ** 2), 0.1)
    directions = np.array([np.eye(len(trend))[-1], trend])
    terms, found = rows @ directions.T, np.zeros(2)
    # Newton's method on the two moments. A uniform level has a variance of a twelfth.
    for _ in range(STEPS):
        low, high = (_levels(parts, y, terms @ found + side) for side in (-0.1, 0.1))
        misses = (shares * ((low + high) / 2 + optimism - 0.5)) @ terms
        slopes = (terms.T * shares * (high - low) / 0.2) @ terms
        information = 12 * n_labels * slopes.T @ slopes + np.diag(SPREADS**-2)
        found -= np.linalg.solve(information, 12 * n_labels * misses @ slopes + found / SPREADS**2)
    maps = maps.copy()
    maps[WIDTH] += found.clip(-4 * SPREADS, 4 * SPREADS) @ directions
    return maps


def _mean_of(members: list[Singles], rows: Singles) -> Singles:
    parts = np.concatenate([kernels.components(maps, rows) for maps in members], axis=2)
    parts[:, SCORE] /= len(members)
    return parts


def _levels(parts: Singles, y: Floats, stretch: Floats | None = None) -> Floats:
    stretched = parts.copy()
    if stretch is not None:
        stretched[:, WIDTH] *= np.exp(stretch.clip(-3, 3))[:, None]
    below = mixtures.evaluate(stretched, np.tile([-1e4, 1e4], (len(y), 1)), y[:, None].copy())[0]
    return np.asarray(abs(2 * below[:, 0] - 1))
