"""The report's figures. Each function returns None where a study has nothing for it to show."""

from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lupi_flows.report.formatting import GOALS
from lupi_flows.results.summary import BASELINE, Interval, Portrait, Summary

Matrix = list[list[float]]

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555", "#b8a800"]
STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,  # users' names may hold dollar signs
    "axes.formatter.use_mathtext": False,
}
_FEWEST_IN_A_BIN = 20


def _colour(place: int) -> str:
    return COLOURS[place % len(COLOURS)]


def _panels(count: int, width: float, height: float, **sharing: Any) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, list(figure.subplots(1, count, squeeze=False, **sharing)[0])


def _bar(axes: Axes, value: Interval, height: float, **style: Any) -> Any:
    reach = 100 * (value.high - value.mean) if value.high is not None else 0
    return axes.errorbar(100 * value.mean, height, xerr=reach, fmt="o", markersize=4, **style)


def errors(summary: Summary) -> Figure:
    """Each variant's error, and beside it what it gained on each of its controls."""
    names, goal = list(summary.variants), summary.settings.goal
    figure, panels = _panels(1 + bool(summary.gains), 9, 1.3 + 0.42 * len(names), sharey=True)
    for row, name in enumerate(names):
        _bar(panels[0], summary.variants[name].by(goal), row, color="#222222")
    panels[0].set_yticks(range(len(names)), names)
    panels[0].set_ylim(len(names) - 0.5, -0.5)
    panels[0].set_xlabel(f"Test {GOALS[goal]} (%)")
    if summary.gains:
        controls = list(dict.fromkeys(name for gains in summary.gains.values() for name in gains))
        handles = {}
        for name, gains in summary.gains.items():
            for control, gain in gains.items():
                place, decides = controls.index(control), control in (BASELINE, "shuffled")
                height = names.index(name) + 0.16 * (place - (len(gains) - 1) / 2)
                style = {"color": _colour(place), "alpha": 1 if decides else 0.45}
                handles[control] = _bar(panels[1], gain, height, **style)
        panels[1].axvline(0, color="#222222", linewidth=0.8)
        panels[1].set_xlabel("Gain on each control (points; right is better)")
        figure.legend(handles.values(), handles, loc="outside upper right", ncols=len(handles))
    return figure


def relevances(by_column: dict[str, float]) -> Figure:
    order = sorted(by_column, key=by_column.__getitem__)[-30:]
    figure, (axes,) = _panels(1, 4.5, max(3.6, 0.22 * len(order)))
    axes.barh(range(len(order)), [by_column[name] for name in order], color=COLOURS[0])
    axes.set_yticks(range(len(order)), order)
    axes.set_xlabel("Relevance (all sum to 1)")
    return figure


def projection(classes: list[str], portrait: Portrait | None) -> Figure | None:
    if portrait is None:
        return None
    figure, (axes,) = _panels(1, 4.5, 3.6)
    points, codes = np.array(portrait.points), np.array(portrait.point_codes)
    handles = []
    for code in range(len(classes)):
        x, y = points[codes == code].T
        axes.scatter(x, y, s=5, alpha=0.4, color=_colour(code), linewidths=0)
        own = np.array(
            [p.projected for p in portrait.prototypes if p.code == code and p.projected]
        ).reshape(-1, 2)
        style: dict[str, Any] = {"s": 110, "marker": "*", "edgecolors": "black", "zorder": 3}
        handles.append(axes.scatter(*own.T, color=_colour(code), linewidths=0.6, **style))
    seen = np.percentile(points, [0.5, 99.5], axis=0)
    margins = 0.1 * np.ptp(seen, axis=0) + 1e-9
    x_limits, y_limits = zip(seen.min(axis=0) - margins, seen.max(axis=0) + margins, strict=True)
    axes.set(xlim=x_limits, ylim=y_limits)
    axes.set(xlabel="First eigen-direction", ylabel="Second eigen-direction")
    axes.legend(handles[:12], classes[:12])
    return figure


def metrics(features: list[str], found: dict[str, tuple[Matrix, Matrix]]) -> Figure | None:
    """The prior, and the first metric that each kind of teacher learned from it."""
    shown: dict[str, tuple[str, Matrix]] = {}
    for name, (prior, learned) in found.items():
        shown.setdefault("", ("Before: precision matrix", prior))
        shown.setdefault(name, (f"After: {name}", learned))
    if not shown:
        return None
    figure, panels = _panels(len(shown), 9, 3.6, sharey=True)
    scaled = [np.array(matrix) / np.trace(matrix) for _, matrix in shown.values()]
    limit = float(np.abs(scaled).max())
    for axes, (title, _), matrix in zip(panels, shown.values(), scaled, strict=True):
        image = axes.imshow(matrix, cmap="RdBu_r", vmin=-limit, vmax=limit)
        axes.set_title(title)
        axes.set_xticks(range(len(features)), features, rotation=90, fontsize=7)
        axes.set_yticks(range(len(features)), features, fontsize=7)
    figure.colorbar(image, ax=panels, shrink=0.7)
    return figure


def reliability(summary: Summary, classes: list[str]) -> Figure | None:
    if summary.model is None:
        return None
    figure, (axes,) = _panels(1, 4.5, 3.6)
    axes.plot([0, 1], [0, 1], color="#999999", linewidth=0.8)
    handles = []
    for code, (rows, promised, happened) in enumerate(np.array(summary.model.reliability)):
        full = rows >= _FEWEST_IN_A_BIN
        shares = (promised[full] / rows[full], happened[full] / rows[full])
        handles += axes.plot(*shares, "o-", markersize=4, color=_colour(code))
    axes.set(xlabel="Probability given to the class", ylabel="Share of test rows in that class")
    axes.legend(handles[:12], classes[:12])
    return figure


def by_magnitude(summary: Summary) -> Figure | None:
    edges = summary.rows.magnitude_edges
    if not edges:
        return None
    figure, (axes,) = _panels(1, 4.5, 3.6)
    everything = summary.variants | summary.controls
    shown = [
        name
        for name in dict.fromkeys([summary.lead, "gmlvq", "boosted-trees"])
        if name in everything
    ]
    for place, name in enumerate(shown):
        rows, mistakes = np.array(everything[name].by_magnitude)
        axes.plot(
            100 * mistakes / np.where(rows, rows, np.nan), "o-", color=_colour(place), label=name
        )
    bins = [f"{low:.3g}\nto {high:.3g}" for low, high in pairwise(edges)]
    axes.set_xticks(range(len(bins)), bins)
    axes.set(
        xlabel=f"{summary.rows.columns.magnitude} (equal numbers of rows)", ylabel="Test error (%)"
    )
    axes.set_ylim(bottom=0)
    axes.legend()
    return figure


def curve(summary: Summary, kind: str) -> Figure | None:
    """A panel for each baseline, with the variants that build on it."""
    points = [point for point in summary.curves if point.curve == kind]
    families: dict[str, list[str]] = {}
    for name in dict.fromkeys(point.variant for point in points):
        families.setdefault(
            (name in summary.about and summary.about[name].baseline) or name, []
        ).append(name)
    if not families:
        return None
    figure, panels = _panels(len(families), 9, 3.4, sharey=True)
    for axes, names in zip(panels, families.values(), strict=True):
        for place, name in enumerate(names):
            for control, line in (("", "o-"), ("shuffled", ":")):
                own = [p for p in points if (p.variant, p.control) == (name, control)]
                values, scores = [p.value for p in own], [100 * p.score.mean for p in own]
                label = None if control else name
                axes.plot(values, scores, line, markersize=3, color=_colour(place), label=label)
        if kind == "labels":
            axes.set_xscale("log")
            axes.minorticks_off()
        ticks = sorted({point.value for point in points})
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        axes.set_xlabel("Labels" if kind == "labels" else "Share of the spectra kept")
        axes.legend()
    panels[0].set_ylabel(f"Test {GOALS[summary.settings.goal]} (%)")
    return figure
