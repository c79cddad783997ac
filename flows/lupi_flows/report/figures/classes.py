"""Figures of how well each class is found. Each is None where it has nothing to show."""

from itertools import pairwise

import numpy as np
from matplotlib.figure import Figure

from lupi_flows.report.figures.style import (
    HALF,
    WIDE,
    bars,
    colour,
    largest_classes,
    legend_above,
    legible,
    panels,
)
from lupi_flows.report.summary import Summary
from lupi_flows.report.tables.classes import cuts_of

_MEASURES = ("purity", "completeness")
_FEWEST_IN_A_BIN = 20


def overview(summary: Summary) -> Figure | None:
    if not (summary.model and summary.model.classes):
        return None
    shown = largest_classes(summary)
    figure, both = panels(2, WIDE, 0.8 + 0.3 * len(shown), sharex=True, sharey=True)
    for axes, measure in zip(both, _MEASURES, strict=True):
        for place, code in enumerate(shown):
            found = getattr(summary.model.classes[code], measure)
            bars(axes, [place], [found], horizontal=True, color=colour(place))
        axes.set_xlabel(f"{measure.capitalize()} (%)")
    both[0].set_yticks(range(len(shown)), map(legible, shown.values()))
    low, high = both[0].get_xlim()
    both[0].set(ylim=(len(shown) - 0.5, -0.5), xlim=(max(low, -1), min(high, 101)))
    return figure


def by_magnitude(summary: Summary) -> Figure | None:
    edges = summary.rows.magnitude_edges
    if not (edges and summary.model and summary.model.classes):
        return None
    shown = largest_classes(summary)
    figure, both = panels(2, WIDE, 3.3, sharey=True)
    bins = [f"{low:.3g}\nto {high:.3g}" for low, high in pairwise(edges)]
    for axes, measure in zip(both, _MEASURES, strict=True):
        handles = []
        for place, code in enumerate(shown):
            found = [getattr(each, measure) for each in summary.model.classes[code].by_magnitude]
            x = [n + 0.07 * (place - (len(shown) - 1) / 2) for n in range(len(bins))]
            handles.append(bars(axes, x, found, fmt="o-", color=colour(place)))
        axes.set_xticks(range(len(bins)), bins)
        axes.set_xlabel(legible(summary.rows.columns.magnitude or ""))
        axes.set_ylabel(f"{measure.capitalize()} (%)")
    legend_above(figure, handles, list(shown.values()))
    return figure


def thresholds(summary: Summary) -> Figure | None:
    if not (summary.model and summary.model.classes):
        return None
    shown = largest_classes(summary)
    figure, (left, right) = panels(2, WIDE, 3.3, sharex=True, sharey=True)
    handles = []
    for place, code in enumerate(shown):
        cuts = cuts_of(summary)[shown[code]]
        values = [(c.threshold, c.purity, c.least_purity, c.completeness) for c in cuts]
        threshold, *shares = np.reshape(values, (-1, 4)).T
        purity, least, completeness = 100 * np.array(shares)
        handles += left.plot(threshold, purity, color=colour(place))
        left.fill_between(threshold, least, purity, color=colour(place), alpha=0.15, linewidth=0)
        right.plot(threshold, completeness, color=colour(place))
    for axes, measure in zip((left, right), _MEASURES, strict=True):
        axes.set(xlabel="Threshold on the class's probability", xlim=(0, 1), ylim=(0, 102))
        axes.set_ylabel(f"{measure.capitalize()} (%)")
        axes.grid(axis="y", color="#e8ebf0")
    legend_above(figure, handles, list(shown.values()))
    return figure


def reliability(summary: Summary) -> Figure | None:
    if summary.model is None:
        return None
    shown, binned = largest_classes(summary), np.array(summary.model.reliability)
    if not (binned[list(shown), 0] >= _FEWEST_IN_A_BIN).any():
        return None
    figure, (axes,) = panels(1, HALF, 3.6)
    axes.plot([0, 1], [0, 1], color="#999999", linewidth=0.8)
    handles = []
    for place, (rows, promised, happened) in enumerate(binned[list(shown)]):
        full = rows >= _FEWEST_IN_A_BIN
        shares = (promised[full] / rows[full], happened[full] / rows[full])
        handles += axes.plot(*shares, "o-", markersize=4, color=colour(place))
    shared = "rows in" if summary.model.share_error is None else "votes for"
    axes.set(xlabel="Probability given to the class", ylabel=f"Share of {shared} that class")
    legend_above(figure, handles, list(shown.values()))
    return figure
