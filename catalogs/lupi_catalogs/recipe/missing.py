"""Which numbers stand for "not measured". The command's help imports this, so NumPy stays out."""

import math
import re
from typing import Annotated, Self

from pydantic import (
    BaseModel,
    Field,
    FiniteFloat,
    field_serializer,
    field_validator,
)

from lupi_catalogs.flags import Flag
from lupi_catalogs.tables.names import find_column

Ranges = dict[str, tuple[float, float]]

_NINES = [float(f"{'9' * whole}.{'9' * part}") for whole in range(1, 7) for part in range(4)]
USUAL_CODES = (
    *(-nines for nines in _NINES),
    *_NINES[2:],
    *(-32768.0, 32767.0, -2147483648.0, -999999488.0, -1e20, 1e20, -1e30, 1e30),
)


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

    def joined_with(self, other: "Cleaning") -> Self:
        """Add another's sentinels, and let its ranges replace ours."""
        sentinels = _more_sentinels(self.sentinels, other.sentinels)
        ranges = _more_ranges(self.ranges, other.ranges)
        return self.model_copy(update={"sentinels": sentinels, "ranges": ranges})

    def range_of(self, column: str) -> tuple[float, float]:
        """Give the lowest and highest valid value of a column, named in any letter case."""
        name = find_column(column, list(self.ranges))
        return self.ranges[name] if name else (-math.inf, math.inf)

    def codes_of(self, column: str) -> list[float]:
        """Give the values that mean "not measured" in one column, besides the sentinels."""
        return []


class RawColumn(BaseModel, extra="forbid"):
    """What training found in one of a table's own columns."""

    unit: str = ""
    found: dict[Annotated[str, Field(pattern=r"^-?\d+(\.\d+|e\+\d+)?$")], int] = {}  # code: rows
    real: list[float] = []  # the usual codes that could be real values here; the rest are codes

    @property
    def has_high_code(self) -> bool:
        return any(float(code) > 0 for code in self.found)


class LearnedCleaning(Cleaning, from_attributes=True):
    """A recipe's cleaning, with the codes and units of the training table."""

    columns: dict[str, RawColumn] = Field(default={})
    sources: dict[str, list[str]] = Field(default={})  # the raw columns behind each definition
    # Definitions that were written for another table, and so take its values in its own units.
    unconverted: list[str] = Field(default=[])

    def raw_column(self, name: str) -> RawColumn | None:
        return self.columns.get(name) or self.columns.get(find_column(name, [*self.columns]) or "")

    def stated_valid(self, column: str) -> list[float]:
        """Give the codes inside a column's range, if it has one with two ends."""
        low, high = self.range_of(column)
        return [c for c in (*USUAL_CODES, -1) if math.isfinite(high - low) and low <= c <= high]

    def codes_of(self, column: str) -> list[float]:
        if not (known := self.raw_column(column)):
            return []
        real = {*known.real, *self.stated_valid(column)}
        return sorted({*USUAL_CODES, *map(float, known.found)} - real)

    def standing_in(self, name: str, whole: bool) -> RawColumn | None:
        """Describe another table's column by those of the training table that gave `name`."""
        behind = [self.raw_column(each) for each in self.sources.get(name, [name])]
        if not (real := [set(each.real) for each in behind if each]):
            return None
        # Where they disagree, a column of integers stands for the count and others for the rest.
        return RawColumn(real=sorted(set.union(*real) if whole else set.intersection(*real)))

    def for_expression(self, text: str) -> Self:
        """Leave an expression the codes that it tests for itself, as in u > 90 or z < 0."""
        tested: dict[str, RawColumn] = {}
        for name, sign, numbers in re.findall(r"(?i)(\w+)\s*([<>=!]+|in\s*\()([-\d.,\s]+)", text):
            limits = list(map(float, re.findall(r"-?\d+\.?\d*", numbers)))
            own = [
                code
                for code in self.codes_of(name)
                if any(1 / 3 < x / code < 1.02 or (sign == "<" and code < x == 0) for x in limits)
            ]
            if own and (spelled := find_column(name, [*self.columns])):
                known = tested.get(spelled, self.columns[spelled])
                tested[spelled] = known.model_copy(update={"real": known.real + own})
        return self.model_copy(update={"columns": self.columns | tested}) if tested else self
