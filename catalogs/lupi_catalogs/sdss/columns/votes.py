"""Labels from Galaxy Zoo's vote fractions."""

import numpy as np
import pyarrow as pa

from lupi_catalogs.sdss.settings import Cuts

FRACTIONS = ("p_el", "p_cs", "p_mg", "p_dk")
_CLASSES = {"p_el": "elliptical", "p_cs": "spiral", "p_mg": "merger"}
# Fractions were rounded to 3 decimals and stored in single precision: 0.95 reads 0.94999999.
_HALF_STEP = 0.0005


def voted_classes(cuts: Cuts) -> dict[str, str]:
    """Give the column of each class's share of the votes."""
    return {_CLASSES[name]: name for name in thresholds(cuts)}


def thresholds(cuts: Cuts) -> dict[str, float]:
    """Give the lowest stored value of each fraction that earns its label."""
    shares = {"p_el": cuts.agreement, "p_cs": cuts.agreement}
    if cuts.mergers:
        shares["p_mg"] = cuts.merger_agreement
    return {name: round(share - _HALF_STEP, 6) for name, share in shares.items()}


def labels(votes: pa.RecordBatch | pa.Table, cuts: Cuts) -> pa.Array:
    """Give the class with the largest fraction among those that pass, or null."""
    lowest = thresholds(cuts)
    fractions = np.column_stack([votes[name].to_numpy(zero_copy_only=False) for name in lowest])
    passing = fractions >= list(lowest.values())
    passing &= (votes["nvote"].to_numpy(zero_copy_only=False) >= cuts.min_votes)[:, None]
    best = np.where(passing, fractions, -1).argmax(axis=1)
    return pa.array([_CLASSES[name] for name in lowest]).take(pa.array(best, mask=~passing.any(1)))
