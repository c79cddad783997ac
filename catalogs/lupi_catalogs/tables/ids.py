"""Keeping identifiers exact. A survey's have up to 19 digits, and a float holds 15 or 16."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lupi_catalogs.errors import CatalogError
from lupi_catalogs.sdss.columns.identifiers import look_rounded
from lupi_catalogs.tables.arrow_types import decoded
from lupi_catalogs.tables.cells import NO_NUMBER
from lupi_catalogs.tables.names import find_column

# An exponent of 10 or more, or a decimal mark after 16 digits or more.
FLOAT_ID = r"^[-+]?(\d([.,]\d+[eE]\+?|[eE]\+)[1-9]\d|\d{16,}[.,]\d*)$"
FLOAT_ADVICE = (
    "went through a floating-point number and lost its last digits; "
    "export the IDs again as integers or text"
)
_PLACEHOLDERS = (-1, *(1 - 10**digits for digits in range(2, 10)), -(2**31), -(2**63))
SURVEY_ID_DIGITS = 9  # an ID so long is no row number


def exact_ids(array: pa.Array, column: str) -> pa.Array:
    """Give the IDs as integers or text, or refuse them if a float may have rounded them.

    The result's type depends only on the type given, so the batches of a table agree.
    """
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    array = decoded(array)
    if pa.types.is_floating(array.type):
        return _whole_numbers(array, column)
    if pa.types.is_integer(array.type):
        # Gaia's IDs rightly end in seven zero bits, and some begin as SDSS's do.
        if look_rounded(array) and not re.search("(?i)source|gaia", column):
            raise CatalogError(
                f"every ID in column {column} is a round number, such as {array.drop_null()[0]}, "
                f"so the column {FLOAT_ADVICE}"
            )
        return array
    try:
        text = pc.utf8_trim_whitespace(array.cast(pa.string()))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise CatalogError(f"column {column} holds {array.type}, which cannot be IDs") from None
    if len(spoiled := text.filter(pc.match_substring_regex(text, FLOAT_ID))):
        if not _only_gained_a_point(spoiled.to_pylist()):
            raise CatalogError(f"the ID {spoiled[0]} in column {column} {FLOAT_ADVICE}")
        return pc.replace_substring_regex(text, r"^([-+]?\d+)[.,]0*$", r"\1")
    return text


def id_type(field: pa.Field) -> pa.DataType:
    return exact_ids(pa.array([], field.type), field.name).type


def key_columns(key: str, columns: Sequence[str]) -> list[str]:
    """Split a key such as BRICKID,OBJID into its columns, unless one column has that name."""
    return [key] if find_column(key, columns) else [name.strip() for name in key.split(",")]


def joined_key(columns: pa.Table | pa.RecordBatch, sentinels: Sequence[float]) -> pa.Array:
    """Give a key of several columns as text, such as 11,0. It is null where a part is."""
    parts = map(exact_ids, columns.columns, columns.column_names)
    texts = [without_placeholders(ids, sentinels).cast(pa.string()) for ids in parts]
    escaped = [pc.replace_substring_regex(text, r"[,\\]", r"\\\0") for text in texts]
    return pc.binary_join_element_wise(*escaped, ",")


def without_placeholders(ids: pa.Array, sentinels: Sequence[float]) -> pa.Array:
    """Make null the exact IDs that name no object: blanks, codes, and 0 among long IDs."""
    codes: list[Any]
    zero: float | str
    if pa.types.is_integer(ids.type):
        values = ids.cast(pa.float64(), safe=False)
        codes, zero = [float(code) for code in (*sentinels, *_PLACEHOLDERS)], 0
        long = pc.greater_equal(pc.abs(values), 10.0 ** (SURVEY_ID_DIGITS - 1))
    else:
        values = ids.cast(pa.string())
        codes = [*(f"{code:.15g}" for code in sentinels), *map(str, _PLACEHOLDERS), *NO_NUMBER]
        long, zero = pc.greater_equal(pc.binary_length(values), SURVEY_ID_DIGITS), "0"
    real = pc.invert(pc.is_in(values, pa.array([*codes, zero])))
    if (pc.mean(long.filter(real)).as_py() or 0) > 0.5:
        codes.append(zero)
    return pc.if_else(pc.is_in(values, pa.array(codes)), None, ids)


def _only_gained_a_point(ids: list[str]) -> bool:
    """Whether IDs end in .0, and yet one has a last digit that no float could have given."""
    found = [re.fullmatch(r"([-+]?\d{16,20})[.,]0*", text) for text in ids]
    numbers = [int(match[1]) for match in found if match]
    return all(found) and any(n % 10 and int(float(n)) != n for n in numbers)


def _whole_numbers(array: pa.Array, column: str) -> pa.Array:
    values = array.to_numpy(zero_copy_only=False)
    missing = np.isnan(values)
    known = values[~missing]
    if len(large := known[np.abs(known) >= 2.0 ** (np.finfo(values.dtype).nmant + 1)]):
        raise CatalogError(f"the ID {large[0]:.6g} in column {column} {FLOAT_ADVICE}")
    if len(fractional := known[known % 1 != 0]):
        raise CatalogError(f"column {column} holds {fractional[0]:g}, but IDs are integers or text")
    return pa.array(np.where(missing, 0, values).astype(np.int64), mask=missing)
