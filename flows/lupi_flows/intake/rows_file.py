"""The prepared rows as workers read them: one Arrow file, named by its content."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache
from typing import Any, NamedTuple

import fsspec
import numpy as np
import pyarrow as pa

from lupi_catalogs.tables.arrow_types import matrix
from lupi_core.arrays import Floats, Ints
from lupi_core.inputs import Inputs
from lupi_core.protocol.dataset import Dataset
from lupi_flows.intake.sampling import uniform

BATCH_ROWS = 65_536
INPUTS = ("features", *(each.name for each in fields(Inputs)[1:]))
_OPTIONAL = tuple(each.name for each in fields(Dataset) if each.default is None)
# What a fit can depend on. The file's other columns only say which row is which.
LEARNED_FROM = (*INPUTS, "privileged", "code", *_OPTIONAL, "fold")
# What scores need: all but the wide columns.
_NARROW = tuple(name for name in _OPTIONAL if name != "spectra")
DESCRIPTORS = ("row", "id", "ra", "dec", "magnitude", "code", *_NARROW, "fold", "stands_for")
SAMPLED = ("row", "magnitude", *INPUTS)  # what a forecast needs
FEWEST_OF_A_CLASS = 500


def inputs_columns(inputs: Inputs) -> dict[str, Floats]:
    parts = zip(INPUTS, vars(inputs).values(), strict=True)
    return {name: part for name, part in parts if part is not None}


def inputs_in(table: pa.Table) -> Inputs:
    return Inputs(*(_array(table, name) for name in INPUTS))


def _array(table: pa.Table, name: str) -> Any:
    if name not in table.column_names:
        return None
    return matrix(table[name]) if pa.types.is_nested(table[name].type) else table[name].to_numpy()


def _weighted_for_scores(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Fold `stands_for` into the weight. Fits do not ask for it, since weighting harms them."""
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    if (factors := columns.pop("stands_for", None)) is None:
        return batch
    return pa.record_batch(columns | {"weight": np.asarray(columns.get("weight", 1.0)) * factors})


class Rows(NamedTuple):
    """Some rows of the file, each with its fold and its place in the file."""

    data: Dataset
    folds: Ints
    places: Ints


@dataclass(frozen=True)
class RowsFile:
    """A handle that is cheap to send to a worker."""

    path: str = field(repr=False)  # A URL may hold a password, and Dask logs a failed task's repr.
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
            for number in range(self.n_batches) if numbers is None else numbers:
                yield _weighted_for_scores(reader.get_batch(number))

    def table(self, columns: Sequence[str]) -> pa.Table:
        return pa.Table.from_batches(list(self.batches(columns)))

    def batch_rows(self, numbers: Sequence[int]) -> Iterator[Rows]:
        """Yield whole batches, without their privileged columns."""
        columns = [name for name in LEARNED_FROM if name not in ("privileged", "spectra")]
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
    rates = np.maximum(usual, FEWEST_OF_A_CLASS / sizes.clip(1)).clip(max=1)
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
    Z = _array(table, "privileged")
    data = Dataset(
        inputs_in(table),
        table["code"].to_numpy().astype(np.int64),
        np.empty((len(table), 0)) if Z is None else Z,
        **{name: _array(table, name) for name in _OPTIONAL},
    )
    return Rows(data, table["fold"].to_numpy().astype(np.int64), places)
