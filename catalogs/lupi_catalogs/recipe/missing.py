"""Which numbers stand for "not measured". The command's help imports this, so NumPy stays out."""

import math
from typing import Annotated

from pydantic import BaseModel, Field, FiniteFloat, field_serializer, field_validator

from lupi_catalogs.flags import Flag
from lupi_catalogs.tables.names import find_column

Ranges = dict[str, tuple[float, float]]


def _parse_range(text: str) -> tuple[str, tuple[float, float]]:
    column, _, limits = text.rpartition("=")
    low, high = limits.split(":")
    span = float(low or "-inf"), float(high or "inf")
    if not (column.strip() and span[0] <= span[1]):
        raise ValueError(text)
    return column.strip(), span


def _more_sentinels(ours: list[float], theirs: list[float]) -> list[float]:
    return list(dict.fromkeys(ours + theirs))


def _more_ranges(ours: Ranges, theirs: Ranges) -> Ranges:
    kept = {name: span for name, span in ours.items() if not find_column(name, list(theirs))}
    return kept | theirs


_SENTINEL = Flag("VALUE", "--sentinel", repeated=True, merge=_more_sentinels)
_RANGE = Flag("COLUMN=LOW:HIGH", "--range", repeated=True, parse=_parse_range, merge=_more_ranges)


class Cleaning(BaseModel, extra="forbid", title="Missing values"):
    """The values to read as missing."""

    sentinels: Annotated[list[FiniteFloat], _SENTINEL] = Field(
        default=[-9999.0, -1000.0], description="Values that mean 'not measured' in any column."
    )
    ranges: Annotated[Ranges, _RANGE] = Field(
        default={},
        description="The lowest and highest valid value of a column; others count as missing.",
    )

    @field_validator("ranges")
    @classmethod
    def _ordered(cls, ranges: Ranges) -> Ranges:
        for column, (low, high) in ranges.items():
            if not low <= high:
                raise ValueError(f"the range of {column} must rise, but is {low:g} to {high:g}")
        return ranges

    @field_serializer("ranges", when_used="json")
    def _as_json(self, ranges: Ranges) -> dict[str, list[float | str]]:
        """JSON has no infinity, and would write null."""
        return {
            name: [x if math.isfinite(x) else str(x) for x in span] for name, span in ranges.items()
        }

    def joined_with(self, other: "Cleaning") -> "Cleaning":
        """Add another's sentinels, and let its ranges replace ours."""
        sentinels = _more_sentinels(self.sentinels, other.sentinels)
        return Cleaning(sentinels=sentinels, ranges=_more_ranges(self.ranges, other.ranges))

    def range_of(self, column: str) -> tuple[float, float]:
        """Give the lowest and highest valid value of a column, named in any letter case."""
        name = find_column(column, list(self.ranges))
        return self.ranges[name] if name else (-math.inf, math.inf)
