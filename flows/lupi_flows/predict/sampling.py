"""Drawing a bounded sample of a table's usable rows, the same however the table is cut up."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from lupi_catalogs import CatalogError, Piece, Recipe, Table, View, clean_numbers
from lupi_catalogs.tables.arrow_types import matrix_column
from lupi_core.arrays import Floats
from lupi_core.inputs import Inputs
from lupi_flows.cluster.executor import Executor, Job
from lupi_flows.intake.inputs import InputReader
from lupi_flows.intake.rows_file import inputs_columns
from lupi_flows.intake.sampling import Reservoir, sample_size
from lupi_flows.intake.sharing import numbered
from lupi_flows.model.labeller import Labeller

BATCH_ROWS = 32_768


class CovariateReader:
    """Reads a model's inputs from a view of a table, and its magnitude if the table has that."""

    def __init__(self, model: Labeller, recipe: Recipe, table: Table) -> None:
        self.view = View(table.schema, table.source, recipe)
        self._reader, self._cleaning = InputReader(recipe, self.view), recipe.cleaning
        self.takes_gaps, self.size = (
            model.estimator.takes_gaps,
            sample_size(len(recipe.input_names)),
        )
        self._magnitude = None
        if model.record and recipe.magnitude and recipe.magnitude not in recipe.input_names:
            with suppress(CatalogError):
                View(table.schema, table.source, recipe).add(recipe.magnitude)
                self._magnitude = self.view.add(recipe.magnitude)

    def inputs(self, batch: pa.RecordBatch) -> Inputs:
        return self._reader.read(batch)[0]

    def magnitudes(self, batch: pa.RecordBatch) -> Floats | None:
        if self._magnitude is None:
            return None
        return clean_numbers(batch, [self._magnitude], self._cleaning)[0][:, 0]


def draw_sample(
    executor: Executor, reader: CovariateReader, table: Table, pieces: list[Piece] | None
) -> pa.Table:
    """Give the sample in the table's order, with the columns that a prepared file would have."""
    sources: Sequence[Table | Piece] = [table] if pieces is None else pieces
    count = min(executor.n_workers, len(sources))
    jobs = [Job(f"sampling, part {n}", None, (reader, sources[n::count])) for n in range(count)]
    sample = Reservoir(reader.size)
    for part in executor.stream("", _sampled, jobs):
        sample.merge(part)
    return sample.table() or pa.table({})


def _sampled(reader: CovariateReader, sources: Sequence[Table | Piece]) -> Reservoir:
    sample = Reservoir(reader.size)
    for source in sources:
        for first_row, stored in numbered(source, reader.view.inputs, BATCH_ROWS):
            # Most rows of a large table are passed over before anything is computed from them.
            wanted = np.flatnonzero(sample.wants(first_row + np.arange(len(stored))))
            batch, places = reader.view.apply(stored.take(wanted))
            inputs, rows = reader.inputs(batch), first_row + wanted[places]
            columns = {"row": rows, "magnitude": reader.magnitudes(batch), **inputs_columns(inputs)}
            usable = inputs.usable(reader.takes_gaps)
            sample.add(_as_batch(columns).filter(usable), rows[usable])
    return sample


def _as_batch(columns: dict[str, Any]) -> pa.RecordBatch:
    given = {name: values for name, values in columns.items() if values is not None}
    return pa.record_batch({n: matrix_column(v) if v.ndim == 2 else v for n, v in given.items()})
