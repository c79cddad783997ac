"""One streaming pass over a user's table: the usable rows, and an account of the others."""

import hashlib
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lupi_catalogs import Cleaning, Table, clean_numbers, exact_ids, far_out_warnings, tidy
from lupi_core.arrays import Floats
from lupi_flows.study.columns import Columns

BATCH_ROWS = 250_000
LABEL, MAGNITUDE = "label", "magnitude"


class Intake:
    """Copies the usable rows to a Parquet file, with the numeric columns named by position."""

    def __init__(self, columns: Columns, cleaning: Cleaning, use_unlabelled: bool) -> None:
        self.columns, self.cleaning, self.use_unlabelled = columns, cleaning, use_unlabelled
        self.names = columns.features + columns.privileged
        self.counts: Counter[str] = Counter()
        self.bad_values: Counter[tuple[str, str]] = Counter()
        self.far_out: dict[str, str] = {}
        self.hashes = {name: hashlib.sha256() for name in self.names}
        # Of the labelled rows, which are what a classifier learns from.
        self.lowest, self.highest = np.full((2, len(self.names)), np.nan)
        self._ids: list[pa.Array] = []
        self._row_keys = [np.empty(0)]

    def copy(self, table: Table, target: Path) -> None:
        c = self.columns
        wanted = [c.label, *self.names, *filter(None, [c.id, c.magnitude])]
        fields = [(LABEL, pa.string()), (MAGNITUDE, pa.float64())]
        schema = pa.schema(fields + [(str(at), pa.float64()) for at in range(len(self.names))])
        with pq.ParquetWriter(target, schema, use_dictionary=False, compression="none") as writer:
            for batch in table.batches(wanted, BATCH_ROWS):
                writer.write_batch(pa.record_batch(self._usable(batch), schema))

    def _usable(self, batch: pa.RecordBatch) -> list[Any]:
        c = self.columns
        values, bad = clean_numbers(batch, self.names, self.cleaning)
        self.bad_values += bad
        labels = _class_names(batch[c.label], self.cleaning)
        labelled = labels.is_valid().to_numpy(zero_copy_only=False)
        known = ~np.isnan(values)
        complete = known[:, : len(c.features)].all(axis=1)
        spectral = known[:, len(c.features) :]
        teaches = spectral.any(axis=1) & self.use_unlabelled
        if not c.select:
            teaches &= spectral[:, spectral.any(axis=0)].all(axis=1)
        kept = complete & (labelled | teaches)
        self.counts.update(
            read=len(values),
            bad_features=int((~complete).sum()),
            unused=int((complete & ~kept).sum()),
            labelled=int((kept & labelled).sum()),
            unlabelled=int((kept & ~labelled).sum()),
        )
        for message in far_out_warnings(values, self.names, self.cleaning):
            self.far_out.setdefault(message.partition(" has ")[0], message)
        self._survey(values[kept], values[kept & labelled])
        if c.id:
            self._ids.append(exact_ids(batch[c.id], c.id).filter(kept))
        magnitudes = np.full(len(values), np.nan)
        if c.magnitude:
            magnitudes = clean_numbers(batch, [c.magnitude], self.cleaning)[0][:, 0]
        return [labels.filter(kept), magnitudes[kept], *values[kept].T]

    def _survey(self, kept: Floats, labelled: Floats) -> None:
        for name, column in zip(self.names, kept.T, strict=True):
            self.hashes[name].update(column.tobytes())
        weights = np.sqrt(np.arange(2.0, kept.shape[1] + 2))
        self._row_keys.append(np.nansum(kept * weights, axis=1))
        self.lowest = np.fmin.reduce(np.vstack([labelled, self.lowest]))
        self.highest = np.fmax.reduce(np.vstack([labelled, self.highest]))

    def useless_columns(self) -> dict[str, str]:
        """Name the columns that hold nothing, or nothing new, each with the reason."""
        reasons: dict[str, str] = {}
        first_with: dict[tuple[bool, bytes], str] = {}
        for name, low, high in zip(self.names, self.lowest, self.highest, strict=True):
            content = (name in self.columns.features, self.hashes[name].digest())
            if np.isnan(low):
                reasons[name] = "has no valid value in a labelled row"
            elif low == high:
                reasons[name] = "is constant"
            elif first_with.setdefault(content, name) != name:
                reasons[name] = f"repeats {first_with[content]}"
        return reasons

    def repeated_rows(self) -> int:
        keys = np.concatenate(self._row_keys)
        return len(keys) - len(np.unique(keys))

    def repeated_ids(self) -> int:
        if not self._ids:
            return 0
        ids = pa.chunked_array(self._ids).drop_null()
        return int(len(ids) - pc.count_distinct(ids).as_py())


def _class_names(array: pa.Array, cleaning: Cleaning) -> pa.Array:
    """Read labels as text. An empty cell, NaN or a sentinel is no label."""
    text = tidy(array.cast(pa.string()))
    none = pa.array([f"{value:g}" for value in cleaning.sentinels], pa.string())
    return pc.if_else(pc.is_in(text, none), None, text)
