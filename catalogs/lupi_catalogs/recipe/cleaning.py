"""Which numbers stand for "not measured"."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BaseModel, Field, FiniteFloat, field_serializer, field_validator

from lupi_catalogs.errors import CatalogError
from lupi_catalogs.tables.arrow_types import decoded, is_text
from lupi_catalogs.tables.cells import parse, parses, tidy
from lupi_catalogs.tables.names import find_column

Floats = NDArray[np.float64]

_SDSS_RANGES = {
    **{f"dered_{band}": (5.0, 35.0) for band in "ugriz"},
    "deVAB_i": (0.0, 1.0),
    "expAB_i": (0.0, 1.0),
    "petroR50_i": (0.01, 1000.0),
    "petroR90_i": (0.01, 1000.0),
    "mRrCc_i": (0.01, 100_000.0),
    "mCr4_i": (0.0, 100.0),
    # A failed fit of the velocity dispersion ends on one of its bounds, 0 and 850 km/s.
    "v_disp": (1.0, 849.0),
    "velDisp": (1.0, 849.0),
}


class Cleaning(BaseModel, extra="forbid"):
    """The values to read as missing. The defaults are SDSS's."""

    sentinels: list[FiniteFloat] = Field(
        default=[-9999.0, -1000.0], description="Values that mean 'not measured' in any column."
    )
    ranges: dict[str, tuple[float, float]] = Field(
        default=_SDSS_RANGES,
        description="The lowest and highest valid value of a column; others count as missing.",
    )

    @field_validator("ranges")
    @classmethod
    def _ordered(cls, ranges: dict[str, tuple[float, float]]) -> dict[str, tuple[float, float]]:
        for column, (low, high) in ranges.items():
            if not low <= high:
                raise ValueError(f"the range of {column} must rise, but is {low:g} to {high:g}")
        return ranges

    @field_serializer("ranges", when_used="json")
    def _as_json(self, ranges: dict[str, tuple[float, float]]) -> dict[str, list[float | str]]:
        """JSON has no infinity, and would write null."""
        return {
            name: [x if np.isfinite(x) else str(x) for x in span] for name, span in ranges.items()
        }

    def joined_with(self, other: "Cleaning") -> "Cleaning":
        """Add another's sentinels, and let the ranges that it sets itself replace ours."""
        theirs = {
            name: span for name, span in other.ranges.items() if _SDSS_RANGES.get(name) != span
        }
        ours = {
            name: span for name, span in self.ranges.items() if not find_column(name, list(theirs))
        }
        return Cleaning(
            sentinels=list(dict.fromkeys(self.sentinels + other.sentinels)), ranges=ours | theirs
        )

    def range_of(self, column: str) -> tuple[float, float]:
        """Give the lowest and highest valid value of a column, named in any letter case."""
        name = find_column(column, list(self.ranges))
        return self.ranges[name] if name else (-np.inf, np.inf)


def clean_numbers(
    batch: pa.RecordBatch, columns: Sequence[str], cleaning: Cleaning
) -> tuple[Floats, Counter[tuple[str, str]]]:
    """Read columns as numbers, with NaN for each bad value.

    Parameters
    ----------
    batch : pyarrow.RecordBatch
        The rows.
    columns : sequence of str
        Spelled as in the batch.
    cleaning : Cleaning
        The values that count as missing.

    Returns
    -------
    values : ndarray of shape (n_rows, n_columns)
        The numbers.
    counts : collections.Counter
        Of bad values, by (column, cause).
    """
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
            in_range = stored(low) < least and most < stored(high)
            if in_range and not any(least <= stored(v) <= most for v in cleaning.sentinels):
                continue
            causes = {
                "missing": np.isnan(values),
                "infinite": np.isinf(values),
                **{f"sentinel {v:g}": values == stored(v) for v in cleaning.sentinels},
                f"outside {low:g}:{high:g}": (values < stored(low)) | (values > stored(high)),
            }
        bad = np.zeros(len(values), bool)
        for cause, found in causes.items():
            if count := int(np.count_nonzero(found & ~bad)):
                counts[column, cause] = count
                bad |= found
        values[bad] = np.nan
    return matrix, counts


def to_floats(array: pa.Array, column: str) -> Floats:
    """Read numbers, or text that spells them, with NaN for null."""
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
