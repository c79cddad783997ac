"""Finding features that only repeat the bands. They would escape the noise that training adds."""

import numpy as np

from lupi_core.arrays import Bools, Floats
from lupi_core.inputs import Inputs

_MOST_ROWS = 5000
# Nearly every row of a repeat is within this many standard deviations of its fit, as if rounded.
_NEARLY_ALL, _ROUNDING = 0.995, 0.06
_SAME_ORDER = 0.9999  # a rank correlation


def repeats_bands(inputs: Inputs) -> Bools:
    """Mark the other features that are linear in the magnitudes, or monotonic in one measure."""
    inputs = inputs[:: 1 + len(inputs) // _MOST_ROWS]
    fluxes, errors = np.asarray(inputs.fluxes), np.asarray(inputs.errors)
    detected = (fluxes > np.nan_to_num(errors)).all(axis=1)
    fluxes, errors, rows = fluxes[detected], errors[detected], inputs[detected]
    design = np.column_stack([np.ones(len(rows)), rows.values[:, : rows.n_bands]])
    first, second = np.triu_indices(rows.n_bands, 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = [fluxes / errors, fluxes[:, first] / fluxes[:, second]]
    measures = _ranks(np.hstack([fluxes, errors, *ratios]))
    marked = np.zeros(rows.others.shape[1], bool)
    for place, column in enumerate(rows.others.T):
        seen = ~np.isnan(column)
        if seen.sum() < max(20, 3 * design.shape[1]) or not np.ptp(values := column[seen]):
            continue
        residuals = values - design[seen] @ np.linalg.lstsq(design[seen], values)[0]
        spread = np.ptp(np.quantile(values, [0.16, 0.84])) / 2
        linear = np.quantile(np.abs(residuals), _NEARLY_ALL) < _ROUNDING * spread
        ranked = measures if seen.all() else _ranks(measures[seen])
        marked[place] = linear or (np.abs(_ranks(values[:, None]).T @ ranked) > _SAME_ORDER).any()
    return marked


def _ranks(columns: Floats) -> Floats:
    """Give centred ranks of unit length, whose products are Spearman's correlations."""
    from scipy.stats import rankdata

    ranks: Floats = rankdata(np.nan_to_num(columns), axis=0) - (len(columns) + 1) / 2
    return np.asarray(ranks / np.linalg.norm(ranks, axis=0).clip(1e-300))
