"""One pass over a table for its unlabelled rows: a random sample, and the likeliest of a class."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lupi_catalogs import CatalogError, Recipe, Table, View
from lupi_catalogs.tables.arrow_types import matrix_column
from lupi_flows.errors import LupiError
from lupi_flows.intake.rows_file import inputs_columns
from lupi_flows.intake.sampling import Reservoir
from lupi_flows.intake.sources import table_name
from lupi_flows.predict.labelling import Labelling
from lupi_flows.predict.sampling import BATCH_ROWS
from lupi_flows.targets import Target, kind_of

PREDICTED = "predicted"  # a struct of the columns that `predict` would write


class Candidates(NamedTuple):
    """Each table has the columns that a forecast needs, and `PREDICTED`."""

    sample: pa.Table
    likeliest: pa.Table
    total: int  # in the whole table


def candidates_in(
    table: Table, labelling: Labelling, target: Target, ranked_by: str, most: int
) -> Candidates:
    """Also keep the `most` rows with the highest value of an output column, if one is named."""
    sample, top, count = Reservoir(labelling.sampler.size), pa.table({}), 0
    for batch in _unlabelled(table, labelling, target):
        sample.add(batch, batch["row"].to_numpy())
        count += len(batch)
        if ranked_by:
            top = pa.Table.from_batches([*top.to_batches(), batch])
            chances = top[PREDICTED].combine_chunks().field(ranked_by).to_numpy()
            top = top.take(np.argsort(-chances, kind="stable")[:most])
    if not count:
        raise LupiError(f"{table.source} has no usable row without a label")
    return Candidates(sample.table(), top, count)


def _unlabelled(table: Table, labelling: Labelling, target: Target) -> Iterator[pa.RecordBatch]:
    model, reader, first_row = labelling.model, labelling.sampler, 0
    view, roles = _labels_in(table, labelling.recipe)
    answered = (
        model.origin.get("answered", []) if table_name(table) == model.origin["table"] else []
    )
    for stored in table.batches([*labelling.inputs, *(view.inputs if view else [])], BATCH_ROWS):
        labelled, batch = labelling.label(stored, first_row), reader.view.apply(stored)[0]
        first_row += len(stored)
        output, wanted = labelled.output, ~np.isin(labelled.rows, answered)
        for flag in {"unusable", "trained_on"} & set(output.schema.names):
            wanted &= ~np.asarray(output[flag])
        if view:
            wanted &= np.asarray(target.truth(view.apply(stored)[0], roles).is_null())
        columns = {n: matrix_column(m) for n, m in inputs_columns(reader.inputs(batch)).items()}
        if (magnitudes := reader.magnitudes(batch)) is not None:
            columns["magnitude"] = magnitudes
        columns |= {"row": labelled.rows, PREDICTED: output.to_struct_array()}
        if wanted.any():
            yield pa.record_batch(columns).filter(wanted)


def _labels_in(source: Table, recipe: Recipe) -> tuple[View | None, Recipe]:
    """Find the model's label or votes. A table that lacks them has no labelled rows."""
    roles = kind_of(recipe).roles
    for wanted in (roles, roles[:1]):
        view = View(source.schema, source.source, recipe)
        own = Recipe(**recipe.model_dump(include={*wanted, "cleaning"}))
        with suppress(CatalogError):
            return view, own.renamed(view.add)
    return None, recipe
