"""The train stage: a table in; a model, its held-out predictions and a report out."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lupi_catalogs import open_table
from lupi_flows.cluster.progress import Progress, silent
from lupi_flows.fitting import choices
from lupi_flows.fitting.keys import warnings_of
from lupi_flows.fitting.settings import TrainSettings
from lupi_flows.fitting.trained import train_model
from lupi_flows.intake.raw_columns import learned_cleaning
from lupi_flows.intake.recipes import training_recipe
from lupi_flows.intake.scan import Scan
from lupi_flows.report.summary import About, Summary
from lupi_flows.run.fit_tables import fit_row
from lupi_flows.run.run import as_asked, running
from lupi_flows.targets import kind_of

if TYPE_CHECKING:
    from distributed import Client


def run_train(
    table: Any,
    out: str | Path,
    settings: TrainSettings,
    client: "Client | None" = None,
    progress: Progress = silent,
    *,
    report: bool = True,
) -> Summary:
    """Train one model into a folder, reusing whatever an earlier run finished there.

    The arguments mean what `run_study`'s do.
    """
    source = open_table(table, settings.reading)
    recipe, select = training_recipe(source, settings, own_bands=settings.model in (None, "best"))
    settings = choices.with_goal_for(kind := kind_of(recipe), settings)
    variants = choices.named_variants([settings.model or "best"], bool(recipe.privileged), kind)
    choices.require_privileged(variants, bool(recipe.privileged))
    variant, base = choices.require_savable(variants[0]), choices.base_split(settings, select)
    recipe.cleaning = learned_cleaning(source, recipe, client)
    scan = Scan(source, recipe, kind(), variant.takes_gaps, settings.use_unlabelled)
    scan.minds_outliers = variant.minds_outliers
    scan.merge_answers(settings.answers)
    asked = as_asked(settings, splits=settings.folds)
    with running(scan, out, asked, client, progress, scratch=settings.scratch) as run:
        account, target = run.prepared.account, run.prepared.target
        account.columns.select = select
        choices.require_whole_spectra(variants, account)
        trained = train_model(run.executor, run.prepared, base, variant, run.heldout)
        (held, rows), records = trained.scored, trained.fold_records
        folds = rows["fold"].to_numpy()
        fits = [
            fit_row(
                inside,
                kind.goals,
                r["parameters"],
                variant=variant.name,
                split=n,
                seconds=r["seconds"],
            )
            for n, r in enumerate(records)
            if len(inside := held[folds == n])
        ]
        seconds = sum(record["seconds"] for record in records)
        used = Counter(account.columns.privileged[n] for r in records for n in r["privileged"])
        n_labelled = sum(account.class_sizes)
        n_test = n_labelled // len(records)
        breakdown = target.breakdown([trained.scored], account.magnitude_edges)
        return run.finish(
            trained.model,
            fits,
            report,
            kind="train",
            model=trained.scores,
            portrait=trained.portrait,
            variants={variant.name: trained.scores.intervals | breakdown | {"seconds": seconds}},
            about={variant.name: About.of(variant)},
            selected=dict(used.most_common()),
            percentile_rank_error=trained.record["rank_error"],
            warnings=warnings_of([(variant, trained.record)]),
            rows=run.rows(n_labelled - n_test, n_test),
        )
