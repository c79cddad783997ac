"""The prepared rows as workers read them: one Arrow file, named by its content."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import fsspec
import numpy as np
import pyarrow as pa

from lupi_core.arrays import Floats, Ints
from lupi_core.protocol.dataset import Dataset
from lupi_flows.intake.sampling import uniform

BATCH_ROWS = 65_536
# What a fit can depend on. The file's other columns only say which row is which.
LEARNED_FROM = ("features", "privileged", "code", "votes", "weight", "group", "reserved", "fold")
_FEWEST_OF_A_CLASS = 500


def matrix_column(values: Floats) -> pa.Array:
    flat = pa.array(np.ascontiguousarray(values).ravel())
    return pa.FixedSizeListArray.from_arrays(flat, values.shape[1])


def matrix(column: pa.Array | pa.ChunkedArray) -> Floats:
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return np.asarray(column.flatten().to_numpy().reshape(-1, column.type.list_size))


class Rows(NamedTuple):
    """Some rows of the file, each with its fold and its place in the file."""

    data: Dataset
    folds: Ints
    places: Ints


@dataclass(frozen=True)
class RowsFile:
    """A handle that is cheap to send to a worker."""

    path: str
    content: str  # a digest of the columns `LEARNED_FROM`
    class_sizes: tuple[int, ...]
    n_unlabelled: int

    @property
    def n_batches(self) -> int:
        return -(-(sum(self.class_sizes) + self.n_unlabelled) // BATCH_ROWS)

    def batches(
        self, columns: Sequence[str], numbers: Sequence[int] | None = None
    ) -> Iterator[pa.RecordBatch]:
        """Yield those of the columns that the file has, reading no others."""
        storage, path = fsspec.core.url_to_fs(self.path)
        local = getattr(storage, "local_file", False)
        with pa.OSFile(path) if local else storage.open(path) as file:
            names = pa.ipc.open_file(file).schema.names
            wanted = [place for place, name in enumerate(names) if name in columns]
            options = pa.ipc.IpcReadOptions(included_fields=wanted, use_threads=False)
            reader = pa.ipc.open_file(file, options=options)
            yield from map(reader.get_batch, range(self.n_batches) if numbers is None else numbers)

    def table(self, columns: Sequence[str]) -> pa.Table:
        return pa.Table.from_batches(list(self.batches(columns)))

    def batch_rows(self, numbers: Sequence[int]) -> Iterator[Rows]:
        """Yield whole batches, without their privileged columns."""
        columns = [name for name in LEARNED_FROM if name != "privileged"]
        for number, batch in zip(numbers, self.batches(columns, numbers), strict=True):
            yield _as_rows(pa.table(batch), number * BATCH_ROWS + np.arange(len(batch)))

    def load(self, most: int | None = None) -> Rows:
        """Read every row, or a sample of about `most` labelled and as many unlabelled ones."""
        return _load(self, most)


@lru_cache(maxsize=1)
def _load(file: RowsFile, most: int | None) -> Rows:
    # The last entry serves the code -1, of unlabelled rows.
    sizes = np.array([*file.class_sizes, file.n_unlabelled])
    usual = min(1, (most or np.inf) / sum(file.class_sizes))
    rates = np.maximum(usual, _FEWEST_OF_A_CLASS / sizes.clip(1)).clip(max=1)
    rates[-1] = min(1, (most or np.inf) / max(file.n_unlabelled, 1))
    parts, places = [], []
    for number, batch in enumerate(file.batches(LEARNED_FROM)):
        own = number * BATCH_ROWS + np.arange(len(batch))
        kept = uniform(own) < rates[batch["code"].to_numpy()]
        parts.append(batch if kept.all() else batch.filter(kept))
        places.append(own[kept])
    rows = _as_rows(pa.Table.from_batches(parts), np.concatenate(places))
    if (rates[:-1] == usual).all():
        return rows
    # A rare class was sampled more densely, and must not seem commoner for it.
    factors = np.append(usual / rates[:-1], 1)[rows.data.codes]
    weight = factors if rows.data.weight is None else factors * rows.data.weight
    return rows._replace(data=replace(rows.data, weight=weight))


def _as_rows(table: pa.Table, places: Ints) -> Rows:
    names = table.column_names
    X = matrix(table["features"])
    data = Dataset(
        X,
        table["code"].to_numpy().astype(np.int64),
        matrix(table["privileged"]) if "privileged" in names else np.empty((len(X), 0)),
        matrix(table["votes"]) if "votes" in names else None,
        **{n: table[n].to_numpy() for n in ("weight", "group", "reserved") if n in names},
    )
    return Rows(data, table["fold"].to_numpy().astype(np.int64), places)
