"""Figures that compare variants. Each is None where a study has nothing for it to show."""

from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lupi_flows.report.figures.style import (
    HALF,
    WIDE,
    bars,
    colour,
    legend_above,
    legible,
    panels,
)
from lupi_flows.report.formatting import GOALS, gain_unit, scale
from lupi_flows.report.summary import BASELINE, CurvePoint, Summary

_VERDICT_MARKS: dict[str, dict[str, Any]] = {
    "helped": {"marker": "*", "s": 150, "color": "#00714f"},
    "hurt": {"marker": "X", "s": 70, "color": "#b00020"},
}


def errors(summary: Summary) -> Figure:
    """Each variant's score, and beside it what it gained on each of its controls."""
    names, goal = list(summary.variants), summary.settings.goal
    figure, (left, *right) = panels(
        1 + bool(summary.gains), WIDE, 1.2 + 0.42 * len(names), sharey=True
    )
    scores = [summary.variants[name].by(goal) for name in names]
    bars(left, range(len(names)), scores, scale(goal), horizontal=True, color="#222222")
    left.set_yticks(range(len(names)), map(legible, names))
    left.set(ylim=(len(names) - 0.5, -0.5), xlabel=_score_label(goal))
    for axes in right:
        controls = list(dict.fromkeys(name for gains in summary.gains.values() for name in gains))
        handles = []
        for place, control in enumerate(controls):
            gains = [summary.gains.get(name, {}).get(control) for name in names]
            heights = [n + 0.16 * (place - (len(controls) - 1) / 2) for n in range(len(names))]
            alpha = 1 if control in (BASELINE, "shuffled") else 0.45  # only these two decide
            handles.append(
                bars(axes, heights, gains, scale(goal), True, color=colour(place), alpha=alpha)
            )
        axes.axvline(0, color="#222222", linewidth=0.8)
        axes.set_xlabel(f"Gain on each control ({gain_unit(goal)}; right is better)")
        figure.legend(handles, controls, loc="outside upper right", ncols=len(controls))
    return figure


def curve(summary: Summary, kind: str) -> Figure | None:
    """A panel for each variant, with its baseline and its placebo."""
    points = [point for point in summary.curves if point.curve == kind]
    names = list(dict.fromkeys(point.variant for point in points))
    if not names:
        return None
    if kind == "labels" and max(point.value for point in points) < summary.rows.n_train:
        points += _with_all_labels(summary)
    baselines = {name: summary.about[name].baseline for name in names if name in summary.about}
    shown = [name for name in names if name not in baselines.values()]
    if kind == "spectra":  # a variant that uses none would be a flat line
        shown = [name for name in shown if baselines.get(name)] or shown
    figure, grid = panels(len(shown), WIDE, 3.4 if len(shown) < 4 else 2.8, sharey=True)
    goal, ticks = summary.settings.goal, sorted({point.value for point in points})
    handles: dict[str, Any] = {}
    for axes, name in zip(grid, shown, strict=True):
        untaught = name in baselines and not baselines[name]  # format 1 does not say which
        lines = {
            "with spectra" if baselines else "variant": (None if untaught else name, "", "o-"),
            "without spectra": (name if untaught else baselines.get(name), "", "s--"),
            "with shuffled spectra": (name, "shuffled", "^:"),
        }
        for place, (role, (variant, control, line)) in enumerate(lines.items()):
            if own := [p for p in points if (p.variant, p.control) == (variant, control)]:
                # Nudged apart, so that no error bar hides another.
                nudge = (0, 1, -1)[place] * 0.008
                if kind == "labels":
                    x = [p.value * (ticks[-1] / ticks[0]) ** nudge for p in own]
                else:
                    x = [p.value + (ticks[-1] - ticks[0]) * nudge for p in own]
                scores = [point.score for point in own]
                handles[role] = bars(axes, x, scores, scale(goal), fmt=line, color=colour(place))
                handles |= _mark_verdicts(axes, own if place == 0 else [], scale(goal))
        if kind == "labels":
            axes.set_xscale("log")
            axes.minorticks_off()
        axes.set_xticks(ticks, [f"{tick:,g}" if tick < 1 else f"{tick:,.0f}" for tick in ticks])
        axes.set_xlabel("Labels" if kind == "labels" else "Share of the spectra kept")
        against = f", against {legible(base)}" if (base := baselines.get(name)) else ""
        axes.set_title(legible(name) + against)
        if (spec := axes.get_subplotspec()) and spec.is_first_col():
            axes.set_ylabel(_score_label(goal))
    order = sorted(handles, key=_VERDICT_MARKS.__contains__)
    figure.legend([handles[n] for n in order], order, loc="outside upper center", ncols=len(order))
    return figure


def by_magnitude(summary: Summary) -> Figure | None:
    if not (edges := summary.rows.magnitude_edges) or "error" not in summary.goals:
        return None
    figure, (axes,) = panels(1, HALF, 3.6)
    scores = summary.variants | summary.controls
    shown = [n for n in dict.fromkeys([summary.lead, "gmlvq", "boosted-trees"]) if n in scores]
    handles = []
    for place, name in enumerate(shown):
        rows, mistakes = np.array(scores[name].by_magnitude)
        error = 100 * mistakes / np.where(rows, rows, np.nan)
        handles += axes.plot(error, "o-", markersize=4, color=colour(place))
    bins = [f"{low:.3g}\nto {high:.3g}" for low, high in pairwise(edges)]
    axes.set_xticks(range(len(bins)), bins)
    axes.set(xlabel=legible(summary.rows.columns.magnitude or ""), ylabel="Test error (%)")
    axes.set_ylim(bottom=0)
    legend_above(figure, handles, shown)
    return figure


def _with_all_labels(summary: Summary) -> list[CurvePoint]:
    """The main results, as the last point of each label curve."""
    scores = summary.variants | summary.controls
    return [
        CurvePoint(
            curve="labels",
            value=summary.rows.n_train,
            variant=variant,
            control=control,
            score=scores[name].by(summary.settings.goal),
            verdict=summary.verdicts.get(name),
        )
        for variant, control in dict.fromkeys((p.variant, p.control) for p in summary.curves)
        if (name := f"{variant} ({control})" if control else variant) in scores
    ]


def _mark_verdicts(axes: Axes, points: list[CurvePoint], factor: int) -> dict[str, Any]:
    handles = {}
    for verdict, style in _VERDICT_MARKS.items():
        if marked := [(p.value, factor * p.score.mean) for p in points if p.verdict == verdict]:
            handles[verdict] = axes.scatter(*np.array(marked).T, zorder=4, **style)
    return handles


def _score_label(goal: str) -> str:
    return f"Test {GOALS[goal]}{' (%)' * (scale(goal) > 1)}"
