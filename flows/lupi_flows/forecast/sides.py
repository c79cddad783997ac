"""Making the two sides of a comparison: a model's record, and its view of a table's sample."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from lupi_catalogs import Recipe
from lupi_core.arrays import Floats
from lupi_core.inputs import Inputs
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
    outlying = model.familiarity.excludes(inputs_in(rows).values)
    covariates, values = covariates_in(model.recipe, rows), model.target.record(held)
    return replace(model, record=Record.of(covariates, outlying, weight, held.group, values))


def sample_of(model: Labeller, rows: pa.Table) -> Sample:
    """Judge the rows that a reservoir of `sample_size` kept."""
    inputs, covariates = inputs_in(rows), covariates_in(model.recipe, rows)
    whole = len(rows) < sample_size(inputs.shape[1])
    grid = model.record.grid
    return Sample(
        grid.levels(covariates),
        model.familiarity.excludes(inputs.values),
        model.estimator.judge(inputs),
        len(rows) / (1 if whole else uniform(rows["row"].to_numpy()).max()),
        np.array([covariates.keys() >= set(names) for names in grid.columns]),
    )
