"""The `lupi` command. Commands import what they compute with, so that `--help` answers at once."""

import signal
import sys

import typer

from lupi_flows.cli import catalog, deploy, pipeline, predict, reproduce, study
from lupi_flows.cli.percentiles import percentiles
from lupi_flows.cli.terminal import show_messages, stderr

app = typer.Typer(
    help="Galaxy classifiers that are taught by spectra and need photometry alone.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(pipeline.demo)
app.command()(pipeline.init)
app.command()(pipeline.run)
app.command()(percentiles)
app.command()(study.study)
app.command()(predict.predict)
app.command()(predict.inspect)
app.add_typer(reproduce.app, name="reproduce")
app.add_typer(catalog.app, name="catalog")
app.command()(deploy.serve)
app.command()(deploy.deployments)
app.command()(catalog.sandbox)
app.command()(catalog.doctor)


def main() -> None:
    show_messages()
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
