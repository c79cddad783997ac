"""The `lupi` command. Commands import what they compute with, so that `--help` answers at once."""

import logging
import signal
import sys
from collections import Counter
from typing import Annotated

import typer

from lupi_flows.cli import catalog, deploy, learning, pipeline, predict, reproduce
from lupi_flows.cli.inspect import inspect
from lupi_flows.cli.percentiles import percentiles
from lupi_flows.cli.terminal import show_messages, stderr, stdout

log = logging.getLogger(__name__)

_LISTS = "features privileged votes keep variants label-curve spectra-curve columns q names"
_JOINED_BY = {f"--{name}": "commas" for name in _LISTS.split()}
_JOINED_BY |= {"--where": "AND", "--test-where": "AND"}

app = typer.Typer(
    help="Galaxy classifiers that are taught by spectra and need photometry alone.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"max_content_width": 110, "terminal_width": 110},
)
app.command()(learning.train)
app.command()(predict.predict)
app.command()(learning.evaluate)
app.command()(predict.suggest)
app.command()(learning.study)
app.command()(inspect)
app.command()(learning.report)
app.command()(pipeline.demo)
app.command()(pipeline.init)
app.command()(pipeline.run)
app.command()(percentiles)
app.add_typer(reproduce.app, name="reproduce")
app.add_typer(catalog.app, name="catalog")
app.command()(deploy.serve)
app.command()(deploy.deployments)
app.command()(catalog.sandbox)
app.command()(catalog.doctor)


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


def _warn_of_repeats(arguments: list[str]) -> None:
    """The parser keeps only the last of a repeated flag, which would silently lose a cut."""
    given = Counter(argument.partition("=")[0] for argument in arguments)
    for flag, joint in _JOINED_BY.items():
        if given[flag] > 1:
            log.warning("only the last %s counts; give one, joined with %s", flag, joint)


def main() -> None:
    show_messages()
    _warn_of_repeats(sys.argv[1:])
    # A batch system's SIGTERM must stop our workers and servers, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="lupi")
    except Exception as error:
        from pydantic import ValidationError

        from lupi_catalogs import CatalogError
        from lupi_flows.errors import LupiError, explain

        if not isinstance(error, CatalogError | LupiError | OSError | ValidationError):
            raise
        message = explain(error) if isinstance(error, ValidationError) else error
        stderr.print(f"Error: {message}", style="red")
        sys.exit(1)
