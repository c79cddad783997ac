"""Figures of how well a quantity is predicted. Each is None where it has nothing to show."""

import numpy as np
from matplotlib.figure import Figure

from lupi_flows.report.figures.style import COLOURS, HALF, WIDE, bars, legible, panels
from lupi_flows.report.formatting import scale, titled
from lupi_flows.report.summary import Summary
from lupi_flows.report.tables.quantity import bands_of

_GUIDE = "#555555"
_DECADES = 30  # times from the median to the highest value, beyond which axes are logarithmic


def against_truth(summary: Summary) -> Figure | None:
    if not (found := summary.model and summary.model.quantity):
        return None
    figure, (axes,) = panels(1, HALF, 4.2)
    truth, medians = np.array(found.points)
    size = float(np.clip(100 / np.sqrt(len(truth)), 2, 5))
    axes.plot(truth, medians, "o", ms=size, mew=0, alpha=0.45, color=COLOURS[0], rasterized=True)
    ends = np.unique(truth)
    if min(ends[0], medians.min()) > 0 and ends[-1] > _DECADES * np.median(truth):
        axes.set(xscale="log", yscale="log")
    for side, line in ((0, "-"), (-1, ":"), (1, ":")):
        reach = found.outlier * (1 + found.redshift * ends)
        axes.plot(ends, ends + side * reach, line, color=_GUIDE, linewidth=0.8)
    name = legible(summary.rows.columns.label + (f" ({found.unit})" if found.unit else ""))
    axes.set(xlabel=f"True {name}", ylabel=f"Predicted {name}")
    return figure


def pit(summary: Summary) -> Figure | None:
    if not (found := summary.model and summary.model.quantity):
        return None
    figure, (axes,) = panels(1, HALF, 4.2)
    axes.stairs(found.pit, np.linspace(0, 1, len(found.pit) + 1), fill=True, color=COLOURS[0])
    axes.axhline(1, color=_GUIDE, linewidth=0.8)
    axes.set(xlabel="Probability below the truth (PIT)", ylabel="Density of rows")
    return figure


def bands(summary: Summary, kind: str) -> Figure | None:
    name, found = bands_of(summary, kind)
    if len(found) < 2:
        return None
    ideals = {"bias": 0, "coverage_68": 68, "coverage_95": 95}
    figure, grid = panels(len(found[0].scores), WIDE, 2.6)
    for axes, goal in zip(grid, found[0].scores, strict=True):
        values = [band.scores[goal] for band in found]
        bars(axes, range(len(found)), values, scale(goal), fmt="o-", color=COLOURS[0])
        if goal in ideals:
            axes.axhline(ideals[goal], color=_GUIDE, linewidth=0.8)
        edges = [f"{edge:.3g}" for edge in (*(band.low for band in found), found[-1].high)]
        axes.set_xticks(np.arange(len(edges)) - 0.5, edges, fontsize=7)
        axes.set(xlabel=legible(name), title=titled(goal) + " (%)" * (scale(goal) > 1))
    return figure
