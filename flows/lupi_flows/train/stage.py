"""The train stage: a table in; a model, its held-out predictions and a report out."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lupi_catalogs import open_table
from lupi_flows.cluster.progress import Progress, silent
from lupi_flows.fitting import choices
from lupi_flows.fitting.keys import warnings_of
from lupi_flows.fitting.scoring import as_variant_scores
from lupi_flows.fitting.settings import TrainSettings
from lupi_flows.intake.recipes import training_recipe
from lupi_flows.report.summary import Summary
from lupi_flows.run.fit_tables import fit_row
from lupi_flows.run.run import running
from lupi_flows.study.settings import StudySettings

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

    Parameters
    ----------
    table : str, path or table
        Anything that `lupi_catalogs.open_table` takes.
    out : str or path
        The folder for the model, the held-out predictions and the report.
    settings : TrainSettings
        The columns, and how to fit.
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
    source = open_table(table, settings.reading)
    recipe, select = training_recipe(source, settings)
    variants = choices.named_variants([settings.model or "best"], bool(recipe.privileged))
    choices.require_privileged(variants, bool(recipe.privileged))
    variant, base = choices.require_savable(variants[0]), choices.base_split(settings, select)
    own = {name: getattr(settings, name) for name in TrainSettings.model_fields}
    as_study = StudySettings(**own, variants=[variant.name], controls=False, splits=settings.folds)

    with running(source, out, as_study, recipe, select, variants, client, progress) as run:
        trained, account = run.train(base, variant), run.prepared.account
        (held, rows), records = trained.scored, trained.fold_records
        folds = rows["fold"].to_numpy()
        fits = [
            fit_row(inside, r["parameters"], variant=variant.name, split=n, seconds=r["seconds"])
            for n, r in enumerate(records)
            if len(inside := held[folds == n])
        ]
        seconds = sum(record["seconds"] for record in records)
        used = Counter(account.columns.privileged[n] for r in records for n in r["privileged"])
        n_labelled = sum(account.class_sizes)
        n_test = n_labelled // len(records)
        return run.finish(
            trained,
            fits,
            report,
            kind="train",
            variants={
                variant.name: as_variant_scores(trained.scores, held, rows, account, seconds)
            },
            about=choices.about(variants),
            selected=dict(used.most_common()),
            percentile_rank_error=trained.record["rank_error"],
            warnings=warnings_of([(variant, trained.record)]),
            rows=account.model_copy(update={"n_train": n_labelled - n_test, "n_test": n_test}),
        )
