"""The study stage: a table in; scores, verdicts, a report and a model out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lupi_catalogs import open_table
from lupi_core.arrays import Bools
from lupi_core.protocol.dataset import Dataset
from lupi_core.protocol.variant import Variant
from lupi_flows.cluster.progress import Progress, silent
from lupi_flows.errors import LupiError
from lupi_flows.fitting import choices
from lupi_flows.fitting.keys import warnings_of
from lupi_flows.fitting.trained import train_model
from lupi_flows.intake.account import Account
from lupi_flows.intake.raw_columns import learned_cleaning
from lupi_flows.intake.recipes import on_own_labels, training_recipe
from lupi_flows.intake.scan import Scan
from lupi_flows.report.summary import About, Summary
from lupi_flows.run.run import as_asked, running
from lupi_flows.study.comparison import Comparison
from lupi_flows.study.plan import plan_study
from lupi_flows.study.settings import StudySettings
from lupi_flows.study.trials import Series, run_trials
from lupi_flows.targets import kind_of

if TYPE_CHECKING:
    from distributed import Client


def run_study(
    table: Any,
    out: str | Path,
    settings: StudySettings,
    client: "Client | None" = None,
    progress: Progress = silent,
    *,
    own: Sequence[Variant] = (),
    report: bool = True,
) -> Summary:
    """Run a study into a folder, reusing whatever an earlier run finished there.

    Parameters
    ----------
    table : str, path or table
        Anything that `lupi_catalogs.open_table` takes.
    out : str or path
        The folder for the results.
    settings : StudySettings
        The columns, variants, splits and tuning.
    client : distributed.Client, optional
        Without one, the work runs in this process.
    progress : callable, optional
        Called with the name of a step, the units done and the units in all.
    own : sequence of Variant, default=()
        Variants to compare besides those that the settings name.
    report : bool, default=True
        Whether to draw the report.

    Returns
    -------
    Summary
    """
    source = open_table(table, settings.reading)
    recipe, select = training_recipe(source, settings, widen=settings.tune)
    settings = choices.with_goal_for(kind := kind_of(recipe), settings)
    plan = plan_study(settings, bool(recipe.privileged), own, kind)
    base = choices.base_split(settings, select)
    takes_gaps = any(variant.takes_gaps for variant in plan.variants)
    recipe.cleaning = learned_cleaning(source, recipe, client)
    # Variants are compared on a catalogue's labels, as in the paper; the model learns its votes.
    labels = on_own_labels(source, recipe, settings)
    scans = [
        Scan(source, r, kind_of(r)(), takes_gaps, settings.use_unlabelled, settings.test_where)
        for r in ([recipe, labels] if plan.saved and labels is not recipe else [labels])
    ]
    scans[0].minds_outliers = any(variant.minds_outliers for variant in plan.variants)
    for scan in scans:
        scan.merge_answers(settings.answers)
    options: Any = {"scratch": settings.scratch, "comparing": scans[1] if scans[1:] else None}
    with running(scans[0], out, as_asked(settings), client, progress, **options) as run:
        rows = run.compared.file
        run.prepared.account.columns.select = select
        choices.require_whole_spectra(plan.variants, run.compared.account)
        data = rows.load().data
        # All variants must meet the same test rows, so one that takes no gaps rules them out.
        tests_gaps = all(variant.takes_gaps for variant in plan.variants) or data.complete.all()
        tested = replace(base, test_share=settings.test_share, tests_gaps=bool(tests_gaps))
        splits = [replace(tested, number=number) for number in range(settings.splits)]
        tests = [split.test_rows(data) for split in splits]
        account = run.rows(*_split_sizes(run.compared.account, data, tests, settings))
        if run.compared is not run.prepared:
            account.compared = _compared(run.compared.account, account)

        series = run_trials(run.executor, rows, plan, splits, settings.tune_curves)
        comparison = Comparison(series, run.compared, tests, account, settings.goal)
        judged = [v for v in plan.variants if v.baseline] if settings.controls else []
        verdicts = {variant.name: comparison.judge(variant, len(judged)) for variant in judged}
        trained = None
        if saved := plan.saved:
            verdict = verdicts[saved.name][0] if saved.name in verdicts else None
            trained = train_model(run.executor, run.prepared, base, saved, run.heldout, verdict)

        fits = [(each.variant, outcome["fit"]) for each in series for outcome in each.outcomes]
        return run.finish(
            trained.model if trained else None,
            list(comparison.fit_rows()),
            report,
            model=trained and trained.scores,
            portrait=trained and trained.portrait,
            verdicts={name: found for name, (found, _) in verdicts.items() if found},
            gains={name: gains for name, (_, gains) in verdicts.items()},
            variants={str(v): comparison.scores(v) for v in plan.variants},
            controls={str(v): comparison.scores(v) for v in plan.controls},
            curves=comparison.curves(judged, plan.saved),
            about={v.name: About.of(v) for v in (*plan.variants, *plan.controls)},
            metrics=_learned_metrics(series),
            selected=_selected(series, run.compared.account),
            percentile_rank_error=max(record["rank_error"] for _, record in fits),
            warnings=warnings_of(fits),
            rows=account,
        )


def _compared(labels: Account, votes: Account) -> int:
    """Count the rows with a label. The report names each class and feature once, for both."""
    if (labels.classes, labels.columns.features) != (votes.classes, votes.columns.features):
        raise LupiError(
            "the catalogue's labels and its votes differ in their classes or usable features; "
            "choose one of the two with --label or --votes"
        )
    return labels.counts["labelled"]


def _split_sizes(
    account: Account, data: Dataset, tests: list[Bools], settings: StudySettings
) -> tuple[int, int]:
    """Count the labelled rows that a split trains and tests on, or refuse if they are too few."""
    if not all(test.any() for test in tests):
        if data.reserved is None:
            cause = "too few are usable"
        elif (data.reserved & data.labelled).any():
            cause = f"each that meets {settings.test_where} lacks a feature that a variant needs"
        else:
            cause = f"no usable one meets {settings.test_where}"
        raise LupiError(f"there is no labelled row to test on: {cause}")
    training = data.without(tests[0] if data.reserved is None else data.reserved)
    sizes = np.bincount(training.codes[training.labelled], minlength=len(account.classes))
    if data.quantity is None and sizes.min() < 2:
        raise LupiError(
            f"the test rows leave {sizes.min()} of {account.classes[sizes.argmin()]!r} to train "
            "on, and a class needs two"
        )
    if too_many := [count for count in settings.label_curve if count > sizes.sum()]:
        raise LupiError(
            f"the label curve asks for {too_many[0]:,} labels, but a split has {sizes.sum():,}"
        )
    return int(sizes.sum()), int(tests[0].sum())


def _selected(series: list[Series], account: Account) -> dict[str, int]:
    taught = next((each for each in series if each.variant.uses_spectra), None)
    used = [
        n for outcome in (taught.outcomes if taught else []) for n in outcome["fit"]["privileged"]
    ]
    return dict(Counter(account.columns.privileged[n] for n in used).most_common())


def _learned_metrics(series: list[Series]) -> dict[str, Any]:
    """The first metric that each kind of teacher learned, under its variant's name."""
    firsts: dict[str, tuple[str, Any]] = {}
    for variant, point, (first, *_) in series:
        if variant.teacher and first["metric"] and not (point or variant.control):
            firsts.setdefault(variant.teacher.name, (variant.name, first["metric"]))
    return dict(firsts.values())
