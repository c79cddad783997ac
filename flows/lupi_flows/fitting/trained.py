"""The model that training or a study saves: fitted, scored, described and built whole."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, cast

import numpy as np

from lupi_catalogs import Recipe
from lupi_core.evaluation.class_shares import ClassResponse
from lupi_core.evaluation.explanation import explain
from lupi_core.evaluation.purity import PurityCurves
from lupi_core.model.labeller import Labeller
from lupi_core.model.origin import (
    CleaningRules,
    HeldOutScores,
    Origin,
    PortraitFacts,
    PrototypeFacts,
)
from lupi_core.protocol.trial import FitRecord, Split
from lupi_core.protocol.variant import Variant
from lupi_flows.cluster.executor import Executor, Job
from lupi_flows.fitting.folds import fit_folds, sample_size
from lupi_flows.fitting.heldout import Scored, predict_held_out
from lupi_flows.fitting.scoring import model_scores, row_names
from lupi_flows.intake.groups import blanks_as_nulls
from lupi_flows.intake.models import provenance, stored_ids
from lupi_flows.intake.prepare import Prepared
from lupi_flows.intake.rows_file import BATCH_ROWS, RowsFile
from lupi_flows.report.summary import Portrait, Prototype, SavedModel, Summary
from lupi_flows.run.folder import HELDOUT

MAX_STORED_IDS = 2_000_000


@dataclass
class Trained:
    """A variant's fit on all rows, and what its fits without each fold showed."""

    fit: Labeller
    record: FitRecord
    fold_records: list[FitRecord]
    scored: Scored
    curves: PurityCurves
    scores: SavedModel
    portrait: Portrait | None

    def labeller(self, prepared: Prepared, summary: Summary) -> Labeller:
        return replace(
            self.fit,
            features=prepared.recipe.features,
            classes=list(summary.rows.classes),
            origin=self._origin(prepared.recipe, summary),
            purity=self.curves,
            response=ClassResponse.of(self.scored.held),
            trained_ids=_labelled_ids(prepared),
        )

    def _origin(self, recipe: Recipe, summary: Summary) -> Origin:
        taught = self.scores.teaching != "none"  # the default model may do without the spectra
        return Origin(
            variant=self.scores.variant,
            parameters=self.scores.parameters,
            table=summary.table,
            content=summary.rows.content,
            simulated=summary.simulated,
            label=summary.rows.columns.label,
            id=recipe.id,
            privileged=[recipe.privileged[n] for n in self.record["privileged"]] if taught else [],
            class_sizes=summary.rows.class_sizes,
            goal=summary.settings.goal,
            seed=summary.settings.seed,
            cleaning=cast(CleaningRules, recipe.cleaning.model_dump()),
            test=held_out_scores(self.scores),
            verdict=summary.verdicts.get(self.scores.variant),
            portrait=_brief(self.portrait, recipe.features) if self.portrait else None,
            written=datetime.now(UTC).isoformat(timespec="seconds"),
            versions=summary.versions,
            recipe=recipe.model_dump(),
            selection=summary.selection.warning() if summary.selection else None,
        )


def train_model(
    executor: Executor,
    prepared: Prepared,
    base: Split,
    variant: Variant,
    folder: Path,
    table: tuple[str, bool],
) -> Trained:
    """Fit a variant, and write its held-out predictions. `table` is a name, and if simulated."""
    (fit, record), folds = fit_folds(executor, prepared.file, base, variant)
    notes = provenance(variant.name, *table)
    scored = predict_held_out(executor, prepared, [f[0] for f in folds], folder / HELDOUT, notes)
    curves = PurityCurves.of(scored.held)
    scores = model_scores(
        *scored,
        curves,
        prepared.account,
        variant=variant.name,
        parameters=record["parameters"],
        teaching=getattr(fit.classifier, "teaching_", None),
    )
    job = Job("describing the model", None, (prepared.file, fit, sample_size(variant)))
    (portrait,) = executor.map("", _portrait, [job])
    return Trained(fit, record, [f[1] for f in folds], scored, curves, scores, portrait)


def held_out_scores(scores: SavedModel) -> HeldOutScores:
    wanted = set(HeldOutScores.__annotations__)
    return cast(HeldOutScores, scores.model_dump(include=wanted))


def _portrait(rows: RowsFile, model: Labeller, most: int | None) -> Portrait | None:
    data, _, places = rows.load(most)
    if (found := explain(model, data)) is None:
        return None

    def name(place: int) -> str:
        (batch,) = rows.batches(["id", "row"], [place // BATCH_ROWS])
        return row_names(batch.slice(place % BATCH_ROWS, 1))[0]

    counted = sum(prototype.rows for prototype in found.prototypes)
    prototypes = []
    for each in found.prototypes:
        typical = np.full(data.X.shape[1], np.nan) if each.typical is None else each.typical
        prototypes.append(
            Prototype(
                code=each.code,
                rows=round(each.rows / data.labelled.sum() * sum(rows.class_sizes)),
                share=each.rows / counted,
                purity=each.purity,
                typical=[None if np.isnan(value) else value for value in typical],
                examples=[name(int(place)) for place in places[each.examples]],
                projected=None if each.projected is None else each.projected.tolist(),
            )
        )
    return Portrait(
        relevances=found.relevances.tolist(),
        prototypes=prototypes,
        points=found.points.round(3).tolist(),
        point_codes=found.point_codes.tolist(),
    )


def _brief(portrait: Portrait, features: list[str]) -> PortraitFacts:
    return PortraitFacts(
        relevances=dict(zip(features, portrait.relevances, strict=True)),
        prototypes=[
            PrototypeFacts(
                code=p.code, rows=p.rows, position=p.typical, share=p.share, examples=p.examples
            )
            for p in portrait.prototypes
        ],
    )


def _labelled_ids(prepared: Prepared) -> Any:
    if not prepared.recipe.id or sum(prepared.file.class_sizes) > MAX_STORED_IDS:
        return None
    rows = prepared.file.table(["id", "code"])
    labelled = rows["id"].filter(rows["code"].to_numpy() >= 0)
    return stored_ids(blanks_as_nulls(labelled, prepared.recipe.cleaning.sentinels))
