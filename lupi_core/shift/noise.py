"""Tables that are noisier than the labelled rows, which no weighting of those can stand for."""

import numpy as np
from scipy.special import expit, ndtri

from lupi_core.arrays import Floats
from lupi_core.inputs import Inputs
from lupi_core.shift.explanation import SCATTER, Explanation
from lupi_core.shift.grid import Levels, counts_of
from lupi_core.shift.overlap import summed

_NEIGHBOURS = 16
_FLOOR = 0.02  # a fractional error below this changes nothing
_NOISIER = 0.1  # the least rise that counts, in a band's mean log error
_RIDGE, _NOTABLE = 0.02, 0.03
_LEVEL = 0.002  # the chance of finding excess scatter where there is none


def degraded(labelled: Inputs, table: Inputs) -> Inputs | None:
    """Add noise until rows have the errors that the table has at their fluxes.

    Returns None if those are no greater.
    """
    rng, fluxes, own = np.random.default_rng(0), *np.array([labelled.fluxes, labelled.errors])
    ranks, added = rng.random(len(own)), np.zeros(own.shape)  # a row is as deep in every band
    for band, theirs in enumerate(np.array([table.fluxes, table.errors]).T):
        flux, errors = fluxes[:, band], _errors_at(fluxes[:, band], theirs, ranks)
        rises = np.log(np.divide(*np.hypot([errors, own[:, band]], _FLOOR * abs(flux) + 1e-300)))
        rises = rises[np.isfinite(rises)]
        count = min(len(rises), len(table))
        if count > 1 and rises.mean() > max(_NOISIER, 3 * rises.std() / np.sqrt(count)):
            added[:, band] = np.sqrt(np.fmax(errors**2 - own[:, band] ** 2, 0))
    if not added.any():
        return None
    noise = added * rng.standard_normal(added.shape)
    return Inputs.of_bands(fluxes + noise, np.hypot(own, added), labelled.others)


def _errors_at(flux: Floats, pairs: Floats, ranks: Floats) -> Floats:
    """Give the error of each rank among the (flux, error) pairs nearest to each flux."""
    pairs = pairs[np.isfinite(pairs).all(axis=1)]
    if not len(pairs):
        return np.full(len(flux), np.nan)
    fluxes, errors = pairs[np.argsort(pairs[:, 0], kind="stable")].T
    count = min(2 + 2 * (len(pairs) // 100), _NEIGHBOURS, len(pairs))
    first = (np.searchsorted(fluxes, flux) - count // 2).clip(0, len(pairs) - count)
    near = np.sort(errors[first[:, None] + np.arange(count)])
    found = near[np.arange(len(flux)), (ranks * count).astype(int)]
    # Errors grow with flux, so the table says nothing of rows fainter than all of its own.
    return np.where(flux < fluxes[0], np.nan, found)


def scatter_of(levels: Levels) -> Floats:
    """Give how far each row lies, in each column and then on average, from what the others predict.

    Noise raises this. A selection on one column leaves it much as it was.
    """
    counts = counts_of(levels)[:, 1:]
    ranks = (np.cumsum(counts, axis=1) - counts / 2 + 0.5) / (counts.sum(axis=1, keepdims=True) + 1)
    scores = np.take_along_axis(np.insert(ndtri(ranks), 0, 0, axis=1).T, levels, axis=0)
    precision = np.linalg.inv(scores.T @ scores / len(scores) + _RIDGE * np.eye(len(counts)))
    residuals = abs(scores @ precision) / np.sqrt(np.diag(precision))
    return np.column_stack([residuals, residuals.mean(axis=1)])


def excess_scatter(explanation: Explanation, scatter: Floats) -> float:
    """Give the fraction by which the table surely scatters more than a selection would explain.

    Weights that rise toward both ends of a column imitate noise, so the lesser rise is taken out.
    """
    rows, counts = explanation.rows, counts_of(explanation.rows.levels)
    changes = np.zeros(counts.shape)
    for column in explanation.columns:
        own = explanation.effects[column, 1:]
        falling, rising = np.minimum.accumulate(own), np.minimum.accumulate(own[::-1])[::-1]
        is_scatter = column == len(counts) + SCATTER
        rises = not is_scatter and counts[column, 1:] @ (rising - falling) > 0
        changes[column, 1:] = (rising if rises else falling) - own
    change = summed(changes, rows.levels)
    # The comparison is sharpest where both sides have rows (Li, Morgan & Zaslavsky 2018).
    weights = expit(-explanation.log_odds - change)
    weights[rows.labelled] *= explanation.weights * np.exp(change[rows.labelled])
    means, variance = [], 0.0
    for side in (rows.labelled, rows.table):
        shares = weights[side] / weights[side].sum()
        means.append(shares @ scatter[side] + 1e-9)
        variance += shares @ shares
    excess = means[1] - means[0]
    chance = np.sqrt(variance * shares @ (scatter[rows.table] - means[1]) ** 2 + 1e-12)
    sure = excess > np.maximum(ndtri(1 - _LEVEL / len(excess)) * chance, _NOTABLE * means[0])
    return float(np.max(excess / means[0], where=sure, initial=0))
