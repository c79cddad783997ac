"""Options that several commands share."""

from typing import Annotated, Any

import typer

TableArgument = Annotated[
    str,
    typer.Argument(metavar="TABLE", help="A table, a folder of Parquet files or a catalogue."),
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Use this running Dask cluster.")
]
Workers = Annotated[
    int | None,
    typer.Option(
        min=1, help="Local workers to start. Default: one a core, or none for a small job."
    ),
]
MemoryLimit = Annotated[
    str | None, typer.Option(metavar="SIZE", help="Memory for each local worker, such as 2GB.")
]


def split_names(text: str) -> list[str]:
    """Read `a,b` or `a, b`."""
    return [name.strip() for name in text.split(",") if name.strip()]


def given(**flags: Any) -> dict[str, Any]:
    """Keep the flags that the user gave, so that the others keep their settings."""
    return {name: value for name, value in flags.items() if value is not None}
