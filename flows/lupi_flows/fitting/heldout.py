"""Predicting each labelled row by a fit that never saw it, and writing heldout.parquet."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from lupi_catalogs import write_table
from lupi_catalogs.tables.arrow_types import matrix, matrix_column
from lupi_catalogs.tables.fields import described
from lupi_core.arrays import Ints
from lupi_core.model.contract import Estimator, Judgement
from lupi_core.protocol.dataset import Dataset
from lupi_flows.cluster.executor import Executor, Job
from lupi_flows.intake.prepare import Prepared
from lupi_flows.intake.rows_file import DESCRIPTORS, RowsFile
from lupi_flows.intake.sampling import Reservoir
from lupi_flows.targets.scores import Scored

# Beyond this many rows, scores come from a random sample; the file always has every row.
SCORED_ROWS = 500_000
_SCORED_VALUES = 10_000_000  # fewer rows are kept if their predictions are wide
_BATCHES_A_JOB, _JOBS_A_WORKER = 2, 8


def predict_held_out(
    executor: Executor,
    prepared: Prepared,
    estimators: Sequence[Estimator],
    path: Path,
    notes: dict[str, Any],
) -> Scored:
    """Label each fold by its own estimator, or every fold by one, and write the predictions."""
    predicted = _predicted_batches(executor, prepared.file, estimators)
    first = next(predicted)
    sample = Reservoir(min(SCORED_ROWS, _SCORED_VALUES // len(first["p"][0])))

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in chain([first], predicted):
            sample.add(batch, batch["row"].to_numpy())
            yield from _published(pa.table(batch), prepared).to_batches()

    # Parquet is written in one pass, and so while the workers predict.
    write_table(path, _published(pa.table(first), prepared).schema, batches, notes)
    rows: pa.Table = sample.table()
    return Scored(prepared.target.held_out(rows, _judgement(rows)), rows)


def _judgement(rows: pa.Table) -> Judgement:
    return Judgement(rows["label"].to_numpy(), matrix(rows["p"]))


def _predicted_batches(
    executor: Executor, file: RowsFile, estimators: Sequence[Estimator]
) -> Iterator[pa.RecordBatch]:
    numbers = range(file.n_batches)
    runs = [numbers[first : first + _BATCHES_A_JOB] for first in numbers[::_BATCHES_A_JOB]]
    at_once = _JOBS_A_WORKER * executor.n_workers
    for first in range(0, len(runs), at_once):
        now = runs[first : first + at_once]
        jobs = [Job(f"predicting batches from {r[0]}", None, (file, r, estimators)) for r in now]
        for run, found in zip(now, executor.stream("", _predict, jobs), strict=True):
            for batch, (places, judged) in zip(file.batches(DESCRIPTORS, run), found, strict=True):
                if judged is not None:
                    labelled = batch.take(places).append_column("label", pa.array(judged.labels))
                    yield labelled.append_column("p", matrix_column(judged.p))


def _predict(file: RowsFile, run: range, estimators: Sequence[Estimator]) -> list[Any]:
    return [_predict_batch(data, folds, estimators) for data, folds, _ in file.batch_rows(run)]


def _predict_batch(
    data: Dataset, folds: Ints, estimators: Sequence[Estimator]
) -> tuple[Ints, Judgement | None]:
    places = np.flatnonzero(data.labelled & data.inputs.usable(estimators[0].takes_gaps))
    owners = folds[places] % len(estimators)
    parts = [estimators[n].judge(data.inputs[places[owners == n]]) for n in np.unique(owners)]
    if not parts:
        return places, None
    by_owner = Judgement(np.hstack([e.labels for e in parts]), np.vstack([e.p for e in parts]))
    return places, by_owner[np.argsort(np.argsort(owners, kind="stable"))]


def _published(rows: pa.Table, prepared: Prepared) -> pa.Table:
    target, recipe, judged = prepared.target, prepared.recipe, _judgement(rows)
    truth, *more_truth = target.truth_columns(target.held_out(rows, judged))
    own = [
        truth,
        *zip(target.fields(recipe), target.columns(judged), strict=True),
        (described("row", pa.int64(), "", "Row of the input, from 0"), rows["row"]),
        *more_truth,
    ]
    if "weight" in rows.column_names:
        own.append((described("weight", pa.float64(), "", "Weight in the scores"), rows["weight"]))
    taken, carried = {field.name.lower() for field, _ in own}, []
    for part, field in prepared.fields.items():
        name = f"input_{field.name}" if field.name.lower() in taken else field.name
        carried.append((pa.field(name, rows[part].type, metadata=field.metadata), rows[part]))
    fields, columns = zip(*carried, *own, strict=True)
    return pa.table(list(columns), schema=pa.schema(fields))
