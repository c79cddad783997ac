"""What each column of a table holds, from one streaming pass."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lupi_catalogs.tables.arrow_types import is_text
from lupi_catalogs.tables.fields import description_of
from lupi_catalogs.tables.table import Table

_MOST_VALUES_LISTED = 6


@dataclass
class ColumnSurvey:
    """Sentinels such as -9999 are shown as they are stored, so that a user can find them."""

    name: str
    kind: str
    unit: str
    missing: int = 0  # null, NaN or empty text
    lowest: Any = None
    highest: Any = None
    _counts: Counter[Any] | None = field(default_factory=Counter)

    @property
    def values(self) -> dict[Any, int]:
        """The count of each value, if there are as few as a column of classes has."""
        return dict((self._counts or Counter()).most_common())

    def see(self, array: pa.Array) -> None:
        known = array.drop_null()
        if pa.types.is_nested(known.type) or pa.types.is_null(known.type):
            self.missing += array.null_count
            return
        if pa.types.is_floating(known.type):
            known = known.cast(pa.float64())
            known = known.filter(pc.invert(pc.is_nan(known)))
        elif is_text(known.type):
            known = known.filter(pc.not_equal(known, ""))
        self.missing += len(array) - len(known)
        if not len(known):
            return
        if not pa.types.is_duration(known.type):
            low, high = pc.min_max(known).as_py().values()
            self.lowest = low if self.lowest is None else min(self.lowest, low)
            self.highest = high if self.highest is None else max(self.highest, high)
        if self._counts is not None:
            counts = known.value_counts()[: _MOST_VALUES_LISTED + 1].to_pylist()
            self._counts.update({item["values"]: item["counts"] for item in counts})
            if len(self._counts) > _MOST_VALUES_LISTED:
                self._counts = None


def survey_columns(table: Table) -> tuple[int, list[ColumnSurvey]]:
    """Return the number of rows, and a survey of each column."""
    columns = [
        ColumnSurvey(each.name, str(each.type), description_of(each).get("unit", ""))
        for each in table.schema
    ]
    n_rows = 0
    for batch in table.batches(table.columns, max(1024, 4_000_000 // max(len(columns), 1))):
        n_rows += len(batch)
        for column, array in zip(columns, batch.columns, strict=True):
            column.see(array)
    return n_rows, columns
