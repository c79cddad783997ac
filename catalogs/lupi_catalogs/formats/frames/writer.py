"""Handing a table back to Python, as astropy or pandas holds it."""

from typing import Any

import numpy as np
import pyarrow as pa

from lupi_catalogs.tables.arrow_types import decoded, is_text


def to_astropy(table: pa.Table) -> Any:
    """Convert to an astropy table, with nulls masked, integers exact and a UCD in `meta`.

    >>> to_astropy(pa.table({"id": [587727178986356823, None]}))["id"].tolist()
    [587727178986356823, None]
    """
    from astropy.table import Column, MaskedColumn, Table

    from lupi_catalogs.formats.astropy_header import column_attributes

    columns = []
    for field, values in zip(table.schema, table.columns, strict=True):
        about = column_attributes(field)
        if values.null_count:
            mask = np.array(values.is_null())
            columns.append(MaskedColumn(_filled(values), field.name, mask=mask, **about))
        else:
            columns.append(Column(_filled(values), field.name, **about))
    return Table(columns, copy=False)


def to_pandas(table: pa.Table) -> Any:
    """Convert to a DataFrame. An integer or boolean column with nulls gets a nullable type.

    >>> to_pandas(pa.table({"id": [587727178986356823, None]}))["id"].tolist()
    [587727178986356823, <NA>]
    """
    import pandas as pd

    def nullable(kind: pa.DataType) -> Any:
        if pa.types.is_integer(kind):
            sign = "U" if pa.types.is_unsigned_integer(kind) else ""
            return pd.api.types.pandas_dtype(f"{sign}Int{kind.bit_width}")
        return pd.BooleanDtype() if kind == pa.bool_() else None

    return pd.DataFrame(
        {
            name: values.to_pandas(types_mapper=nullable if values.null_count else None)
            for name, values in zip(table.column_names, table.columns, strict=True)
        }
    )


def _filled(values: pa.ChunkedArray) -> Any:
    """Copy into NumPy, with a stand-in of the column's own type for each null."""
    values = decoded(values)
    if is_text(values.type):
        return values.cast(pa.large_string()).fill_null("").to_numpy().astype(str)
    if pa.types.is_integer(values.type) or values.type == pa.bool_():
        values = values.fill_null(pa.scalar(0).cast(values.type))
    return np.array(values.to_numpy())
