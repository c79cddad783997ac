"""The suggest stage: which unlabelled rows are most worth labelling next."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from lupi_catalogs import (
    CatalogError,
    Recipe,
    Table,
    View,
    check_writable,
    known_roles,
    open_table,
    write_table,
)
from lupi_catalogs.outputs.ledger import replacing_sheet
from lupi_catalogs.outputs.paths import keep_input_safe
from lupi_catalogs.tables.arrow_types import matrix, matrix_column
from lupi_catalogs.tables.fields import described
from lupi_core.suggestion import most_informative
from lupi_flows.cluster.executor import Executor
from lupi_flows.errors import LupiError
from lupi_flows.intake.recipes import ROW
from lupi_flows.intake.sampling import Reservoir
from lupi_flows.intake.sources import paths_of, provenance, table_name
from lupi_flows.model.opening import open_model
from lupi_flows.predict.labelling import Labelling
from lupi_flows.predict.pieces import survey
from lupi_flows.predict.sampling import BATCH_ROWS
from lupi_flows.suggest.settings import SuggestSettings
from lupi_flows.targets import kind_of

log = logging.getLogger(__name__)

CANDIDATES = 100_000  # of a larger table, a random sample this large is considered
_LEFT_OUT = ("uncertain", "unusable", "reason", "trained_on")


def run_suggest(
    model: Any, table: Any, settings: SuggestSettings, out: str | Path | None = None
) -> tuple[pa.Table, bool]:
    """Choose rows that are uncertain and unlike each other, the most worthwhile first.

    Rows that have a label in the table, or whose ID the model was trained on, are passed over.
    Also returns whether the model or the table is simulated.
    """
    opened, source = open_model(model), open_table(table, settings.reading)
    target = None if out is None else Path(out).expanduser().resolve()
    if target:
        check_writable(target)
        for given in (*opened.paths, *paths_of(source)):
            keep_input_safe(given, [target])
    labelling = Labelling(opened.labeller, source, settings)
    survey(Executor(None, Path()), labelling, source, None, settings)
    recipe = opened.labeller.recipe.for_another_table(
        known_roles(source), settings.define, None, settings.cleaning
    )
    candidates = _candidates(labelling, source, recipe)
    if candidates is None or not len(candidates):
        raise LupiError(f"{source.source} has no usable row without a label")
    if len(candidates) < settings.count:
        log.warning("only %s rows have no label", f"{len(candidates):,}")

    model = opened.labeller
    p = np.column_stack([candidates[f"p_{name}"] for name in model.classes])
    count = min(settings.count, len(candidates))
    best = most_informative(matrix(candidates[""]), p, count, settings.seed)
    chosen = candidates.take(best).drop_columns([""])
    simulated = model.origin["simulated"] or source.simulated
    if target:
        notes = provenance(
            model.origin["variant"], table_name(source), simulated, model_sha256=opened.sha256
        )
        with replacing_sheet(target) as temporary:
            write_table(temporary, chosen.schema, chosen.to_batches, notes)
    return chosen, simulated


def _labels_in(source: Table, recipe: Recipe) -> tuple[View | None, Recipe]:
    """Find the model's label or votes. A table that lacks them has no labelled rows."""
    roles = kind_of(recipe).roles
    for wanted in (roles, roles[:1]):
        view = View(source.schema, source.source, recipe)
        with suppress(CatalogError):
            return view, Recipe(**recipe.model_dump(include={*wanted, "cleaning"})).renamed(
                view.add
            )
    return None, recipe


def _candidates(labelling: Labelling, source: Table, recipe: Recipe) -> pa.Table | None:
    """Sample the predictions for unlabelled rows, with their features as a nameless column."""
    view, targets = _labels_in(source, recipe)
    # Without an ID the predictions number the rows; with one, a column "row" is the user's own.
    left_out = _LEFT_OUT if labelling.id else (*_LEFT_OUT, ROW)
    shown = [
        field.with_name("input_row") if field.name.lower() == ROW else field
        for field in labelling.schema
        if field.name not in left_out
    ]
    number = described(ROW, pa.int64(), "", "Row of the input, from 0", "meta.record")
    features = pa.field("", pa.list_(pa.float64(), len(labelling.model.recipe.input_names)))
    schema, sample, first_row = pa.schema([number, *shown, features]), Reservoir(CANDIDATES), 0
    for stored in source.batches([*labelling.inputs, *(view.inputs if view else [])], BATCH_ROWS):
        output, rows, X, _ = labelling.label(stored, first_row)
        wanted = np.ones(len(rows), dtype=bool)
        for flag in {"unusable", "trained_on"} & set(output.schema.names):
            wanted &= ~output[flag].to_numpy(zero_copy_only=False)
        if view:
            unlabelled = labelling.model.target.truth(view.apply(stored)[0], targets).is_null()
            wanted &= unlabelled.to_numpy(zero_copy_only=False)[rows - first_row]
        columns = [output[name] for name in output.schema.names if name not in left_out]
        batch = pa.record_batch([rows, *columns, matrix_column(X)], schema=schema)
        sample.add(batch.filter(wanted), rows[wanted])
        first_row += len(stored)
    return sample.table()
