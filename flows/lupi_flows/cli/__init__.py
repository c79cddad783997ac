"""The `lupi` command. Commands import what they compute with, so that `--help` answers at once."""

import atexit
import gc
import signal
import sys
from typing import Annotated

import typer
from pydantic import ValidationError

from lupi_catalogs import CatalogError
from lupi_catalogs.urls import redact
from lupi_flows.cli import catalog, deploy, learning, pipeline, predict, reproduce
from lupi_flows.cli.demo import demo
from lupi_flows.cli.flags import add_commands
from lupi_flows.cli.inspect import inspect
from lupi_flows.cli.percentiles import percentiles
from lupi_flows.cli.terminal import show_messages, stderr, stdout
from lupi_flows.cluster.cores import is_command
from lupi_flows.errors import LupiError, explain

app = typer.Typer(
    help="Galaxy classifiers that are taught by spectra and need photometry alone.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"max_content_width": 110, "terminal_width": 110},
)
add_commands(app, learning.train, predict.predict, learning.evaluate, predict.suggest)
add_commands(app, learning.study, inspect, learning.report)
add_commands(app, demo, pipeline.init, pipeline.run, percentiles)
add_commands(app, deploy.serve, deploy.deployments, catalog.sandbox, catalog.doctor)
app.add_typer(reproduce.app, name="reproduce")
app.add_typer(catalog.app, name="catalog")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        stdout.print(f"lupi {version('lupi')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # Collecting among the objects that imports make, and again at exit, takes half a second.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    is_command.set(True)
    show_messages()
    # A batch system's SIGTERM must stop our workers and servers, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="lupi")
    except (CatalogError, LupiError, OSError, ValidationError) as error:
        message = explain(error) if isinstance(error, ValidationError) else error
        stderr.print(f"Error: {redact(message)}", style="red")
        sys.exit(1)
