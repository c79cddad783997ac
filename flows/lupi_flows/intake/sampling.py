"""Random samples that depend on the rows' numbers alone, and not on how a table is cut up."""

import numpy as np
import pyarrow as pa

from lupi_core.arrays import Bools, Floats, Ints

SAMPLE_ROWS = 50_000  # from which a table's figures are worked out
FEWEST_UNLABELLED = 20  # for which a report gives figures


def sample_size(n_inputs: int) -> int:
    return int(np.clip(2_000_000 // n_inputs, SAMPLE_ROWS // 10, SAMPLE_ROWS))


def uniform(rows: Ints) -> Floats:
    """Hash row numbers to the interval from 0 to 1 (SplitMix64)."""
    state = (rows.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state = (state ^ (state >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray((state >> np.uint64(11)) / 2.0**53)


class Reservoir:
    """Keeps at most `size` of the rows that it is shown, in the order of their numbers."""

    def __init__(self, size: int) -> None:
        self._size, self._limit = size, 1.0
        self._parts: list[pa.Table] = []
        self._rows: list[Ints] = []

    def wants(self, rows: Ints) -> Bools:
        """Mark the rows that it might keep."""
        return uniform(rows) <= self._limit

    def add(self, batch: pa.RecordBatch | pa.Table, rows: Ints) -> None:
        self._parts.append(pa.table(batch.filter(wanted := self.wants(rows))))
        self._rows.append(rows[wanted])
        if sum(map(len, self._rows)) > 1.5 * self._size:
            self._shrink()

    def merge(self, other: "Reservoir") -> None:
        for part, rows in zip(other._parts, other._rows, strict=True):
            self.add(part, rows)

    def table(self) -> pa.Table | None:
        if not self._parts:
            return None
        self._shrink()
        return self._parts[0]

    def _shrink(self) -> None:
        draws = uniform(rows := np.concatenate(self._rows))
        if len(draws) > self._size:
            self._limit = float(np.partition(draws, self._size - 1)[self._size - 1])
        kept = np.flatnonzero(draws <= self._limit)
        kept = kept[rows[kept].argsort(kind="stable")]
        self._parts = [pa.concat_tables(self._parts).take(kept).combine_chunks()]
        self._rows = [rows[kept]]
