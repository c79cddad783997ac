"""The `lupi` command. Commands import what they compute with, so that `--help` answers at once."""

import signal
import sys

import typer

from lupi_flows.cli import catalog
from lupi_flows.cli.terminal import show_messages, stderr

app = typer.Typer(
    help="Galaxy classifiers that are taught by spectra and need photometry alone.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(catalog.app, name="catalog")
app.command()(catalog.sandbox)
app.command()(catalog.doctor)


def main() -> None:
    show_messages()
    # A batch system's SIGTERM must stop our workers and servers, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="lupi")
    except Exception as error:
        from lupi_catalogs import CatalogError
        from lupi_flows.errors import LupiError

        if not isinstance(error, CatalogError | LupiError | OSError):
            raise
        stderr.print(f"Error: {error}", style="red")
        sys.exit(1)
