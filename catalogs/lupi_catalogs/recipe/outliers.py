"""Finding the bad values that no setting has named yet."""

import math
import shlex
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lupi_catalogs.recipe.cleaning import Floats
from lupi_catalogs.recipe.missing import Cleaning

Limits = tuple[float, float]

_FEWEST_DISTINCT = 8
# "Far" is this many widths of the central 90% beyond it: 11 standard deviations of a Gaussian.
_FENCE_WIDTHS = 3
# Real measurements have long tails, which matter only once they double the variance.
_VARIANCE_RATIO = 2
_PILE_SHARE = 0.005
_PILE_NEIGHBOURS = 10
_LONE_DISTANCE = 10  # Mahalanobis; in a small table some row is always far by chance


def far_out_warnings(
    values: Floats, columns: Sequence[str], cleaning: Cleaning | None = None
) -> list[str]:
    """Name, by column, the values that would wreck a covariance and the flag that removes them."""
    cleaning = cleaning or Cleaning()
    finite = [column[np.isfinite(column)] for column in values.T]
    limits = _without_lone_value(values, [_believable(column) for column in finite])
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
            f"{name} has {len(odd):,} value{'s' if len(odd) > 1 else ''} far from the rest "
            f"({', '.join(f'{example:.6g}' for example in examples)}), which would distort a "
            f"covariance; to treat them as missing, add {flag}"
        )
    return messages


def _believable(column: Floats) -> Limits:
    """Give limits that exclude outliers, and any isolated spike of one value at either end."""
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


def _without_lone_value(values: Floats, limits: list[Limits]) -> list[Limits]:
    """Narrow one column's limits if a lone value there makes its row outweigh all the others.

    Metric fusion's cost is quartic, so a value that is possible alone, but contradicts the rest
    of its row, can spoil a metric without showing in any variance.
    """
    lows, highs = np.reshape(limits, (-1, 2)).T
    believed = (values >= lows) & (values <= highs)
    columns = np.flatnonzero(2 * believed.sum(axis=0) > len(values))
    rows = values[believed[:, columns].all(axis=1)][:, columns]
    if (
        len(rows) <= max(_LONE_DISTANCE**2, len(columns))
        or not 0 < abs(rows).max(initial=0) < 1e100
    ):
        return limits
    spreads = rows.std(axis=0)
    scaled = (rows - rows.mean(axis=0)) / np.where(spreads > 0, spreads, 1)
    precision = np.linalg.pinv(scaled.T @ scaled / len(rows), rtol=1e-10, hermitian=True)
    squares = (scaled @ precision * scaled).sum(axis=1)
    row = squares.argmax()
    if squares[row] < _LONE_DISTANCE**2 or 2 * squares[row] ** 2 < squares @ squares:
        return limits

    worst = np.abs(scaled[row]).argmax()
    value, others = rows[row, worst], np.delete(rows[:, worst], row)
    middle = np.median(others)
    neighbour = others.max() if value > middle else others.min()
    if abs(value - middle) < 2 * abs(neighbour - middle) or neighbour == middle:
        return limits
    cut, place = _round((value + neighbour) / 2, abs(value - neighbour)), columns[worst]
    low, high = limits[place]
    return [*limits[:place], (low, cut) if value > middle else (cut, high), *limits[place + 1 :]]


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
