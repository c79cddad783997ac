"""Treating alike the several ways in which Arrow can store one kind of value."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_bytes(kind: pa.DataType) -> bool:
    """Whether a type holds bytes, as text that came from FITS often does."""
    return kind in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(kind)


def decoded_type(kind: pa.DataType) -> pa.DataType:
    """Replace dictionaries and string views, which few functions and readers take."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pa.string() if kind == pa.string_view() else kind


def decoded(array: pa.Array) -> pa.Array:
    kind = decoded_type(array.type)
    return array if kind == array.type else array.cast(kind)


def matrix_column(values: NDArray[np.float64]) -> pa.Array:
    flat = pa.array(np.ascontiguousarray(values).ravel())
    return pa.FixedSizeListArray.from_arrays(flat, values.shape[1])


def matrix(column: pa.Array | pa.ChunkedArray) -> NDArray[np.float64]:
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return np.asarray(column.flatten().to_numpy().reshape(-1, column.type.list_size))
