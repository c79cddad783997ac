"""`lupi reproduce`."""

from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from lupi_flows.cli.arguments import Out
from lupi_flows.cli.flags import Only, add_commands
from lupi_flows.cli.terminal import print_table, progress_bars, stdout
from lupi_flows.cluster import ClusterSettings
from lupi_flows.study.settings import StudySettings

app = typer.Typer(help="Run the paper's experiments, beside its figures.", no_args_is_help=True)

Data = Annotated[Path, typer.Option(metavar="PATH", help="The experiment's data.")]
Samples = Annotated[int, typer.Option(min=1, max=200, help="Draws at each size.")]
_SEARCH = ("seed", "tune", "budget")


def uci(
    data: Data,
    out: Out,
    settings: Annotated[StudySettings, Only("splits", *_SEARCH)],
    cluster: ClusterSettings,
) -> None:
    """Tables III and IV, from a folder with iris.csv, pima.csv and abalone.csv."""
    _run("uci", data, out, settings, cluster)


def digits(
    data: Data,
    out: Out,
    settings: Annotated[StudySettings, Only(*_SEARCH)],
    cluster: ClusterSettings,
    samples: Samples = 12,
) -> None:
    """Figures 1 and 2, from a folder with the mnist58 tables. Only SVMs and priors are tuned."""
    _run("digits", data, out, settings.model_copy(update={"splits": samples}), cluster)


def galaxies(
    data: Data,
    out: Out,
    settings: Annotated[StudySettings, Only("label", "features", "privileged", "splits", *_SEARCH)],
    cluster: ClusterSettings,
) -> None:
    """Table VII and Figure 3, on a catalogue or any other table."""
    _run("galaxies", data, out, settings, cluster)


add_commands(app, uci, digits, galaxies)


def _run(
    name: str, data: Path, out: Path, settings: StudySettings, cluster: ClusterSettings
) -> None:
    from lupi_catalogs.outputs.atomic import write_json
    from lupi_flows.cluster import connect

    experiment = getattr(import_module(f"lupi_flows.reproduce.{name}"), f"reproduce_{name}")
    with connect(cluster) as client, progress_bars() as progress:
        comparisons = experiment(data, out, settings, client, progress)
    tables = [{"title": title, "rows": rows} for title, rows in comparisons.items()]
    write_json(out / "comparison.json", {"format_version": 1, "tables": tables}, indent=1)
    for title, rows in comparisons.items():
        stdout.print(title)
        print_table(rows)
    stdout.print(f"Results and figures are in {out}.")
