"""Treating alike the several ways in which Arrow can store one kind of value."""

import pyarrow as pa


def is_text(kind: pa.DataType) -> bool:
    """Whether a type is one of Arrow's strings."""
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def decoded_type(kind: pa.DataType) -> pa.DataType:
    """Replace dictionaries and string views, which few functions and readers take."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pa.string() if kind == pa.string_view() else kind


def decoded(array: pa.Array) -> pa.Array:
    """Give an array its `decoded_type`."""
    kind = decoded_type(array.type)
    return array if kind == array.type else array.cast(kind)
