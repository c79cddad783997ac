"""What all the figures share: colours, fonts, panels and error bars."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lupi_core.evaluation.intervals import Interval
from lupi_flows.report.summary import Summary

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555", "#b8a800"]
STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # TrueType; journals refuse the default, Type 3
    "text.parse_math": False,  # users' names may hold dollar signs
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
}
WIDE, HALF = 9.0, 4.5  # inches
_FONT = "DejaVu Sans"  # comes with matplotlib
_LONGEST_NAME = 28
_PANELS_ACROSS = 3


def colour(place: int) -> str:
    return COLOURS[place % len(COLOURS)]


def panels(count: int, width: float, height: float, **sharing: Any) -> tuple[Figure, list[Axes]]:
    """Make a figure of `count` panels, in rows that are each `height` inches high."""
    down = math.ceil(count / _PANELS_ACROSS)
    figure = Figure(figsize=(width, height * down), dpi=150, layout="constrained")
    grid = list(figure.subplots(down, math.ceil(count / down), squeeze=False, **sharing).flat)
    for spare in grid[count:]:
        spare.remove()
    for axes in grid[:count]:
        axes.locator_params(nbins=6)
    return figure, grid[:count]


def bars(
    axes: Axes,
    places: Sequence[float],
    values: Sequence[Interval | None],
    scale: int = 100,
    horizontal: bool = False,
    **style: Any,
) -> Any:
    """Plot estimates with their intervals, leaving a gap for one that is missing."""
    ends = [(v.mean, v.low, v.high) if v else (None, None, None) for v in values]
    mean, low, high = scale * np.array(ends, dtype=float).T
    reach = np.nan_to_num([mean - low, high - mean]).clip(0)
    style = {"fmt": "o", "markersize": 4, "linewidth": 1.2, **style}
    if horizontal:
        return axes.errorbar(mean, places, xerr=reach, **style)
    return axes.errorbar(places, mean, yerr=reach, **style)


def legend_above(figure: Figure, handles: Sequence[Any], names: Sequence[str]) -> None:
    labels = [legible(name) for name in names]
    characters_across = int(11 * figure.get_figwidth())
    across = max(characters_across // (5 + max(map(len, labels))), 1)
    figure.legend(handles, labels, loc="outside upper center", ncols=across)


def largest_classes(summary: Summary) -> dict[int, str]:
    """Give the codes and names of as many classes as a figure can keep apart."""
    by_size = np.argsort(-np.array(summary.rows.class_sizes), kind="stable")
    return {int(code): str(summary.rows.classes[code]) for code in sorted(by_size[: len(COLOURS)])}


def legible(name: str) -> str:
    """Shorten a long name, and spell out any character that no installed font can draw."""
    line, half = " ".join(name.split()), _LONGEST_NAME // 2
    if len(line) > _LONGEST_NAME:
        line = f"{line[:half]}\N{HORIZONTAL ELLIPSIS}{line[-half + 1 :]}"
    return "".join(c if _font_with(c) else f"[U+{ord(c):04X}]" for c in line)


def fonts_for(text: str) -> list[str]:
    """Name the usual font, and then any others that the text needs."""
    needed = (_font_with(character) for character in sorted(set("".join(text.split()))))
    return list(dict.fromkeys([_FONT, *filter(None, needed)]))


@cache
def _font_with(character: str) -> str | None:
    if not character.isprintable():
        return None
    upright = {
        font.name
        for font in font_manager.fontManager.ttflist
        if font.style == "normal" and font.weight == 400 and "Last Resort" not in font.name
    }
    for name in (_FONT, *sorted(upright)):
        path = font_manager.findfont(font_manager.FontProperties(family=[name]))
        if font_manager.get_font(path).get_char_index(ord(character)):
            return name
    return None
