"""Reading columns as numbers, with NaN for each value that counts as missing."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lupi_catalogs.errors import CatalogError
from lupi_catalogs.recipe.missing import Cleaning
from lupi_catalogs.tables.arrow_types import decoded, is_text
from lupi_catalogs.tables.cells import parse, parses, tidy

Floats = NDArray[np.float64]

_LARGEST = np.float64(1e100)  # squares of larger values could overflow


def clean_numbers(
    batch: pa.RecordBatch, columns: Sequence[str], cleaning: Cleaning
) -> tuple[Floats, Counter[tuple[str, str]]]:
    """Give a matrix of the columns with NaN for each bad value, and counts by (column, cause)."""
    matrix = np.empty((batch.num_rows, len(columns)), order="F")
    counts: Counter[tuple[str, str]] = Counter()
    for values, column in zip(matrix.T, columns, strict=True):
        array = batch[column]
        values[:] = to_floats(array, column)
        # A number typed by the user must equal the same number stored in single precision.
        stored = np.float32 if array.type == pa.float32() else np.float64
        low, high = cleaning.range_of(column)
        with np.errstate(over="ignore"):
            # Most columns are clean, and their extremes alone can show it; a NaN fails every test.
            least, most = values.min(initial=np.inf), values.max(initial=-np.inf)
            codes = _codes_within(values, least, most, cleaning.codes_of(column))
            in_range = max(stored(low), -_LARGEST) < least and most < min(stored(high), _LARGEST)
            if (
                in_range
                and not codes
                and not any(least <= stored(v) <= most for v in cleaning.sentinels)
            ):
                continue
            causes = {
                "missing": np.isnan(values),
                "infinite": np.abs(values) >= _LARGEST,
                **{f"sentinel {v:g}": values == stored(v) for v in cleaning.sentinels},
                **{f"code {v:.10g}": values.astype(np.float32) == np.float32(v) for v in codes},
                f"outside {low:g}:{high:g}": (values < stored(low)) | (values > stored(high)),
            }
        bad = np.zeros(len(values), bool)
        for cause, found in causes.items():
            if count := int(np.count_nonzero(found & ~bad)):
                counts[column, cause] = count
                bad |= found
        values[bad] = np.nan
    return matrix, counts


def clean_column(array: pa.Array, name: str, cleaning: Cleaning) -> Floats:
    return clean_numbers(pa.record_batch([array], [name]), [name], cleaning)[0][:, 0]


def _codes_within(values: Floats, least: float, most: float, codes: list[float]) -> list[float]:
    """Codes are compared in single precision, which many tables have been through."""
    if codes and np.isnan(least):
        least, most = np.fmin.reduce(values), np.fmax.reduce(values)
    single = np.array(codes, np.float32)
    inside = (single >= np.float32(least)) & (single <= np.float32(most))
    return [codes[place] for place in np.flatnonzero(inside)]


def to_floats(array: pa.Array, column: str) -> Floats:
    """Read numbers, or text that spells them, with NaN for null."""
    if array.type in (pa.float64(), pa.float32()):
        return np.asarray(array.to_numpy(zero_copy_only=False), np.float64)
    array = decoded(array)
    if is_text(array.type):
        cells = tidy(array)
        if not parses(cells, pa.float64()):
            raise CatalogError(_not_a_number(cells, column))
        array = parse(cells, pa.float64())
    try:
        return np.asarray(array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
    except pa.ArrowNotImplementedError:
        raise CatalogError(f"column {column} holds {array.type}, not numbers") from None


def _not_a_number(cells: pa.Array, column: str) -> str:
    # A cell such as 1,5 is text only because another cell is no number, so name that other one.
    texts = cells.drop_null().unique().to_pylist()
    texts.sort(key=lambda text: bool(re.fullmatch(r"[-+]?\d*,\d+", text)))
    text = next(text for text in texts if not parses(pa.array([text]), pa.float64()))
    hint = "; write numbers with one kind of decimal mark and no thousands separator"
    return f"column {column} holds {text!r}, which is not a number{hint if ',' in text else ''}"
