"""A column that is computed from the archive's columns."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from lupi_catalogs.recipe.cleaning import Floats
from lupi_catalogs.tables.fields import described


@dataclass(frozen=True)
class Derived:
    name: str
    inputs: tuple[str, ...]
    compute: Callable[..., Floats]
    formula: str
    meaning: str
    unit: str = ""

    @property
    def field(self) -> pa.Field:
        return described(self.name, pa.float64(), self.unit, f"{self.meaning}: {self.formula}")


def copied(name: str, source: str, meaning: str, unit: str = "") -> Derived:
    return Derived(name, (source,), np.asarray, source, meaning, unit)


def derive(columns: Iterable[Derived], inputs: Mapping[str, Floats]) -> pa.RecordBatch:
    """Compute the columns, with null wherever a formula is undefined."""
    fields, arrays = [], []
    for column in columns:
        with np.errstate(all="ignore"):
            values = column.compute(*(inputs[name] for name in column.inputs))
        fields.append(column.field)
        arrays.append(pa.array(values, mask=~np.isfinite(values)))
    return pa.record_batch(arrays, schema=pa.schema(fields))
