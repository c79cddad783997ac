"""Keeping identifiers exact. SDSS's have 18 or 19 digits, and a float holds 15 or 16."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lupi_catalogs.errors import CatalogError
from lupi_catalogs.tables.arrow_types import decoded

# An exponent of 10 or more, or a decimal mark after 16 digits or more.
FLOAT_ID = r"^[-+]?(\d([.,]\d+[eE]\+?|[eE]\+)[1-9]\d|\d{16,}[.,]\d*)$"
FLOAT_ADVICE = (
    "went through a floating-point number and lost its last digits; "
    "export the IDs again as integers or text"
)
_FEWEST_TO_JUDGE = 4


def exact_ids(array: pa.Array, column: str) -> pa.Array:
    """Give the IDs as integers or text, or refuse them if a float may have rounded them.

    Parameters
    ----------
    array : pyarrow.Array
        The IDs as stored.
    column : str
        Their name, for messages.

    Returns
    -------
    pyarrow.Array
        Its type depends only on the type given, so the batches of a table agree.
    """
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    array = decoded(array)
    if pa.types.is_floating(array.type):
        return _whole_numbers(array, column)
    if pa.types.is_integer(array.type):
        if look_rounded(array):
            raise CatalogError(
                f"every ID in column {column} is a round number, such as {array.drop_null()[0]}, "
                f"so the column {FLOAT_ADVICE}"
            )
        return array
    try:
        text = array.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise CatalogError(f"column {column} holds {array.type}, which cannot be IDs") from None
    if len(spoiled := text.filter(pc.match_substring_regex(text, FLOAT_ID))):
        raise CatalogError(f"the ID {spoiled[0]} in column {column} {FLOAT_ADVICE}")
    return text


def look_rounded(ids: pa.Array) -> bool:
    """Whether SDSS objIDs were rounded, by a spreadsheet or a float, and written in full again."""
    values = ids.drop_null().to_numpy()
    if not np.isin(values.astype(np.int64) // 10**15, (587, 588, 1237)).all() or not len(values):
        return False
    # A specObjID can begin with the same digits, and rightly ends in ten zero bits.
    rounded = (values % 1000 == 0).all() or ((values % 128 == 0).all() and (values % 1024).any())
    return bool(rounded and len(np.unique(values)) >= _FEWEST_TO_JUDGE)


def _whole_numbers(array: pa.Array, column: str) -> pa.Array:
    values = array.to_numpy(zero_copy_only=False)
    missing = np.isnan(values)
    known = values[~missing]
    if len(large := known[np.abs(known) >= 2.0 ** (np.finfo(values.dtype).nmant + 1)]):
        raise CatalogError(f"the ID {large[0]:.6g} in column {column} {FLOAT_ADVICE}")
    if len(fractional := known[known % 1 != 0]):
        raise CatalogError(f"column {column} holds {fractional[0]:g}, but IDs are integers or text")
    return pa.array(np.where(missing, 0, values).astype(np.int64), mask=missing)
