"""The evaluate stage: scoring a saved model on a labelled table, and adapting it to that table."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lupi_catalogs import CatalogError, Recipe, Table, View, known_roles, open_table
from lupi_catalogs.recipe.roles import BAND_ROLES, TruthRoles
from lupi_core.arrays import Bools, Floats
from lupi_core.shift.record import MOST_ROWS
from lupi_flows.cluster.progress import Progress, silent
from lupi_flows.errors import LupiError
from lupi_flows.evaluate.settings import EvaluateSettings
from lupi_flows.fitting.heldout import predict_held_out
from lupi_flows.forecast.sides import read_rows, with_record
from lupi_flows.intake.prepare import Prepared
from lupi_flows.intake.raw_columns import learned_cleaning
from lupi_flows.intake.recipes import (
    caution_for,
    chosen_id,
    on_fair_sample,
    refuse_unused_definitions,
    usual_magnitude,
)
from lupi_flows.intake.rows_file import inputs_in
from lupi_flows.intake.scan import Scan
from lupi_flows.intake.sources import provenance, table_name
from lupi_flows.model.labeller import Labeller
from lupi_flows.model.opening import open_model
from lupi_flows.model.training_rows import among_ids, among_rows, are_survey_ids, checksums
from lupi_flows.report.summary import About, Recalibration, Summary
from lupi_flows.run.fit_tables import fit_row
from lupi_flows.run.run import as_asked, running
from lupi_flows.targets import KINDS, kind_of
from lupi_flows.targets.scores import Scored

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger(__name__)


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

    The model's recipe prepares the table, with the changes in `settings` and without its training
    filter. The other arguments mean what `run_study`'s do.
    """
    opened, source = open_model(model), open_table(table, settings.reading)
    labeller, origin = opened.labeller, opened.labeller.origin
    recipe, warnings = _recipe_for(source, labeller, settings)
    scan = Scan(
        source, recipe, kind_of(recipe).like(labeller.target), labeller.estimator.takes_gaps
    )
    scan.view.check_ranges(settings.cleaning, labeller.recipe.cleaning.ranges)
    refuse_unused_definitions(settings.define, scan.view, labeller.recipe)
    scan.merge_answers(settings.answers)
    name, simulated = origin["variant"], source.simulated or origin["simulated"]
    asked = as_asked(settings, goal=origin["goal"])
    with running(scan, out, asked, client, progress, scoring=opened.paths) as run:
        prepared, edges = run.prepared, run.prepared.account.magnitude_edges
        notes = provenance(name, table_name(source), simulated, model_sha256=opened.sha256)
        scored = predict_held_out(run.executor, prepared, [labeller.estimator], run.heldout, notes)
        values = inputs_in(read_rows(prepared.file, scored.rows["row"])).values
        seen = _seen_in_training(labeller, scored, values, prepared.recipe.id, bool(settings.id))
        if seen.any():
            warnings.append(
                f"the model was trained on {seen.sum():,} of these rows, so these scores flatter "
                "it; those of its own report are held out"
            )
        scores = prepared.target.scores(
            scored, edges, variant=name, parameters=origin["parameters"]
        )
        unseen = Scored(scored.held[~seen], scored.rows.filter(~seen))
        adapted, recalibration = None, None
        if settings.recalibrate:
            adapted, recalibration = _recalibrated(labeller, unseen, values[~seen], prepared)
        breakdown = prepared.target.breakdown([scored], edges)
        description = f"The saved model, trained on {origin['table']}."
        goals = prepared.target.goals
        fit = fit_row(scored.held, goals, origin["parameters"], variant=name, split=0, seconds=0)
        return run.finish(
            adapted,
            [fit],
            report,
            _recorded_here(labeller, unseen, values[~seen], prepared),
            kind="evaluate",
            simulated=simulated,
            model=scores,
            variants={name: scores.intervals | breakdown | {"seconds": 0}},
            about={name: About(description=description, baseline=None, cites=[])},
            recalibration=recalibration,
            seen_in_training=seen.any(),
            warnings=warnings,
            rows=run.rows(0, prepared.account.counts["labelled"]),
        )


def _recipe_for(
    table: Table, model: Labeller, settings: EvaluateSettings
) -> tuple[Recipe, list[str]]:
    """Lay the settings over a model's recipe, less the optional columns that this table lacks."""
    stored, warnings = model.recipe, []
    recipe = stored.for_another_table(
        known_roles(table), settings.define, settings.where, settings.cleaning
    )
    given = {role: name for role in TruthRoles.model_fields if (name := getattr(settings, role))}
    if any(kind.roles[0] in given for kind in KINDS):
        given = {role: getattr(settings, role) for role in model.target.roles} | given
    recipe = recipe.model_copy(update=given | {"privileged": []})
    chief = kind_of(recipe).roles[0]
    for role, name in recipe.columns(TruthRoles.model_fields):
        try:
            View(table.schema, table.source, recipe).add(name)
        except CatalogError as error:
            if role == chief:
                raise LupiError(
                    f"{error} Name the truth with --quantity, --label or --votes"
                ) from None
            if role in given:
                raise
            if role == "weight":
                warnings.append(
                    f"the model was trained with the weights {name}; these rows have none"
                )
            setattr(recipe, role, None)
    recipe.magnitude = recipe.magnitude or usual_magnitude(table, recipe)
    likely = (table.roles.id if table.roles else None, stored.id)
    recipe.id = chosen_id(table, recipe, settings.id, likely)
    truth = Recipe(**recipe.model_dump(exclude={"features", *BAND_ROLES}))
    recipe.cleaning = learned_cleaning(table, truth)  # its columns may be new to the model
    if stored.where and not settings.where:
        log.info("The model was trained where %s; here every row is scored.", stored.where)
    return on_fair_sample(table, recipe), warnings


def _seen_in_training(
    model: Labeller, scored: Scored, values: Floats, column: str | None, is_named: bool
) -> Bools:
    seen, ids = among_rows(values, model.trained_rows), model.trained_ids
    # With no checksums to go by, suspect even short IDs.
    telling = are_survey_ids(ids) or model.trained_rows is None
    same_column = str(column).lower() == str(model.origin["id"]).lower()
    if column and ids is not None and (is_named or (same_column and telling)):
        seen |= among_ids(scored.rows["id"], ids)
    return seen


def _recorded_here(model: Labeller, scored: Scored, values: Floats, prepared: Prepared) -> Labeller:
    """Give a model a record of this table's labelled rows, and a region that takes them in."""
    if not len(values):
        return model
    region = model.familiarity.including(values[:: 1 + len(values) // MOST_ROWS])
    recipe = model.recipe.model_copy(update={"magnitude": prepared.recipe.magnitude})
    origin = model.origin.copy()
    origin["caution"] = caution_for(prepared.table, prepared.recipe)
    here = replace(model, recipe=recipe, familiarity=region, origin=origin)
    return with_record(here, prepared.file, scored)


def _recalibrated(
    model: Labeller, scored: Scored, values: Floats, prepared: Prepared
) -> tuple[Labeller, Recalibration]:
    """Adapt a model on rows that it has not seen, and measure the effect out of fold."""
    held, folds = scored.held, scored.rows["fold"].to_numpy()
    used, target = prepared.recipe, prepared.target
    estimator, corrected = target.recalibrated(model.estimator, held, folds, model.origin["goal"])
    effect = Recalibration(before=target.headline(held), after=target.headline(corrected))
    # The adapted model reads tables like this one.
    parts = {"define", "cleaning", *model.target.roles, *target.roles}
    recipe = model.recipe.model_copy(update={part: getattr(used, part) for part in parts})
    changes: Any = {
        "test": effect.after | {"rows": len(held)},
        "recalibrated_on": table_name(prepared.table),
        "selection": None,
    }
    origin = model.origin | changes
    adapted = replace(model, recipe=recipe, target=target, estimator=estimator, origin=origin)
    if model.trained_rows is not None:
        adapted = replace(adapted, trained_rows=np.r_[model.trained_rows, checksums(values)])
    return _recorded_here(adapted, Scored(corrected, scored.rows), values, prepared), effect
