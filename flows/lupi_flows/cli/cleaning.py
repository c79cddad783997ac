"""The two flags that say which values are missing."""

import math
from typing import TYPE_CHECKING, Annotated

import typer

from lupi_flows.errors import LupiError

if TYPE_CHECKING:
    from lupi_catalogs import Cleaning

Sentinels = Annotated[
    list[float] | None,
    typer.Option(
        "--sentinel",
        metavar="VALUE",
        help="A value that means 'not measured' in any column, besides SDSS's. Repeatable.",
    ),
]
Ranges = Annotated[
    list[str] | None,
    typer.Option(
        "--range",
        metavar="COLUMN=LOW:HIGH",
        help="Treat a column's values outside these limits as missing. Repeatable.",
    ),
]


def cleaning_from(sentinels: list[float] | None, ranges: list[str] | None) -> "Cleaning":
    """Add the flags to the defaults; a column's range replaces its default range."""
    from lupi_catalogs import Cleaning

    for value in sentinels or []:
        if not math.isfinite(value):
            raise LupiError(
                f"--sentinel {value} is not needed: NaN and inf always count as missing"
            )
    given = Cleaning(sentinels=sentinels or [], ranges=dict(map(_parse_range, ranges or [])))
    return Cleaning().joined_with(given)


def _parse_range(text: str) -> tuple[str, tuple[float, float]]:
    column, _, limits = text.rpartition("=")
    try:
        low, high = limits.split(":")
        span = float(low or "-inf"), float(high or "inf")
    except ValueError:
        span = math.nan, math.nan
    if not column.strip() or not span[0] <= span[1]:
        raise LupiError(f"--range {text} must be COLUMN=LOW:HIGH with LOW <= HIGH, as in u_g=-1:5")
    return column.strip(), span
