"""The model that training or a study saves: fitted, scored, described and built whole."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lupi_catalogs.tables.ids import without_placeholders
from lupi_core.evaluation.explanation import Portrait
from lupi_core.model.contract import Estimator
from lupi_core.model.familiarity import Familiarity
from lupi_core.protocol.trial import FitRecord, Split
from lupi_core.protocol.variant import Variant
from lupi_flows.cluster.executor import Executor, Job
from lupi_flows.cluster.fingerprint import versions
from lupi_flows.fitting.folds import fit_folds, sample_size
from lupi_flows.fitting.heldout import predict_held_out
from lupi_flows.forecast.sides import with_record
from lupi_flows.intake.prepare import Prepared
from lupi_flows.intake.recipes import caution_for
from lupi_flows.intake.rows_file import BATCH_ROWS, RowsFile, inputs_in
from lupi_flows.intake.sources import provenance, table_name
from lupi_flows.model.labeller import Labeller
from lupi_flows.model.origin import Origin
from lupi_flows.model.training_rows import checksums, stored_ids
from lupi_flows.targets import Target
from lupi_flows.targets.scores import ModelScores, Scored, row_names

MAX_STORED_IDS = 2_000_000


class Trained(NamedTuple):
    """A variant's model, and what its fits without each fold showed."""

    model: Labeller
    record: FitRecord
    fold_records: list[FitRecord]
    scored: Scored
    scores: ModelScores
    portrait: Portrait | None  # the model's own lacks the training rows that this one shows


def train_model(
    executor: Executor,
    prepared: Prepared,
    base: Split,
    variant: Variant,
    heldout: Path,
    verdict: str | None = None,
) -> Trained:
    """Fit a variant, and write its held-out predictions to `heldout`."""
    table, file, recipe, target, account, *_ = prepared
    (estimator, record), folds = fit_folds(executor, file, base, variant)
    notes = provenance(variant.name, table_name(table), table.simulated)
    scored = predict_held_out(executor, prepared, [fit for fit, _ in folds], heldout, notes)
    facts = {"parameters": record["parameters"], "teaching": record["teaching"]}
    scores = target.scores(scored, account.magnitude_edges, variant=variant.name, **facts)
    job = Job("describing the model", None, (file, target, estimator, sample_size(variant)))
    ((region, portrait),) = executor.map("", _described, [job])
    taught_by = record["privileged"] if record["teaching"] != "none" else []
    origin = Origin(
        variant=variant.name,
        parameters=record["parameters"],
        table=table_name(table),
        content=file.content,
        simulated=table.simulated,
        label=target.name(recipe),
        id=recipe.id,
        privileged=[recipe.privileged[place] for place in taught_by],
        class_sizes=list(file.class_sizes),
        goal=base.tuning.goal,
        seed=base.seed,
        test=target.headline(scored.held) | {"rows": len(scored.held)},
        verdict=verdict,
        answered=prepared.answered,
        written=datetime.now(UTC).isoformat(timespec="seconds"),
        versions=versions(),
        caution=caution_for(table, recipe),
    )
    brief = portrait and Portrait(relevances=portrait.relevances, prototypes=portrait.prototypes)
    model = Labeller(recipe, target, estimator, region, origin, None, brief, *_labelled(prepared))
    model = with_record(model, file, scored)
    return Trained(model, record, [each for _, each in folds], scored, scores, portrait)


def _described(
    file: RowsFile, target: Target, estimator: Estimator, most: int | None
) -> tuple[Familiarity, Portrait | None]:
    data, _, places = file.load(most)
    own = np.flatnonzero(data.labelled & data.inputs.usable(estimator.takes_gaps))
    region = Familiarity.of(data.X[own])

    def name(row: int) -> str:
        number, place = divmod(int(places[own[row]]), BATCH_ROWS)
        (batch,) = file.batches(["id", "row"], [number])
        return row_names(batch.slice(place, 1))[0]

    n_labelled = round(len(own) / data.labelled.sum() * sum(file.class_sizes))
    return region, target.portrait(estimator, region, data[own], n_labelled, name)


def _labelled(prepared: Prepared) -> tuple[Any, Any]:
    """Give the labelled rows' IDs and checksums, as a model keeps them."""
    if sum(prepared.file.class_sizes) > MAX_STORED_IDS:
        return None, None
    ids: list[pa.Array] = []
    sums = []
    for batch in prepared.file.batches(["id", "code", "features"]):
        rows = pa.table(batch.filter(batch["code"].to_numpy() >= 0))
        ids += rows["id"].chunks if prepared.recipe.id else []
        sums += [checksums(inputs_in(rows).values)] if len(rows) else []
    sentinels = prepared.recipe.cleaning.sentinels
    kept = stored_ids(without_placeholders(pa.chunked_array(ids), sentinels)) if ids else None
    return kept, np.sort(np.concatenate(sums))
