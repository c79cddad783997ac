"""Reading an array column as spectra. Each row is treated alone, so no fold learns of another."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lupi_catalogs.recipe.cleaning import to_floats
from lupi_catalogs.recipe.missing import USUAL_CODES, LearnedCleaning
from lupi_catalogs.tables.limits import MAX_PIXELS
from lupi_core.arrays import Floats
from lupi_core.soft.narrowing import LEAST_SEEN, quantiles_of_rows
from lupi_flows.errors import LupiError

MOST_BINS = 1_000


def n_pixels(column: pa.Array, name: str) -> int:
    """Give the one length of a column's arrays, or 0 if it has none."""
    lengths = set(pc.list_value_length(column).unique().to_pylist()) - {None, 0}
    if len(lengths) > 1:
        raise uneven(name)
    if (size := int(max(lengths, default=0))) > MAX_PIXELS:
        raise LupiError(f"{name} has {size:,} pixels, and the limit is {MAX_PIXELS:,}")
    return size


def uneven(name: str) -> LupiError:
    return LupiError(f"the arrays in {name} differ in length; resample them to one grid")


def read_spectra(
    column: pa.Array, name: str, size: int, cleaning: LearnedCleaning
) -> tuple[Floats, Floats]:
    """Give each spectrum's log level, and its shape: good pixels' means in bins, over the level.

    A row with too few good pixels is NaN in both. The shapes are in half precision.
    """
    if n_pixels(column, name) not in (0, size):
        raise uneven(name)
    present = np.asarray(pc.list_value_length(column).fill_null(0)) > 0
    step = -(-size // MOST_BINS)
    pixels = np.zeros((len(column), size + -size % step))
    pixels[present, :size] = to_floats(pc.list_flatten(column), name).reshape(-1, size)
    low, high = cleaning.range_of(name)
    good = (pixels >= max(low, -1e100)) & (pixels <= min(high, 1e100))
    # Pipelines write an exact zero, or a code, where they have no flux.
    with np.errstate(over="ignore"):
        single = pixels.astype(np.float32)
    good &= pixels != 0
    for code in {*cleaning.sentinels, *USUAL_CODES} - {*cleaning.stated_valid(name)}:
        good &= single != np.float32(code)
    pixels[~good] = 0
    with np.errstate(invalid="ignore"):
        sums, counts = (
            sum(each[:, k::step] for k in range(step)) for each in (pixels, good.view("u1"))
        )
        bins = np.asarray(sums / counts)
    (level,) = quantiles_of_rows(np.abs(bins), [0.5])
    level[~(level > 0) | (good.sum(axis=1) < LEAST_SEEN * size)] = np.nan
    return np.log10(level), (bins / level[:, None]).clip(-6e4, 6e4).astype(np.float16)
