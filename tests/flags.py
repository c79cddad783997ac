import shlex

import typer

from lupi_flows.cli.flags import add_commands


def parsed(annotation, flags):
    """Give what a command's parameter of this annotation receives for some flags."""
    received = []

    def command(settings: annotation):
        received.append(settings)

    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    add_commands(app, command)
    app(shlex.split(flags), standalone_mode=False)
    return received[0] if received else None
