"""Scores and lists as text. Shares are shown in percent, and other scores as they are."""

from collections.abc import Mapping, Sequence

from lupi_core.evaluation.intervals import Interval
from lupi_flows.report.summary import Summary

GOALS = {
    "error": "error",
    "balanced_error": "balanced error",
    "log_loss": "log loss",
    "calibration_error": "calibration error",
    "bias": "bias",
    "scatter": "scatter",
    "outliers": "share of outliers",
    "crps": "CRPS",
    "cde_loss": "CDE loss",
    "coverage_68": "coverage of 68% intervals",
    "coverage_95": "coverage of 95% intervals",
}
# The formats of the scores that are no percentages. Those of a quantity may be of any size.
_STYLES = dict.fromkeys(("log_loss", "calibration_error"), ".3f")
_STYLES |= dict.fromkeys(("bias", "scatter", "crps", "cde_loss"), "#.3g")
NOTHING = "\N{EN DASH}"


def scale(goal: str) -> int:
    return 1 if goal in _STYLES else 100


def style(goal: str) -> str:
    return _STYLES.get(goal, ".2f")


def titled(goal: str) -> str:
    return GOALS[goal][0].upper() + GOALS[goal][1:]


def number(value: float, goal: str = "error", signed: bool = False) -> str:
    return f"{scale(goal) * value:{'+' if signed else ''}{style(goal)}}".removesuffix(".")


def with_interval(value: Interval, goal: str = "error") -> str:
    """Format an estimate and its interval, with no unit."""
    mean = number(value.mean, goal)
    if value.low is None or value.high is None:
        return mean
    return f"{mean} ({number(value.low, goal)} to {number(value.high, goal)})"


def score(value: float, goal: str) -> str:
    return number(value, goal) + ("" if goal in _STYLES else "%")


def stated(value: Interval, goal: str) -> str:
    """Format a score for a sentence, with its unit and what its interval is."""
    if value.low is None or value.high is None:
        return score(value.mean, goal)
    ends = f"{number(value.low, goal)} to {number(value.high, goal)}"
    return f"{score(value.mean, goal)} (95% interval {ends})"


def intervals_note(summary: Summary) -> str:
    """End a caption of the variants' scores. A study of one split has no intervals."""
    one_split = summary.kind == "study" and summary.settings.splits < 2
    return ", in one split." if one_split else ", with 95% intervals."


def gain_unit(goal: str) -> str:
    return f"in {GOALS[goal]}" if goal in _STYLES else "points"


def listed(names: Sequence[str], most: int | None = None) -> str:
    if most and len(names) > most + 1:
        names = [*names[:most], f"{len(names) - most:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def aligned(rows: Sequence[Mapping[str, str]]) -> list[str]:
    """Set rows of text under their keys: the first column to the left, the others to the right."""
    lines = [list(rows[0]), *(list(row.values()) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return [
        "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip()
        for first, *rest in lines
    ]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
