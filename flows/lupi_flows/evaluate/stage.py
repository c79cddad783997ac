"""The evaluate stage: scoring a saved model on a labelled table, and adapting it to that table."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from lupi_catalogs import CatalogError, Recipe, Table, View, open_table
from lupi_core import save_model
from lupi_core.arrays import Bools, Ints
from lupi_core.evaluation.class_shares import ClassResponse
from lupi_core.evaluation.heldout import HeldOut
from lupi_core.evaluation.purity import PurityCurves
from lupi_core.evaluation.recalibration import composed, fit_correction, out_of_fold_corrected
from lupi_core.evaluation.scores import Goal, calibration_error, score
from lupi_core.model.familiarity import Familiarity
from lupi_core.model.labeller import Labeller
from lupi_flows.cluster.executor import Executor
from lupi_flows.cluster.fingerprint import versions
from lupi_flows.cluster.progress import Progress, silent
from lupi_flows.errors import LupiError
from lupi_flows.evaluate.settings import EvaluateSettings
from lupi_flows.fitting.folds import SAMPLE_ROWS
from lupi_flows.fitting.heldout import Scored, predict_held_out
from lupi_flows.fitting.scoring import as_variant_scores, model_scores
from lupi_flows.intake.models import (
    OpenModel,
    among_ids,
    can_trust_ids,
    find_features,
    is_training_file,
    open_model,
    paths_of,
    provenance,
    surveys_of,
    table_name,
)
from lupi_flows.intake.prepare import Prepared, prepare
from lupi_flows.intake.recipes import chosen_id, refuse_unused_definitions
from lupi_flows.intake.rows_file import RowsFile
from lupi_flows.intake.scan import Scan
from lupi_flows.intake.settings import TargetSettings
from lupi_flows.report import REPORT_FILES, draw_report
from lupi_flows.report.summary import About, Recalibration, Summary, write_summary
from lupi_flows.run.fit_tables import fit_row, write_fit_tables
from lupi_flows.run.folder import DATA_FILES, HELDOUT, MODEL, results_folder
from lupi_flows.study.settings import StudySettings

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger(__name__)

_FOLDS = 5
_FEWEST_TO_RECALIBRATE = 10


def run_evaluate(
    model: Any,
    table: Any,
    out: str | Path,
    settings: EvaluateSettings,
    client: "Client | None" = None,
    progress: Progress = silent,
    *,
    report: bool = True,
) -> Summary:
    """Score a saved model on every labelled row of a table.

    Parameters
    ----------
    model : str, path or Labeller
        Its recipe prepares the table, but its training filter does not apply.
    table : str, path or table
        Anything that `lupi_catalogs.open_table` takes.
    out : str or path
        The folder for the predictions and the report, and for a recalibrated model.
    settings : EvaluateSettings
        What differs from the model's recipe.
    client : distributed.Client, optional
        Without one, the work runs in this process.
    progress : callable, optional
        Called with the name of a step, the units done and the units in all.
    report : bool, default=True
        Whether to draw the report.

    Returns
    -------
    Summary
    """
    opened, source = open_model(model), open_table(table, settings.reading)
    labeller, origin, name = opened.labeller, opened.labeller.origin, table_name(source)
    recipe, warnings = _recipe_for(source, opened.recipe, settings)
    find_features(labeller, View(source.schema, source.source, recipe))
    scan = Scan(source, recipe, allows_gaps=labeller.raw)
    scan.view.check_ranges(settings.cleaning)
    refuse_unused_definitions(settings.define, scan.view, opened.recipe)
    simulated = source.simulated or origin["simulated"]
    inputs: list[str] = [*opened.paths, *paths_of(source)]
    with results_folder(out, [*DATA_FILES, *REPORT_FILES], inputs) as folder:
        folder.require_no_training()
        work, staging = folder.temporary, folder.staging
        prepared = prepare(
            scan, work, str(work), seed=settings.seed, n_folds=_FOLDS, classes=labeller.classes
        )
        executor, account = Executor(client, work, progress), prepared.account
        executor.require_visible([prepared.file.path])
        notes = provenance(origin["variant"], name, simulated, model_sha256=opened.sha256)
        held, rows = scored = predict_held_out(
            executor, prepared, [labeller], staging / HELDOUT, notes
        )
        seen, doubt = _training_rows(opened, scored, prepared, source, settings)
        warnings += [doubt] if doubt else []
        for warning in warnings:
            log.warning("%s", warning)
        facts = {"variant": origin["variant"], "parameters": origin["parameters"]}
        scores = model_scores(held, rows, PurityCurves.of(held), account, **facts)
        recalibration = None
        if settings.recalibrate:
            adapted, recalibration = _recalibrated(
                labeller, scored, ~seen, opened.recipe, prepared, name
            )
            save_model(adapted, staging / MODEL)
        asked = {field: getattr(settings, field) for field in TargetSettings.model_fields}
        description = f"The saved model, trained on {origin['table']}."
        summary = Summary(
            kind="evaluate",
            table=name,
            simulated=simulated,
            sources=surveys_of(source),
            model=scores,
            variants={scores.variant: as_variant_scores(scores, held, rows, account, 0)},
            about={scores.variant: About(description=description, baseline=None, cites=[])},
            recalibration=recalibration,
            seen_in_training=doubt is not None,
            recipe=prepared.recipe,
            selection=prepared.selection,
            warnings=warnings,
            rows=account,
            settings=StudySettings.model_validate(asked | {"goal": origin["goal"], "splits": 1}),
            versions=versions(),
        )
        fit = fit_row(held, origin["parameters"], variant=scores.variant, split=0, seconds=0)
        write_fit_tables(staging, [fit], summary)
        write_summary(staging, summary)
        if report:
            draw_report(staging, staging)
        folder.publish()
    return summary


def _recipe_for(
    table: Table, stored: Recipe, settings: EvaluateSettings
) -> tuple[Recipe, list[str]]:
    """Lay the settings over a model's recipe, less the optional columns that this table lacks."""
    recipe = stored.for_another_table(settings.define, settings.where, settings.cleaning)
    recipe.privileged, warnings = [], []
    if settings.label or settings.votes:
        recipe.label, recipe.votes, recipe.vote_count = settings.label, settings.votes, None

    def available(name: str) -> bool:
        try:
            return bool(View(table.schema, table.source, recipe).add(name))
        except CatalogError:
            return False

    for part in ("vote_count", "weight", "group", "magnitude"):
        name = getattr(recipe, part)
        if name and not getattr(settings, part) and not available(name):
            if part == "weight":
                warnings.append(
                    f"the model was trained with the weights {name}; these rows have none"
                )
            name = None
        setattr(recipe, part, getattr(settings, part) or name)
    if recipe.magnitude is None and available("mag_r"):
        recipe.magnitude = "mag_r"
    if lacking := [n for n in (recipe.label, *recipe.votes.values()) if n and not available(n)]:
        try:
            View(table.schema, table.source, recipe).add(lacking[0])
        except CatalogError as error:
            raise LupiError(f"{error} Name the true classes with --label or --votes") from None
    likely = (table.roles.id if table.roles else None, stored.id)
    recipe.id = chosen_id(table, recipe, settings.id, likely)
    if not settings.id and recipe.id and recipe.id.lower() == str(recipe.label).lower():
        recipe.id = None  # classes in a column called "name" would make each class one group
    if stored.where and not settings.where:
        log.info("The model was trained where %s; here every row is scored.", stored.where)
    return recipe, warnings


def _training_rows(
    opened: OpenModel, scored: Scored, prepared: Prepared, table: Table, settings: EvaluateSettings
) -> tuple[Bools, str | None]:
    """Mark the rows that the model was trained on, and warn if there may be any."""
    harm = "so these scores flatter the model; those of its own training report are held out"
    model, column = opened.labeller, prepared.recipe.id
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
    chosen = _rows_meeting(opened.recipe.where, table, prepared.recipe)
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
        view.add(recipe.features[0])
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
    return bool((np.abs(mean - model.familiarity.mean) < 1e-6 * model.spread).all())


def _recalibrated(
    model: Labeller, scored: Scored, unseen: Bools, stored: Recipe, prepared: Prepared, table: str
) -> tuple[Labeller, Recalibration]:
    """Correct a model's probabilities on the unseen rows, and measure the effect out of fold."""
    held, folds = scored.held[unseen], scored.rows["fold"].to_numpy()[unseen]
    used, selection = prepared.recipe, prepared.selection
    sizes = np.bincount(held.truth, held.weight, len(model.classes))
    if len(held) < _FEWEST_TO_RECALIBRATE or not sizes.all():
        fewest = f", and the fewest are of {model.classes[sizes.argmin()]}" if len(held) else ""
        raise LupiError(
            f"recalibrating needs {_FEWEST_TO_RECALIBRATE} labelled rows that the model was not "
            f"trained on, with some of each class; there are {len(held):,}{fewest}"
        )
    if len(np.unique(folds)) < 2:
        raise LupiError(
            f"by {used.group or used.id} the rows to recalibrate on lie in too few groups to "
            "measure the effect; name a finer column with --group"
        )
    values = 1 / sizes if model.origin["goal"] == "balanced_error" else model.class_values
    corrected = out_of_fold_corrected(held, folds, values)
    effect = Recalibration(before=_headline_scores(held), after=_headline_scores(corrected))
    # The adapted model reads tables like this one.
    recipe = stored.model_copy(update=used.model_dump(include={"define", "label", "votes"}))
    recipe.cleaning, recipe.vote_count = used.cleaning, used.vote_count
    changes: Any = {
        "test": effect.after | {"rows": len(held)},
        "recipe": recipe.model_dump(),
        "cleaning": used.cleaning.model_dump(),
        "recalibrated_on": table,
        "recalibrated_content": prepared.file.content,
        "selection": selection and selection.warning(),
    }
    adapted = replace(
        model,
        calibration=composed(model.calibration, fit_correction(held)),
        class_values=values,
        purity=PurityCurves.of(corrected),
        response=ClassResponse.of(corrected),
        origin=model.origin | changes,
    )
    return adapted, effect


def _headline_scores(held: HeldOut) -> dict[str, float]:
    scores = {goal: score(held, goal) for goal in get_args(Goal)}
    return scores | {"calibration_error": calibration_error(held)}
