"""What each column of a table holds, from one streaming pass."""

from collections import Counter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lupi_catalogs.tables.arrow_types import is_text
from lupi_catalogs.tables.fields import description_of
from lupi_catalogs.tables.table import Table

_MOST_VALUES_LISTED = 6


class ColumnSurvey:
    """Sentinels such as -9999 are shown as they are stored, so that a user can find them."""

    def __init__(self, field: pa.Field) -> None:
        self.name, self.kind = field.name, str(field.type)
        self.unit = description_of(field).get("unit", "")
        self.missing = 0  # null, NaN or empty text
        self.lowest: Any = None
        self.highest: Any = None
        self._counts: Counter[Any] = Counter()

    @property
    def values(self) -> dict[Any, int]:
        """The count of each value, if there are as few as a column of classes has."""
        return dict(self._counts.most_common()) if len(self._counts) <= _MOST_VALUES_LISTED else {}

    def see(self, array: pa.Array) -> None:
        known = array.drop_null()
        if pa.types.is_floating(known.type):
            known = known.cast(pa.float64())
            known = known.filter(pc.invert(pc.is_nan(known)))
        elif is_text(known.type):
            known = known.filter(pc.not_equal(known, ""))
        self.missing += len(array) - len(known)
        if not len(known) or pa.types.is_nested(known.type):
            return
        if not pa.types.is_duration(known.type):
            low, high = pc.min_max(known).as_py().values()
            self.lowest = low if self.lowest is None else min(self.lowest, low)
            self.highest = high if self.highest is None else max(self.highest, high)
        if len(self._counts) <= _MOST_VALUES_LISTED:
            counts = known.value_counts()[: _MOST_VALUES_LISTED + 1].to_pylist()
            self._counts.update({item["values"]: item["counts"] for item in counts})


def survey_columns(table: Table) -> tuple[int, list[ColumnSurvey]]:
    """Return the number of rows, and a survey of each column."""
    n_rows, columns = 0, list(map(ColumnSurvey, table.schema))
    for batch in table.batches(table.columns):
        n_rows += len(batch)
        for column, array in zip(columns, batch.columns, strict=True):
            column.see(array)
    return n_rows, columns
