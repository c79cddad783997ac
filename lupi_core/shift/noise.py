"""Tables that are noisier than the labelled rows, which no weighting of those can stand for."""

import numpy as np
from scipy.special import expit, ndtri

from lupi_core.arrays import Floats, Ints
from lupi_core.inputs import Inputs
from lupi_core.shift.explanation import SCATTER, Explanation
from lupi_core.shift.grid import Levels, counts_of
from lupi_core.shift.overlap import summed

_ROWS_A_BIN = 50  # of magnitude
_FLOOR = 0.02  # a fractional error below this changes nothing
_NOISIER = 0.1  # the least rise that counts, in a band's mean log error
_RIDGE = 0.02
_LEVEL = 0.002  # the chance of finding excess scatter where there is none


def degraded(labelled: Inputs, table: Inputs) -> Inputs | None:
    """Add noise until rows have the errors of the table's rows of their magnitude.

    Returns None if the table's errors are no greater.
    """
    fluxes, own = np.asarray(labelled.fluxes), np.asarray(labelled.errors)
    theirs = np.asarray(table.errors)[_counterparts(labelled, table)]
    floor = _FLOOR * abs(fluxes) + 1e-30
    rises = np.nan_to_num(np.log(np.hypot(theirs, floor) / np.hypot(own, floor)))
    chance = 3 * rises.std(axis=0) / np.sqrt(min(len(labelled), len(table)))
    if not (rises.mean(axis=0) > np.maximum(_NOISIER, chance)).any():
        return None
    added = np.sqrt(np.fmax(theirs**2 - own**2, 0))
    noise = added * np.random.default_rng(0).standard_normal(added.shape)
    return Inputs.of_bands(fluxes + noise, np.hypot(own, added), labelled.others)


def _counterparts(labelled: Inputs, table: Inputs) -> Ints:
    """Give each labelled row a row of the table of like magnitude, and of its rank in noise."""
    magnitudes = [np.nan_to_num(side.values[:, 0], nan=np.inf) for side in (labelled, table)]
    n_bins = max(min(map(len, magnitudes)) // _ROWS_A_BIN, 1)
    edges = np.sort(magnitudes[1])[len(table) * np.arange(n_bins) // n_bins]
    own, theirs = (np.digitize(each, np.unique(edges)[1:]) for each in magnitudes)
    noise = [np.nansum(np.log(np.clip(s.errors, 1e-30, None)), axis=1) for s in (labelled, table)]
    found = np.empty(len(labelled), dtype=np.int64)
    for each in np.unique(own):
        mine, others = np.flatnonzero(own == each), np.flatnonzero(theirs == each)
        mine, others = mine[np.argsort(noise[0][mine])], others[np.argsort(noise[1][others])]
        found[mine] = others[(2 * np.arange(len(mine)) + 1) * len(others) // (2 * len(mine))]
    return found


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
    sure = excess > ndtri(1 - _LEVEL / len(excess)) * chance
    return float(np.max(excess / means[0], where=sure, initial=0))
