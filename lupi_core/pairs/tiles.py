"""One pass over the pairs between two sets of rows.

A distance is handled as its key: its bits read as an integer, which sorts as the distance does.
Every key is counted in a coarse bin. The few that fall in a window, a range of keys that should
hold a wanted rank, are also counted finely and, while there is room, kept.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lupi_core.arrays import Floats, Ints
from lupi_core.jit import kernel
from lupi_core.pairs.distances import Coordinates
from lupi_core.pairs.rows import Part

LAST_KEY = 2**63 - 1
# 512 coarse bins an octave, over 32 octaves; the two end bins take everything beyond.
COARSE_SHIFT = 43
COARSE_BINS = 2**14
# Rows whose columns stay in the first-level cache while other rows pass by.
STRIP = 256


class Windows(NamedTuple):
    """Sorted, disjoint ranges of keys, both ends included."""

    low: Ints
    high: Ints
    shift: Ints  # a key's fine bin is (key - low) >> shift
    fine_bins: int
    first_bin: int  # a key's coarse bin is (key >> COARSE_SHIFT) - first_bin
    room: int  # how many keys may be kept


@dataclass
class Tally:
    """What a pass found. Tallies add up to the same result in any order."""

    coarse: Ints
    fine: Ints  # (windows, fine_bins)
    least: Ints
    greatest: Ints
    kept: list[Ints]

    def add(self, other: "Tally", room: int) -> None:
        self.coarse = self.coarse + other.coarse
        self.fine = self.fine + other.fine
        self.least = np.minimum(self.least, other.least)
        self.greatest = np.maximum(self.greatest, other.greatest)
        self.kept = self.kept + other.kept if self.fine.sum() <= room else []


def coarse_bin(keys: Ints, first_bin: int) -> Ints:
    return np.clip((keys >> COARSE_SHIFT) - first_bin, 0, COARSE_BINS - 1)


def tally_pairs(
    coordinates: Coordinates, windows: Windows, left: Sequence[Part], right: Sequence[Part] | None
) -> Tally:
    """Tally the pairs between two bands of parts, or within `left` if `right` is None."""
    n_windows = len(windows.low)
    starts = coarse_bin(windows.low, windows.first_bin)
    stops = coarse_bin(windows.high, windows.first_bin)
    bins = np.arange(COARSE_BINS)
    first_window = np.searchsorted(stops, bins)
    # Bins that touch a window count up from the least integer, so the sign alone tells them.
    coarse = np.where(np.searchsorted(starts, bins, "right") > first_window, ~LAST_KEY, 0)
    fine = np.zeros((n_windows, windows.fine_bins), np.int64)
    greatest = np.zeros(n_windows, np.int64)
    least = np.full(n_windows, LAST_KEY)
    kept = np.empty(windows.room, np.int64)
    found = (coarse, fine, least, greatest, kept)

    n_inside = 0
    for index, block in enumerate(chain.from_iterable(left)):
        points = coordinates.apply(block)
        if right is None:
            n_inside = _scan(points, points, True, windows, first_window, found, n_inside)
        others = chain.from_iterable(right or left)
        for other in others if right else islice(others, index):
            other = coordinates.apply(other)
            n_inside = _scan(points, other, False, windows, first_window, found, n_inside)
    all_kept = [kept[:n_inside]] if n_inside <= windows.room else []
    return Tally(coarse & LAST_KEY, fine, least, greatest, all_kept)


@kernel()
def _scan(
    left: Floats,
    right: Floats,
    same: bool,
    windows: Windows,
    first_window: Ints,
    found: tuple[Ints, Ints, Ints, Ints, Ints],
    n_inside: int,
) -> int:
    strip = np.empty((right.shape[1], STRIP))
    distances = np.empty(STRIP)
    keys = distances.view(np.int64)
    bins = np.empty(STRIP, np.uint32)
    hits = np.empty(16 * STRIP, np.int64)
    coarse = found[0]
    for start in range(0, len(right), STRIP):
        width = min(STRIP, len(right) - start)
        strip[:, :width] = right[start : start + width].T
        n_hits = 0
        for i in range(start + 1 if same else 0, len(left)):
            count = min(width, i - start) if same else width
            _measure(left, i, strip, count, distances)
            n_hits = _count(keys, count, windows.first_bin, bins, coarse, hits, n_hits)
            if n_hits > len(hits) - STRIP:
                n_inside = _file(hits[:n_hits], windows, first_window, found, n_inside)
                n_hits = 0
        n_inside = _file(hits[:n_hits], windows, first_window, found, n_inside)
    return n_inside


@kernel()
def _measure(points: Floats, i: int, strip: Floats, count: int, distances: Floats) -> None:
    """Write the distances from one point to the first `count` points of a strip."""
    n_columns = len(strip)
    for j in range(count):
        distances[j] = 0.0
    # Four columns at a time, so that a running sum is loaded and stored a quarter as often.
    for group in range(n_columns // 4):
        k = 4 * group
        a, b, c, d = points[i, k], points[i, k + 1], points[i, k + 2], points[i, k + 3]
        for j in range(count):
            distances[j] = (
                distances[j]
                + (strip[k, j] - a) ** 2
                + (strip[k + 1, j] - b) ** 2
                + (strip[k + 2, j] - c) ** 2
                + (strip[k + 3, j] - d) ** 2
            )
    for k in range(n_columns - n_columns % 4, n_columns):
        a = points[i, k]
        for j in range(count):
            distances[j] += (strip[k, j] - a) ** 2


@kernel()
def _count(
    keys: Ints,
    count: int,
    first_bin: int,
    bins: NDArray[np.uint32],
    coarse: Ints,
    hits: Ints,
    n_hits: int,
) -> int:
    """Count keys in their coarse bins, and append to `hits` those near a window."""
    for j in range(count):
        bins[j] = min(max((keys[j] >> COARSE_SHIFT) - first_bin, 0), COARSE_BINS - 1)
    for j in range(count):
        total = coarse[bins[j]] + 1
        coarse[bins[j]] = total
        if total < 0:
            hits[n_hits] = keys[j]
            n_hits += 1
    return n_hits


@kernel()
def _file(
    hits: Ints,
    windows: Windows,
    first_window: Ints,
    found: tuple[Ints, Ints, Ints, Ints, Ints],
    n_inside: int,
) -> int:
    """Enter each hit under its window."""
    _, fine, least, greatest, kept = found
    low, high, shift, _, first_bin, room = windows
    for key in hits:
        w = first_window[min(max((key >> COARSE_SHIFT) - first_bin, 0), COARSE_BINS - 1)]
        while w < len(low) and key > high[w]:
            w += 1
        if w == len(low) or key < low[w]:
            continue
        fine[w, (key - low[w]) >> shift[w]] += 1
        least[w] = min(least[w], key)
        greatest[w] = max(greatest[w], key)
        if n_inside < room:
            kept[n_inside] = key
        n_inside += 1
    return n_inside
