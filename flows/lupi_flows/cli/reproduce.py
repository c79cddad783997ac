"""`lupi reproduce`."""

from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer

from lupi_flows.cli.learning import Budget, Splits, Tune
from lupi_flows.cli.options import Scheduler, Workers, given, split_names
from lupi_flows.cli.table_options import Features, Label, Out, Privileged, Seed
from lupi_flows.cli.terminal import print_table, progress_bars, stdout

app = typer.Typer(help="Run the paper's experiments, beside its figures.", no_args_is_help=True)

Data = Annotated[Path, typer.Option(metavar="PATH", help="The experiment's data.")]


@app.command()
def uci(
    data: Data,
    out: Out,
    splits: Splits = None,
    seed: Seed = None,
    tune: Tune = None,
    budget: Budget = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
) -> None:
    """Tables III and IV, from a folder with iris.csv, pima.csv and abalone.csv."""
    _run("uci", data, out, scheduler, workers, splits=splits, seed=seed, tune=tune, budget=budget)


@app.command()
def digits(
    data: Data,
    out: Out,
    samples: Annotated[int, typer.Option(min=1, max=200, help="Draws at each size.")] = 12,
    seed: Seed = None,
    tune: Annotated[
        bool, typer.Option(help="Tune the SVMs and the priors; the rest is Table V.")
    ] = True,
    budget: Budget = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
) -> None:
    """Figures 1 and 2, from a folder with the mnist58 tables."""
    _run(
        "digits", data, out, scheduler, workers, splits=samples, seed=seed, tune=tune, budget=budget
    )


@app.command()
def galaxies(
    data: Data,
    out: Out,
    label: Label = None,
    features: Features = None,
    privileged: Privileged = None,
    splits: Splits = None,
    seed: Seed = None,
    tune: Tune = None,
    budget: Budget = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
) -> None:
    """Table VII and Figure 3, on a catalogue or any other table."""
    lists = {k: split_names(v) for k, v in given(features=features, privileged=privileged).items()}
    flags = {"label": label, "splits": splits, "seed": seed, "tune": tune, "budget": budget}
    _run("galaxies", data, out, scheduler, workers, **lists, **flags)


def _run(
    name: str, data: Path, out: Path, scheduler: str | None, workers: int | None, **flags: Any
) -> None:
    from lupi_flows.cluster import ClusterSettings, connect
    from lupi_flows.study.settings import StudySettings

    experiment = getattr(import_module(f"lupi_flows.reproduce.{name}"), f"reproduce_{name}")
    settings = StudySettings(**given(**flags))
    cluster = ClusterSettings(scheduler=scheduler, workers=workers)
    with connect(cluster) as client, progress_bars() as progress:
        comparisons = experiment(data, out, settings, client, progress)
    for title, rows in comparisons:
        stdout.print(title)
        print_table(rows)
    stdout.print(f"Results and figures are in {out}.")
