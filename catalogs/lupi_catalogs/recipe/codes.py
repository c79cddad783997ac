"""Telling whether a number such as 99 or -999 is, in one column, a code for "not measured"."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lupi_catalogs.recipe.cleaning import Floats, clean_column
from lupi_catalogs.recipe.missing import USUAL_CODES, Cleaning
from lupi_catalogs.tables.arrow_types import decoded, is_number, is_text
from lupi_catalogs.tables.cells import parses, tidy

# -1 is so often a real value that it is a code only where it piles up beside positive fractions.
CANDIDATES = np.array(sorted([*USUAL_CODES, -1]))
_STORED = CANDIDATES.astype(np.float32)
_FEWEST_IN_A_PILE = 3


def numbers_in(array: pa.Array, name: str, cleaning: Cleaning) -> Floats:
    """Read whichever cells are numbers, with NaN for the others."""
    array = decoded(array)
    if is_text(array.type):
        if not parses(array := tidy(array), pa.float64()):
            array = pc.if_else(pc.match_substring_regex(array, r"^-?\d+(\.\d*)?$"), array, None)
    elif not is_number(array.type):
        return np.full(len(array), np.nan)
    return clean_column(array, name, cleaning)


def candidate_counts(values: Floats) -> Floats:
    """Count each of the `CANDIDATES`, in single precision, which many tables have been through."""
    single = values.clip(-1e38, 1e38).astype(np.float32)
    low, high = np.fmin.reduce(single, initial=np.nan), np.fmax.reduce(single, initial=np.nan)
    return np.array([np.count_nonzero(single == c) if low <= c <= high else 0 for c in _STORED])


def standing_apart(values: Floats) -> list[float]:
    """Give those of the `CANDIDATES` that would be codes among a column's values."""
    counts = candidate_counts(values)
    usual = np.isin(values.clip(-1e38, 1e38).astype(np.float32), _STORED[CANDIDATES != -1])
    real = np.sort(values[~usual & ~np.isnan(values)])
    if not len(real):
        return list(USUAL_CODES)
    if real[0] == real[-1] and real[0] != -1:  # with one other value, the column is a flag
        return [code for code in CANDIDATES[counts == 0].tolist() if code != -1]
    low, middle, high = np.quantile(real, [0.01, 0.5, 0.99])
    whole, offsets = (real == np.rint(real)).all(), np.abs(CANDIDATES - middle)
    # Most measurements end near zero, however widely they spread above it.
    offsets = np.where(CANDIDATES < 0, np.minimum(offsets, -CANDIDATES), offsets)

    def neighbours(share: Floats | float) -> Floats:
        reach = np.maximum(share * offsets, 0.1 * np.abs(CANDIDATES))
        below = real.searchsorted(CANDIDATES - reach)
        return np.asarray(real.searchsorted(CANDIDATES + reach, "right") - below)

    # Counts have long tails and often hit a whole number, so they need a wider gap.
    alone = neighbours(np.where(whole & (CANDIDATES > 0), 0.75, 0.5)) == 0
    piled = counts >= np.maximum(_FEWEST_IN_A_PILE, 2 * neighbours(0.25))
    apart = (alone | piled) & ((low > CANDIDATES) | (high < CANDIDATES))
    positive = not whole and ((real >= 0) | (real == -1)).all()
    apart[CANDIDATES == -1] = positive and counts[CANDIDATES == -1][0] >= _FEWEST_IN_A_PILE
    return [float(code) for code in CANDIDATES[apart]]
