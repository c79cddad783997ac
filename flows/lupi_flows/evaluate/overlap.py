"""Finding the rows of an evaluation that the model was trained on."""

import numpy as np

from lupi_catalogs import CatalogError, Recipe, Table, View
from lupi_core.arrays import Bools, Ints
from lupi_core.model.familiarity import Familiarity
from lupi_flows.errors import LupiError
from lupi_flows.evaluate.settings import EvaluateSettings
from lupi_flows.fitting.folds import SAMPLE_ROWS
from lupi_flows.intake.prepare import Prepared
from lupi_flows.intake.rows_file import RowsFile
from lupi_flows.model.labeller import Labeller
from lupi_flows.model.training_rows import among_ids, can_trust_ids, is_training_file
from lupi_flows.targets.scores import Scored


def training_rows(
    model: Labeller, scored: Scored, prepared: Prepared, settings: EvaluateSettings
) -> tuple[Bools, str | None]:
    """Mark the rows that the model was trained on, and warn if there may be any."""
    harm = "so these scores flatter the model; those of its own training report are held out"
    table, column = prepared.table, prepared.recipe.id
    none = np.zeros(len(scored.held), dtype=bool)
    if prepared.file.content == model.origin.get("recalibrated_content"):
        return ~none, "the model was recalibrated on these rows, so these scores flatter it"
    comparable = settings.id or str(column).lower() == str(model.origin["id"]).lower()
    if column and comparable and model.trained_ids is not None:
        seen = among_ids(scored.rows["id"], model.trained_ids)
        if not can_trust_ids(model, table):
            harm += ". If they are other objects that share such short IDs, add --id row"
        warning = f"{seen.sum():,} of these rows have IDs that the model was trained on, {harm}"
        return seen, warning if seen.any() else None
    if _has_the_training_rows(prepared.file, model):
        return ~none, f"these are the rows that the model was trained on, {harm}"
    chosen = _rows_meeting(model.recipe.where, table, prepared.recipe)
    if chosen is not None and _has_the_training_rows(prepared.file, model, chosen):
        seen = np.isin(scored.rows["row"], chosen)
        return seen, f"{seen.sum():,} of these rows are those that the model was trained on, {harm}"
    if not is_training_file(model, table):
        return none, None
    if settings.recalibrate and not settings.where:
        raise LupiError(
            "the model was trained on a file of this name, and no IDs say on which rows; choose "
            "others with --where or, if this is another table, rename it"
        )
    return none, f"the model was trained on a file of this name, {harm}"


def _rows_meeting(where: str | None, table: Table, recipe: Recipe) -> Ints | None:
    """Number the rows that a model's own filter keeps, if it has one that suits this table."""
    if not where:
        return None
    rows, first = [], 0
    try:
        view = View(table.schema, table.source, recipe.model_copy(update={"where": where}))
        view.add(recipe.needed[0])
        for batch in table.batches(view.inputs):
            rows.append(first + view.apply(batch)[1])
            first += len(batch)
    except CatalogError:
        return None
    return np.concatenate(rows)


def _has_the_training_rows(file: RowsFile, model: Labeller, rows: Ints | None = None) -> bool:
    """Tell by the classes' sizes and the features' means, of all rows or of those numbered."""
    stored = file.table(["row", "code"])
    inside = np.ones(len(stored), dtype=bool) if rows is None else np.isin(stored["row"], rows)
    if np.bincount(stored["code"].to_numpy()[inside]).tolist() != model.origin["class_sizes"]:
        return False
    data, _, places = file.load(SAMPLE_ROWS)
    mean = Familiarity.of(data.X[inside[places]]).mean
    return bool((np.abs(mean - model.familiarity.mean) < 1e-6 * model.familiarity.spread).all())
