"""A table of values that can be shown as text, or stored as numbers."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from lupi_core.evaluation.intervals import Interval
from lupi_flows.report.formatting import NOTHING, scale, style, titled

Cell = str | float | Interval | None


class Column(NamedTuple):
    title: str
    style: str = ""  # a number's format; none for text
    scale: int = 1

    def text(self, cell: Cell) -> str:
        if cell is None:
            return NOTHING if self.style else ""
        if isinstance(cell, str):
            return cell
        if not isinstance(cell, Interval):
            return format(self.scale * cell, self.style)
        ends = "" if cell.low is None else f" ({self.text(cell.low)} to {self.text(cell.high)})"
        return self.text(cell.mean) + ends

    def arrays(self, cells: Sequence[Any]) -> dict[str, pa.Array]:
        """Give the column's values, with a further column for each end of its intervals."""
        if not self.style:
            return {self.title: pa.array(cells, pa.string())}
        parts = {self.title: [c.mean if isinstance(c, Interval) else c for c in cells]}
        if any(isinstance(cell, Interval) for cell in cells):
            for end in ("low", "high"):
                parts[f"{self.title} {end}"] = [getattr(cell, end, None) for cell in cells]
        return {
            title: pa.array([v and float(f"{self.scale * v:.10g}") for v in values], pa.float64())
            for title, values in parts.items()
        }


def percentage(title: str, style: str = ".1f") -> Column:
    return Column(f"{title} %", style, 100)


def score_column(goal: str) -> Column:
    return Column(titled(goal) + " %" * (scale(goal) > 1), style(goal), scale(goal))


def gain_column(goal: str, title: str, sign: str = "+") -> Column:
    return Column(title + ", points" * (scale(goal) > 1), sign + style(goal), scale(goal))


class Table(NamedTuple):
    name: str  # of its files
    caption: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]
    keys: int = 1  # the first columns, which say which row is which
    links: Sequence[str | None] = ()  # on the page, from each row's first cell

    def as_text(self) -> list[list[str]]:
        return [
            [column.text(cell) for column, cell in zip(self.columns, row, strict=True)]
            for row in self.rows
        ]

    def as_values(self) -> pa.Table:
        by_column = zip(self.columns, zip(*self.rows, strict=True), strict=True)
        named = [pair for column, cells in by_column for pair in column.arrays(cells).items()]
        return pa.table([array for _, array in named], [title for title, _ in named])

    def without_empty_columns(self) -> "Table":
        kept = [p for p in range(len(self.columns)) if any(r[p] is not None for r in self.rows)]
        return self._replace(
            columns=[self.columns[p] for p in kept], rows=[[r[p] for p in kept] for r in self.rows]
        )
