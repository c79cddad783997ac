"""`lupi train`, `lupi study`, `lupi evaluate` and `lupi report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from lupi_flows.cli.arguments import Model, Out, TableArgument
from lupi_flows.cli.flags import Given
from lupi_flows.cli.terminal import print_table, progress_bars, stdout
from lupi_flows.cluster import ClusterSettings
from lupi_flows.evaluate.settings import EvaluateSettings
from lupi_flows.fitting.settings import TrainSettings
from lupi_flows.options import settings_from
from lupi_flows.settings import Settings, read_settings
from lupi_flows.study.settings import StudySettings

if TYPE_CHECKING:
    from lupi_flows.report.summary import Summary

SettingsFile = Annotated[
    Path | None,
    Option("--settings", metavar="FILE", help="Take [study] and [cluster] from here; flags win."),
]


def train(
    table: TableArgument,
    out: Out,
    options: Annotated[Given, TrainSettings],
    cluster_options: Annotated[Given, ClusterSettings],
    file: SettingsFile = None,
) -> None:
    """Train a model on a table, and measure it on rows that it did not see."""
    settings, cluster = _over_file(file, options, cluster_options)

    from lupi_catalogs import open_table
    from lupi_flows.cluster.placement import client_for
    from lupi_flows.intake.recipes import training_recipe

    source = open_table(table, settings.reading)
    training_recipe(source, settings)  # a misspelt name should not wait for a cluster
    placement = client_for(cluster, source, "train")

    from lupi_flows.train.stage import run_train

    with placement as client, progress_bars() as progress:
        summary = run_train(source, out, settings, client, progress)
    print_summary(summary, out)


def study(
    table: TableArgument,
    out: Out,
    options: Annotated[Given, StudySettings],
    cluster_options: Annotated[Given, ClusterSettings],
    file: SettingsFile = None,
) -> None:
    """Train and compare classifiers on a table, and say whether its spectra helped."""
    settings, cluster = _over_file(file, options, cluster_options)

    from lupi_catalogs import open_table
    from lupi_flows.cluster import connect
    from lupi_flows.intake.recipes import training_recipe

    source = open_table(table, settings.reading)
    recipe, _ = training_recipe(source, settings)  # a misspelt name should not wait for a cluster

    from lupi_flows.study.plan import plan_study
    from lupi_flows.study.stage import run_study

    plan_study(settings, has_spectra=bool(recipe.privileged))
    with connect(cluster) as client, progress_bars() as progress:
        summary = run_study(source, out, settings, client, progress)
    print_summary(summary, out)


def _over_file(
    file: Path | None, options: Given, cluster_options: Given
) -> tuple[StudySettings, ClusterSettings]:
    base = read_settings(file) if file else Settings()
    return (
        settings_from(StudySettings, base.study, **options),
        settings_from(ClusterSettings, base.cluster, **cluster_options),
    )


def evaluate(
    model: Model,
    table: TableArgument,
    out: Out,
    settings: EvaluateSettings,
    cluster: ClusterSettings,
) -> None:
    """Score a saved model on the labelled rows of a table."""
    from lupi_catalogs import open_table
    from lupi_flows.cluster.placement import client_for
    from lupi_flows.evaluate.stage import run_evaluate
    from lupi_flows.model.opening import open_model

    opened, source = open_model(model), open_table(table, settings.reading)
    with client_for(cluster, source, "predict") as client, progress_bars() as progress:
        summary = run_evaluate(opened, source, out, settings, client, progress)
    print_summary(summary, out)


def report(
    folder: Annotated[Path, Argument(metavar="DIR", help="From train, study or evaluate.")],
) -> None:
    """Draw a finished folder's report again."""
    from lupi_flows.run.run import redraw_report
    from lupi_flows.study.outputs import read_summary

    stdout.print(f"Report: {redraw_report(folder, read_summary(folder))}")


def print_summary(summary: "Summary", out: Path) -> None:
    from lupi_flows.report import REPORT, words
    from lupi_flows.run.folder import MODEL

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
