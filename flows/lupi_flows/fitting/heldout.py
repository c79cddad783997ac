"""Predicting each labelled row by a model that never saw it, and writing heldout.parquet."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lupi_catalogs import write_table
from lupi_catalogs.tables.fields import described
from lupi_core.arrays import Floats, Ints
from lupi_core.evaluation.heldout import HeldOut
from lupi_core.model.labeller import Labeller
from lupi_core.protocol.dataset import Dataset
from lupi_flows.cluster.executor import Executor, Job
from lupi_flows.intake.prepare import Prepared
from lupi_flows.intake.rows_file import RowsFile, matrix, matrix_column
from lupi_flows.intake.sampling import Reservoir

# Beyond this many rows, scores come from a random sample; the file always has every row.
SCORED_ROWS = 500_000
_BATCHES_A_JOB, _JOBS_AT_ONCE = 4, 32
_CARRIED = ("row", "id", "ra", "dec", "magnitude", "code", "fold", "votes", "weight", "group")


class Scored(NamedTuple):
    held: HeldOut
    rows: pa.Table  # which row is which, and its fold


def predict_held_out(
    executor: Executor,
    prepared: Prepared,
    models: Sequence[Labeller],
    path: Path,
    notes: dict[str, Any],
) -> Scored:
    """Label each fold by its own model, or every fold by one, and write the predictions."""
    sample = Reservoir(SCORED_ROWS)
    schema = _schema(prepared)
    spool = path.parent.with_name("heldout.arrows")
    with pa.ipc.new_stream(str(spool), schema) as writer:
        for batch in _predicted_batches(executor, prepared.file, models):
            sample.add(batch, batch["row"].to_numpy())
            writer.write_batch(_published(batch, prepared, schema))

    def batches() -> Iterator[pa.RecordBatch]:
        with pa.OSFile(str(spool)) as file:
            yield from pa.ipc.open_stream(file)

    write_table(path, schema, batches, notes)
    rows = sample.table()
    assert rows is not None
    optional = {n: rows[n].to_numpy() for n in ("weight", "group") if n in rows.column_names}
    held = HeldOut(
        truth=rows["code"].to_numpy().astype(np.int64),
        labels=rows["label"].to_numpy().astype(np.int64),
        probabilities=matrix(rows["p"]),
        shares=_shares(rows),
        **optional,
    )
    return Scored(held, rows)


def _shares(rows: pa.Table | pa.RecordBatch) -> Floats | None:
    if "votes" not in rows.schema.names:
        return None
    votes = matrix(rows["votes"])
    return np.asarray(votes / votes.sum(axis=1, keepdims=True))


def _predicted_batches(
    executor: Executor, file: RowsFile, models: Sequence[Labeller]
) -> Iterator[pa.RecordBatch]:
    numbers = range(file.n_batches)
    runs = [numbers[first : first + _BATCHES_A_JOB] for first in numbers[::_BATCHES_A_JOB]]
    for first in range(0, len(runs), _JOBS_AT_ONCE):
        now = runs[first : first + _JOBS_AT_ONCE]
        jobs = [Job(f"predicting batches from {r[0]}", None, (file, r, models)) for r in now]
        for run, found in zip(now, executor.map("", _predict, jobs), strict=True):
            for batch, (places, labels, p) in zip(file.batches(_CARRIED, run), found, strict=True):
                labelled = batch.take(places).append_column("label", pa.array(labels))
                yield labelled.append_column("p", matrix_column(p))


def _predict(file: RowsFile, run: range, models: Sequence[Labeller]) -> list[Any]:
    return [_predict_batch(data, folds, models) for data, folds, _ in file.batch_rows(run)]


def _predict_batch(data: Dataset, folds: Ints, models: Sequence[Labeller]) -> Any:
    places = np.flatnonzero(data.labelled & (models[0].raw | data.complete)).astype(np.int32)
    labels = np.empty(len(places), np.int8)
    probabilities = np.empty((len(places), len(models[0].classes)))
    owners = folds[places] % len(models)
    for number in np.unique(owners):
        found = models[number].judge(data.X[places[owners == number]])
        labels[owners == number], probabilities[owners == number] = found.codes, found.probabilities
    return places, labels, probabilities


def _schema(prepared: Prepared) -> pa.Schema:
    classes, stored = prepared.account.classes, next(prepared.file.batches(_CARRIED)).schema
    kind = pa.array(classes).type
    own = [
        described("truth", kind, "", "The label given, or the class with most votes"),
        described("label", kind, "", "The class predicted without this row"),
        *(described(f"p_{name}", pa.float64(), "", f"Probability of {name}") for name in classes),
        described("row", pa.int64(), "", "Row of the input, from 0"),
    ]
    if prepared.recipe.votes:
        own += [described(f"votes_{n}", pa.float64(), "", f"Vote share of {n}") for n in classes]
    if prepared.recipe.weight:
        own.append(described("weight", pa.float64(), "", f"From {prepared.recipe.weight}"))
    taken = {field.name.lower() for field in own}
    carried = [
        field.with_type(stored.field(part).type)
        .with_nullable(True)
        .with_name(f"input_{field.name}" if field.name.lower() in taken else field.name)
        for part, field in prepared.fields.items()
    ]
    return pa.schema([*carried, *own])


def _published(batch: pa.RecordBatch, prepared: Prepared, schema: pa.Schema) -> pa.RecordBatch:
    classes, shares = pa.array(prepared.account.classes), _shares(batch)
    columns = [
        *(batch[part] for part in prepared.fields),
        classes.take(batch["code"]),
        classes.take(batch["label"]),
        *matrix(batch["p"]).T,
        batch["row"],
        *([] if shares is None else shares.T),
        *([batch["weight"]] if prepared.recipe.weight else []),
    ]
    return pa.record_batch(columns, schema=schema)
