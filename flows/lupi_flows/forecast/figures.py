"""The figures that are stated of a table, and the rules by which its rows are then flagged."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import pyarrow as pa
from pydantic import AliasChoices, BaseModel, Field

from lupi_core.evaluation.intervals import Interval
from lupi_core.evaluation.purity import Cut
from lupi_core.shift.classes import Adaptation
from lupi_core.shift.overlap import Frontier
from lupi_core.shift.record import Record
from lupi_flows.errors import LupiError
from lupi_flows.forecast import sentence
from lupi_flows.forecast.sides import compared
from lupi_flows.forecast.stored import NO_RECORD, StoredFigures
from lupi_flows.model.labeller import Labeller


class Estimate(BaseModel):
    """A figure for a table, with its 95% interval."""

    value: float
    low: float
    high: float

    @property
    def interval(self) -> Interval:
        return Interval(mean=self.value, low=self.low, high=self.high)

    def __str__(self) -> str:
        return f"{self.value:.1%} ({self.low:.1%} to {self.high:.1%})"


class Scatter(Estimate):
    """A figure that is no share: on the scale of a quantity's errors."""

    def __str__(self) -> str:
        return f"{self.value:#.3g} ({self.low:#.3g} to {self.high:#.3g})"


class ClassShare(BaseModel):
    """A class's share of the usable rows, with its 95% interval."""

    share: float = Field(validation_alias=AliasChoices("share", "value"))
    low: float
    high: float

    def __str__(self) -> str:
        return str(Estimate(value=self.share, low=self.low, high=self.high))


class Forecast(BaseModel):
    """What to expect of a model on a table's usable rows. `Labelled` describes the fields."""

    error: Estimate | None = None
    scatter: Scatter | None = None
    outliers: Estimate | None = None
    coverage_68: Estimate | None = None
    shares: dict[str, ClassShare] = {}
    purity: dict[str, Estimate] = {}
    completeness: dict[str, Estimate] = {}
    cuts: dict[str, list[Cut]] = {}
    withheld: bool = False
    differs: bool = False
    difference: str = ""
    selecting: list[str] = []
    worth: int | None = None
    uncovered: float = 0


class Rules(NamedTuple):
    """What the table as a whole decides about each of its rows."""

    cuts: Mapping[str, Cut | None] = {}  # of the pure samples; None if no row is usable
    frontier: Frontier | None = None
    adaptation: Adaptation | None = None


def forecast(
    model: Labeller, rows: pa.Table, pure: Mapping[str, float | None], adapt: bool = False
) -> tuple[Forecast, Rules]:
    """Work out a table's figures from a sample of its rows.

    `pure` names the classes whose samples to describe, each with any purity that one must reach.
    """
    if model.record is None and (pure or adapt):
        raise LupiError(NO_RECORD)
    if not len(rows):
        return Forecast(), Rules(dict.fromkeys(pure))
    figures: Any
    if isinstance(model.record, Record):
        figures = compared(model, rows)
    else:
        figures = StoredFigures(model, rows)
    adaptation = figures.adapt(model.origin["goal"] == "balanced_error") if adapt else None
    if isinstance(figures, StoredFigures):
        found, frontier = figures.stated(), None
    else:
        found = _stated(model, figures)
        frontier = figures.shift.frontier if figures.shift.beyond.any() else None
    names = list(map(str, model.classes))
    result = Forecast(**found, cuts={name: figures.cuts(names.index(name)) for name in pure})
    if caution := model.origin.get("caution"):
        reason = f"No figure can be given, since in training {caution}."
        result = Forecast(withheld=True, difference=reason, differs=result.differs)
    if adaptation and not adaptation.log_mix.any():
        result.difference += " No change of mix is certain, so nothing was adapted."
    cuts = {name: _cut(result, name, purity) for name, purity in pure.items() if purity}
    return result, Rules(cuts, frontier, adaptation)


def _stated(model: Labeller, figures: Any) -> dict[str, Any]:
    shift = figures.shift
    stated: dict[str, Any] = figures.stated() if shift.known else {}
    return stated | {
        "withheld": not shift.known,
        "differs": shift.differs,
        "difference": sentence.difference(model, figures, stated.get("shares", {})),
        "selecting": [model.record.grid.titles[column] for column in shift.selecting],
        "worth": round(shift.worth),
        "uncovered": shift.beyond.mean(),
    }


def _cut(found: Forecast, name: str, purity: float) -> Cut:
    """Choose the most complete sample that is surely this pure."""
    cuts = found.cuts.get(name, [])
    if cut := next((cut for cut in cuts if cut.least_purity >= purity), None):
        return cut
    refusal = f"no sample of {name} in this table is surely {100 * purity:g}% pure."
    if best := max(cuts, key=lambda cut: cut.least_purity, default=None):
        refusal += (
            f" The best that the labels can vouch for is {math.floor(100 * best.least_purity)}% "
            f"({best.purity:.0%} expected, and {best.completeness:.0%} complete); more labels of "
            f"{name} would raise it."
        )
    raise LupiError(f"{refusal} {found.difference}" if found.differs or not best else refusal)
