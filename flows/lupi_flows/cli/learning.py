"""`lupi train`, `lupi study`, `lupi evaluate` and `lupi report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from lupi_flows.cli.cleaning import Ranges, Sentinels
from lupi_flows.cli.options import MemoryLimit, Scheduler, TableArgument, Workers
from lupi_flows.cli.reading import Encoding, Format, HeaderLine, Names, Separator
from lupi_flows.cli.table_options import (
    Define,
    Features,
    Group,
    Id,
    Label,
    Magnitude,
    Model,
    Out,
    Privileged,
    Seed,
    SettingsOption,
    VoteCount,
    Votes,
    Weight,
    Where,
    with_flags,
)
from lupi_flows.cli.terminal import print_table, progress_bars, stdout

if TYPE_CHECKING:
    from lupi_flows.report.summary import Summary

Splits = Annotated[int | None, Option(help="Stratified 75/25 splits. Default: 10.")]
Tune = Annotated[bool | None, Option(help="Search parameters in each split. Default: tune.")]
Budget = Annotated[int | None, Option(help="Candidates tried in each search. Default: 12.")]
Balanced = Annotated[bool, Option("--balanced", help="Minimise the balanced error.")]
GoalOption = Annotated[
    str | None, Option(metavar="SCORE", help="error (the default), balanced_error or log_loss.")
]
Saved = Annotated[
    str | None, Option(metavar="VARIANT", help="Save this as model.lupi. Default: best.")
]
Variants = Annotated[
    str | None,
    Option(
        metavar="V,W", help="Default: the paper's eight, and when tuning boosted-trees and best."
    ),
]


def train(
    table: TableArgument,
    out: Out,
    label: Label = None,
    votes: Votes = None,
    vote_count: VoteCount = None,
    features: Features = None,
    privileged: Privileged = None,
    define: Define = None,
    where: Where = None,
    weight: Weight = None,
    group: Group = None,
    id: Id = None,
    magnitude: Magnitude = None,
    seed: Seed = None,
    goal: GoalOption = None,
    balanced: Balanced = False,
    model: Saved = None,
    sentinel: Sentinels = None,
    range: Ranges = None,
    format: Format = None,
    encoding: Encoding = None,
    names: Names = None,
    separator: Separator = None,
    header_line: HeaderLine = None,
    settings: SettingsOption = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    memory_limit: MemoryLimit = None,
) -> None:
    """Train a model on a table, and measure it on rows that it did not see."""
    flags = dict(locals())
    from lupi_catalogs import open_table
    from lupi_flows.cluster.placement import client_for
    from lupi_flows.intake.recipes import training_recipe
    from lupi_flows.settings import Settings, read_settings

    base = read_settings(settings) if settings else Settings()
    wanted = with_flags(base.study, flags)
    source = open_table(table, wanted.reading)
    training_recipe(source, wanted)  # a misspelt name should not wait for a cluster
    cluster = base.cluster.with_flags(scheduler, workers, memory_limit)
    placement = client_for(cluster, source, "train")

    from lupi_flows.train.stage import run_train

    with placement as client, progress_bars() as progress:
        summary = run_train(source, out, wanted, client, progress)
    print_summary(summary, out)


def study(
    table: TableArgument,
    out: Out,
    label: Label = None,
    votes: Votes = None,
    vote_count: VoteCount = None,
    features: Features = None,
    privileged: Privileged = None,
    define: Define = None,
    where: Where = None,
    test_where: Annotated[
        str | None, Option(metavar="SQL", help="Test on these rows, not on a random quarter.")
    ] = None,
    weight: Weight = None,
    group: Group = None,
    id: Id = None,
    magnitude: Magnitude = None,
    variants: Variants = None,
    splits: Splits = None,
    seed: Seed = None,
    tune: Tune = None,
    budget: Budget = None,
    controls: Annotated[
        bool | None, Option(help="Run placebos, for verdicts. Default: do.")
    ] = None,
    goal: GoalOption = None,
    balanced: Balanced = False,
    select: Annotated[int | None, Option(help="Keep this many privileged columns.")] = None,
    model: Saved = None,
    spectra_curve: Annotated[
        str | None, Option(metavar="0.1,0.5,1", help="Shares of spectra.")
    ] = None,
    label_curve: Annotated[
        str | None, Option(metavar="30,100,300", help="Numbers of labels.")
    ] = None,
    sentinel: Sentinels = None,
    range: Ranges = None,
    format: Format = None,
    encoding: Encoding = None,
    names: Names = None,
    separator: Separator = None,
    header_line: HeaderLine = None,
    settings: SettingsOption = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    memory_limit: MemoryLimit = None,
) -> None:
    """Train and compare classifiers on a table, and say whether its spectra helped."""
    flags = dict(locals())
    from lupi_catalogs import open_table
    from lupi_flows.cluster import connect
    from lupi_flows.intake.recipes import training_recipe
    from lupi_flows.settings import Settings, read_settings

    base = read_settings(settings) if settings else Settings()
    wanted = with_flags(base.study, flags)
    cluster = base.cluster.with_flags(scheduler, workers, memory_limit)
    source = open_table(table, wanted.reading)
    recipe, _ = training_recipe(source, wanted)  # a misspelt name should not wait for a cluster

    from lupi_flows.study.plan import plan_study
    from lupi_flows.study.stage import run_study

    plan_study(wanted, has_spectra=bool(recipe.privileged))
    with connect(cluster) as client, progress_bars() as progress:
        summary = run_study(source, out, wanted, client, progress)
    print_summary(summary, out)


def evaluate(
    model: Model,
    table: TableArgument,
    out: Annotated[Path, Option(metavar="DIR", help="Folder for the results.")],
    label: Label = None,
    votes: Votes = None,
    vote_count: VoteCount = None,
    define: Define = None,
    where: Where = None,
    weight: Weight = None,
    group: Group = None,
    id: Id = None,
    magnitude: Magnitude = None,
    recalibrate: Annotated[
        bool, Option("--recalibrate", help="Also write a model adapted to this table.")
    ] = False,
    seed: Seed = None,
    sentinel: Sentinels = None,
    range: Ranges = None,
    format: Format = None,
    encoding: Encoding = None,
    names: Names = None,
    separator: Separator = None,
    header_line: HeaderLine = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    memory_limit: MemoryLimit = None,
) -> None:
    """Score a saved model on the labelled rows of a table."""
    flags = dict(locals())
    from lupi_catalogs import open_table
    from lupi_flows.cluster import ClusterSettings
    from lupi_flows.cluster.placement import client_for
    from lupi_flows.evaluate.settings import EvaluateSettings
    from lupi_flows.evaluate.stage import run_evaluate
    from lupi_flows.intake.models import open_model

    wanted = with_flags(EvaluateSettings(), flags)
    opened, source = open_model(model), open_table(table, wanted.reading)
    cluster = ClusterSettings(scheduler=scheduler, workers=workers, memory_limit=memory_limit)
    with client_for(cluster, source, "predict") as client, progress_bars() as progress:
        summary = run_evaluate(opened, source, out, wanted, client, progress)
    print_summary(summary, out)


def report(
    folder: Annotated[Path, Argument(metavar="DIR", help="From train, study or evaluate.")],
) -> None:
    """Draw a finished folder's report again."""
    from lupi_flows.report import run_report

    stdout.print(f"Report: {run_report(folder)}")


def print_summary(summary: "Summary", out: Path) -> None:
    from lupi_flows.report import words
    from lupi_flows.run.folder import MODEL, REPORT

    if summary.simulated:
        stdout.print(words.SIMULATED, style="bold red")
    if summary.kind == "study":
        print_table(words.results_table(summary))
    stdout.print(words.headline(summary), style="bold")
    for sentence in words.findings(summary):
        is_warning = sentence == words.selection_warning(summary)
        stdout.print(sentence, style="yellow" if is_warning else "")
    stdout.print(f"\nReport: {out / REPORT}")
    if summary.recalibration or (summary.model and summary.kind != "evaluate"):
        stdout.print(f"Model:  {out / MODEL}")
