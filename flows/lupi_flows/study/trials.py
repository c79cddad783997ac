"""Running a plan's trials as jobs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from lupi_core.protocol.controls import Thinning
from lupi_core.protocol.trial import Outcome, Split, Trials
from lupi_core.protocol.variant import Variant
from lupi_flows.cluster.executor import Arguments, Executor, Job
from lupi_flows.fitting.keys import fit_key, naming_failure
from lupi_flows.intake.rows_file import RowsFile
from lupi_flows.study.plan import Plan


class Series(NamedTuple):
    """A variant's outcomes on every split, at one point of a curve or with all the rows."""

    variant: Variant
    point: Thinning | None
    outcomes: list[Outcome]


def run_trials(
    executor: Executor, rows: RowsFile, plan: Plan, splits: Sequence[Split], tune_curves: bool
) -> list[Series]:
    wanted: list[tuple[Variant, Thinning | None]] = []
    wanted += [(variant, None) for variant in (*plan.variants, *plan.controls)]
    wanted += [(variant, point) for point in plan.points for variant in plan.on_curves]
    jobs = []
    for variant, point in wanted:
        for split in splits:
            untuned = point and not tune_curves
            tuning = replace(split.tuning, budget=1) if untuned else split.tuning
            jobs.append(_job(rows, replace(split, point=point, tuning=tuning), variant))
    outcomes = iter(executor.map_together("Fits", _run_together, jobs))
    return [Series(*each, [next(outcomes) for _ in splits]) for each in wanted]


def _job(rows: RowsFile, split: Split, variant: Variant) -> Job:
    """Name a trial by its teacher, so that variants which can share one go to a worker together."""
    words = [(variant.teacher or variant.learner).name, variant.treatment, _where(split)]
    key = fit_key("trial", rows, split, variant)
    return Job(" ".join(filter(None, words)), key, (rows, split, variant))


def _where(split: Split) -> str:
    point = f" at {split.point.curve} {split.point.value}" if split.point else ""
    return f"split {split.number}{point}"


def _run_together(calls: list[Arguments]) -> list[Outcome]:
    rows, split, _ = calls[0]
    data = rows.load().data
    trials, outcomes = Trials(data, split, split.test_rows(data)), []
    for _, _, variant in calls:
        with naming_failure(variant, _where(split)):
            outcomes.append(trials.run(variant))
    return outcomes
