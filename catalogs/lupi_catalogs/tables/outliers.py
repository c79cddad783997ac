"""Finding the bad values that no setting has named yet."""

import math
import shlex
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lupi_catalogs.tables.cleaning import Cleaning, Floats

_FEWEST_DISTINCT = 8
# "Far" is this many widths of the central 90% beyond it: 11 standard deviations of a Gaussian.
_FENCE_WIDTHS = 3
# Real measurements have long tails, which matter only once they double the variance.
_VARIANCE_RATIO = 2
_PILE_SHARE = 0.005
_PILE_NEIGHBOURS = 10


def far_out_warnings(
    values: Floats, columns: Sequence[str], cleaning: Cleaning | None = None
) -> list[str]:
    """Name, by column, the values that would wreck a covariance and the flag that removes them.

    `values` is the matrix from `clean_numbers`, and `cleaning` is what it was given.
    """
    cleaning = cleaning or Cleaning()
    finite = [column[np.isfinite(column)] for column in values.T]
    limits = [_believable(column) for column in finite]
    believed = [x[(x >= low) & (x <= high)] for x, (low, high) in zip(finite, limits, strict=True)]
    messages = []
    for name, column, (low, high) in zip(columns, finite, limits, strict=True):
        odd = column[(column < low) | (column > high)]
        if not len(odd):
            continue
        distinct = np.unique(odd)
        value = distinct[0]
        # A sentinel holds for every column, so it must be a plausible value in none.
        harmless = value != 0 and not any(len(x) and x.min() <= value <= x.max() for x in believed)
        if len(distinct) == 1 and len(odd) > 1 and harmless:
            flag = f"--sentinel {_shortest(value)}"
        else:
            set_low, set_high = cleaning.range_of(name)
            bounds = f"{_shortest(max(low, set_low))}:{_shortest(min(high, set_high))}"
            flag = f"--range {shlex.quote(f'{name}={bounds}')}"
        examples = distinct[np.unique([0, len(distinct) // 2, len(distinct) - 1])]
        messages.append(
            f"{name} has {len(odd):,} value{'s' * (len(odd) > 1)} far from the rest "
            f"({', '.join(f'{example:.6g}' for example in examples)}), which would distort a "
            f"covariance; to treat them as missing, add {flag}"
        )
    return messages


def _believable(column: Floats) -> tuple[float, float]:
    """Give limits that exclude the column's far values and a detached pile at either end."""
    # Counting each value once keeps even a very common sentinel out of the central 90%.
    distinct, counts = np.unique(column, return_counts=True)
    if len(distinct) < _FEWEST_DISTINCT:
        return -math.inf, math.inf
    trimmed = max(1, len(distinct) // 20)
    first, last = distinct[trimmed], distinct[-1 - trimmed]
    margin = _FENCE_WIDTHS * (last - first)
    low, high = _round(first - margin, margin), _round(last + margin, margin)
    inside = (distinct >= low) & (distinct <= high)
    above_pile = _past_pile(distinct[inside], counts[inside])
    below_pile = _past_pile(distinct[inside][::-1], counts[inside][::-1])
    if above_pile is None and below_pile is None:
        with np.errstate(over="ignore", invalid="ignore"):
            if column.var() <= _VARIANCE_RATIO * column[(column >= low) & (column <= high)].var():
                return -math.inf, math.inf
    return low if above_pile is None else above_pile, high if below_pile is None else below_pile


def _past_pile(distinct: Floats, counts: NDArray[np.intp]) -> float | None:
    """If the first value is common and stands apart, as failed fits do, give a limit past it."""
    if len(distinct) < 3 * _PILE_NEIGHBOURS or counts[0] < max(5, _PILE_SHARE * counts.sum()):
        return None
    gap = distinct[1] - distinct[0]
    if abs(gap) <= 2 * abs(distinct[_PILE_NEIGHBOURS] - distinct[1]):
        return None
    return _round(distinct[0] + gap / 2, abs(gap))


def _round(value: float, scale: float) -> float:
    """Round to a tenth of the scale's power of ten."""
    return round(float(value), 1 - math.floor(math.log10(scale)))


def _shortest(value: float) -> str:
    return repr(float(value)).removesuffix(".0")
