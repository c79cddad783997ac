"""The flags that say how to read a table."""

from typing import TYPE_CHECKING, Annotated

import typer

from lupi_flows.cli.options import given, split_names

if TYPE_CHECKING:
    from lupi_catalogs import ReadOptions

Format = Annotated[
    str | None,
    typer.Option(
        "--format", metavar="NAME", help="The table's format, such as fixed_width or cds."
    ),
]
Encoding = Annotated[
    str | None,
    typer.Option("--encoding", metavar="NAME", help="A text table's encoding, such as cp1250."),
]
Names = Annotated[
    str | None,
    typer.Option("--names", metavar="A,B", help="Column names for a text table with no header."),
]
Separator = Annotated[
    str | None,
    typer.Option("--separator", metavar="CHAR", help="Between cells: a character, tab or space."),
]
HeaderLine = Annotated[
    int | None,
    typer.Option("--header-line", metavar="N", min=1, help="The line of column names, from 1."),
]


def reading_from(
    format: str | None,
    encoding: str | None,
    names: str | None,
    separator: str | None,
    header_line: int | None,
) -> "ReadOptions":
    """Gather the five flags. Those not given stay unset."""
    from lupi_catalogs import ReadOptions

    return ReadOptions(
        **given(
            format=format,
            encoding=encoding,
            names=split_names(names) if names else None,
            separator=separator,
            header_line=header_line,
        )
    )
