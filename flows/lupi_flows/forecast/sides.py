"""Making the two sides of a comparison: a model's record, and its view of a table's sample."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from lupi_catalogs import Recipe
from lupi_core.arrays import Floats
from lupi_core.inputs import Inputs
from lupi_core.shift.noise import degraded
from lupi_core.shift.record import Record, Sample, recorded_rows
from lupi_flows.intake.rows_file import SAMPLED, RowsFile, inputs_in
from lupi_flows.intake.sampling import sample_size, uniform
from lupi_flows.model.labeller import Labeller
from lupi_flows.targets.scores import Scored


def covariates_of(recipe: Recipe, inputs: Inputs, magnitudes: Floats | None) -> dict[str, Floats]:
    """Give the inputs by name, and the magnitude even if the model does not use it."""
    found = dict(zip(recipe.input_names, inputs.values.T, strict=True))
    if recipe.magnitude and magnitudes is not None:
        found.setdefault(recipe.magnitude, magnitudes)
    return found


def covariates_in(recipe: Recipe, rows: pa.Table) -> dict[str, Floats]:
    magnitudes = rows["magnitude"].to_numpy() if "magnitude" in rows.column_names else None
    if magnitudes is not None and np.isnan(magnitudes).all():
        magnitudes = None
    return covariates_of(recipe, inputs_in(rows), magnitudes)


def read_rows(file: RowsFile, numbers: pa.ChunkedArray) -> pa.Table:
    """Read the sampled columns of the rows that have these numbers, in this order."""
    wanted = numbers.to_numpy()
    batches = [batch.filter(np.isin(batch["row"], wanted)) for batch in file.batches(SAMPLED)]
    rows = pa.Table.from_batches(batches)
    return rows.take(np.searchsorted(rows["row"], wanted))


def with_record(model: Labeller, file: RowsFile, scored: Scored) -> Labeller:
    """Give a model the record of these held-out rows."""
    held = scored.held
    width = model.estimator.n_features_in_ + held.p.shape[1]
    places, weight = recorded_rows(scored.rows["code"].to_numpy(), held.weights, width)
    rows, held = read_rows(file, scored.rows["row"].take(places)), held[places]
    inputs = inputs_in(rows)
    outlying = model.familiarity.excludes(inputs.values)
    covariates, values = covariates_in(model.recipe, rows), model.target.record(held)
    photometry = np.array([inputs.fluxes, inputs.errors]) if inputs.n_bands else None
    record = Record.of(covariates, outlying, weight, held.group, values, photometry)
    return replace(model, record=record)


def compared(model: Labeller, rows: pa.Table) -> Any:
    """Give the target's figures for the table of which a reservoir kept these rows."""
    inputs, covariates = inputs_in(rows), covariates_in(model.recipe, rows)
    whole = len(rows) < sample_size(inputs.shape[1])
    record, grid = _as_noisy_as(model, inputs), model.record.grid
    sample = Sample(
        grid.levels(covariates),
        model.familiarity.excludes(inputs.values),
        model.estimator.judge(inputs),
        len(rows) / (1 if whole else uniform(rows["row"].to_numpy()).max()),
        np.array([covariates.keys() >= set(names) for names in grid.columns]),
        record is not model.record,
    )
    return model.target.figures(record, sample)


def _as_noisy_as(model: Labeller, table: Inputs) -> Record:
    """Give the model's record, with simulated noise if the table's photometry is shallower."""
    record: Record = model.record
    if record.photometry is None or not table.n_bands:
        return record
    others = record.grid.middles(record.levels)[:, table.n_bands : table.shape[1]]
    fluxes, errors = record.photometry.astype(np.float64)
    clean = Inputs.of_bands(fluxes, errors, others)
    if (noisy := degraded(clean, table)) is None:
        return record
    judged = (model.estimator.judge(inputs) for inputs in (clean, noisy))
    bands = dict(zip(model.recipe.input_names[: table.n_bands], noisy.values.T, strict=False))
    of_bands = [bands.keys() >= set(names) for names in record.grid.columns]
    return replace(
        record,
        levels=np.where(of_bands, record.grid.levels(bands), record.levels),
        outlying=model.familiarity.excludes(noisy.values),
        values=model.target.rejudged(record, *judged),
    )
