"""Figures of what a model learned. Each is None where it has nothing to show."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from lupi_flows.report.figures.style import (
    COLOURS,
    HALF,
    WIDE,
    colour,
    largest_classes,
    legend_above,
    legible,
    panels,
)
from lupi_flows.report.summary import Summary

_MOST_FEATURES_NAMED = 30
_DOTS: dict[str, Any] = {"markersize": 2.4, "markeredgewidth": 0, "alpha": 0.4}
_STARS: dict[str, Any] = {"ms": 11, "markeredgewidth": 0.6, "markeredgecolor": "k", "zorder": 3}


def selection(summary: Summary) -> Figure | None:
    shown = [f for f in (summary.selection.features if summary.selection else []) if f.shares]
    if not shown:
        return None
    figure, grid = panels(len(shown), WIDE, 2.6)
    for axes, feature in zip(grid, shown, strict=True):
        handles = [
            axes.stairs(
                100 * np.array(shares), feature.edges, color=colour(n), fill=True, alpha=0.5
            )
            for n, shares in enumerate(feature.shares)
        ]
        axes.set(xlabel=legible(feature.name), ylabel="Rows (%)")
    legend_above(figure, handles, ["labelled", "unlabelled"])
    return figure


def relevances(summary: Summary) -> Figure | None:
    features = summary.rows.columns.features
    if summary.portrait is None or len(features) < 2:
        return None
    values = np.array(summary.portrait.relevances)
    order = np.argsort(values, kind="stable")[-_MOST_FEATURES_NAMED:]
    figure, (axes,) = panels(1, HALF, max(3.6, 0.18 * len(order)))
    axes.barh(range(len(order)), values[order], color=COLOURS[0])
    axes.set_yticks(range(len(order)), [legible(features[place]) for place in order])
    some = f"{len(order)} of {len(features)}" if len(order) < len(features) else "all sum to 1"
    axes.set_xlabel(f"Relevance ({some})")
    return figure


def projection(summary: Summary) -> Figure | None:
    portrait = summary.portrait
    if portrait is None or len(summary.rows.columns.features) < 2:
        return None
    shown = largest_classes(summary)
    figure, (axes,) = panels(1, HALF, 3.6)
    points, codes = np.array(portrait.points), np.array(portrait.point_codes)
    handles = []
    for place, code in enumerate(shown):
        axes.plot(*points[codes == code].T, "o", color=colour(place), **_DOTS)
        own = [p.projected for p in portrait.prototypes if p.code == code and p.projected]
        handles += axes.plot(*np.reshape(own, (-1, 2)).T, "*", color=colour(place), **_STARS)
    low, high = np.percentile(points, [0.5, 99.5], axis=0)
    margins = 0.1 * (high - low) + 1e-9
    x_limits, y_limits = zip(low - margins, high + margins, strict=True)
    axes.set(xlim=x_limits, ylim=y_limits, xlabel="First direction", ylabel="Second direction")
    legend_above(figure, handles, list(shown.values()))
    return figure


def metrics(summary: Summary) -> Figure | None:
    """The prior, and the first metric that each kind of teacher learned from it."""
    if not summary.metrics:
        return None
    shown = {"Before: precision matrix": next(iter(summary.metrics.values()))[0]}
    shown |= {f"After: {legible(name)}": after for name, (_, after) in summary.metrics.items()}
    figure, grid = panels(len(shown), WIDE, 3.4, sharey=True)
    scaled = [np.array(matrix) / np.trace(matrix) for matrix in shown.values()]
    limit = float(np.abs(scaled).max())
    names = list(map(legible, summary.rows.columns.features))
    for axes, title, matrix in zip(grid, shown, scaled, strict=True):
        image = axes.imshow(matrix, cmap="RdBu_r", vmin=-limit, vmax=limit)
        axes.set_title(title)
        if len(matrix) == len(names) <= _MOST_FEATURES_NAMED:
            axes.set_xticks(range(len(names)), names, rotation=90, fontsize=7)
            axes.set_yticks(range(len(names)), names, fontsize=7)
    figure.colorbar(image, ax=grid, shrink=0.7)
    return figure
