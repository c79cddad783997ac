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
from lupi_core.compiling.jit import kernel
from lupi_core.compiling.lanes import LANES, add_square, load, spread, store
from lupi_core.pairs.distances import Coordinates
from lupi_core.pairs.rows import Part

LAST_KEY = 2**63 - 1
# 512 coarse bins an octave, over 32 octaves; the two end bins take everything beyond.
COARSE_SHIFT = 43
COARSE_BINS = 2**14
# Rows whose columns stay in the first-level cache while other rows pass by.
STRIP = 256
# Keys are counted in groups, most of which hold none near a window.
GROUP = 8


class Windows(NamedTuple):
    """Sorted, disjoint ranges of keys, both ends included."""

    low: Ints
    high: Ints
    shift: Ints  # a key's fine bin is (key - low) >> shift
    fine_bins: int
    first_bin: int  # a key's coarse bin is (key >> COARSE_SHIFT) - first_bin
    room: int  # how many keys may be kept


@dataclass
class Histogram:
    """The counts of one pass. They add up to the same result in any order."""

    coarse: Ints
    fine: Ints  # (windows, fine_bins)
    least: Ints
    greatest: Ints
    kept: list[Ints]

    def add(self, other: "Histogram", room: int) -> None:
        self.coarse = self.coarse + other.coarse
        self.fine = self.fine + other.fine
        self.least = np.minimum(self.least, other.least)
        self.greatest = np.maximum(self.greatest, other.greatest)
        self.kept = self.kept + other.kept if self.fine.sum() <= room else []


def coarse_bin(keys: Ints, first_bin: int) -> Ints:
    return np.clip((keys >> COARSE_SHIFT) - first_bin, 0, COARSE_BINS - 1)


class _Counters(NamedTuple):
    """The arrays of a `Histogram` that the kernels fill."""

    first_window: Ints  # for each coarse bin, the first window that is not below it
    coarse: Ints
    fine: Ints
    least: Ints
    greatest: Ints
    kept: Ints
    n_inside: Ints  # one number

    @classmethod
    def empty(cls, windows: Windows) -> "_Counters":
        # One more bin takes the padding of an incomplete group.
        starts, stops = coarse_bin(np.array([windows.low, windows.high]), windows.first_bin)
        begun, ended = (np.bincount(ends, minlength=COARSE_BINS + 1) for ends in (starts, stops))
        first_window = ended.cumsum() - ended
        return cls(
            first_window,
            # Bins that touch a window count up from the least integer, so the sign marks them.
            np.where(begun.cumsum() > first_window, ~LAST_KEY, 0),
            np.zeros((len(starts), windows.fine_bins), np.int64),
            np.full(len(starts), LAST_KEY),
            np.zeros(len(starts), np.int64),
            np.empty(windows.room, np.int64),
            np.zeros(1, np.int64),
        )

    def finish(self) -> Histogram:
        kept = [self.kept[: self.n_inside[0]]] if self.n_inside[0] <= len(self.kept) else []
        return Histogram(self.coarse[:-1] & LAST_KEY, self.fine, self.least, self.greatest, kept)


def tally_pairs(
    coordinates: Coordinates, windows: Windows, left: Sequence[Part], right: Sequence[Part] | None
) -> Histogram:
    """Count the pairs between two bands of parts, or within `left` if `right` is None."""
    counters = _Counters.empty(windows)
    for index, block in enumerate(chain.from_iterable(left)):
        points = coordinates.apply(block)
        if right is None:
            _scan(points, points, True, windows, counters)
        others = chain.from_iterable(right or left)
        for other in others if right else islice(others, index):
            _scan(points, coordinates.apply(other), False, windows, counters)
    return counters.finish()


def tally_kept(windows: Windows, kept: list[Ints]) -> Histogram:
    """Count the keys that an earlier pass kept, in place of computing them again."""
    counters = _Counters.empty(windows)
    for keys in kept:
        _rescan(keys, windows, counters)
    return counters.finish()


@kernel()
def _scan(left: Floats, right: Floats, same: bool, windows: Windows, counters: _Counters) -> None:
    n_columns = right.shape[1]
    # The spare lanes keep columns from sharing cache sets.
    strip = np.zeros((n_columns, STRIP + LANES))
    distances = np.empty((1, STRIP))
    keys = distances[0].view(np.int64)
    scratch, hits = np.empty((2, STRIP), np.uint32), np.empty(16 * STRIP, np.int64)
    first_bin, coarse = windows.first_bin, counters.coarse
    for start in range(0, len(right), STRIP):
        width = min(STRIP, len(right) - start)
        for j in range(width):
            for k in range(n_columns):
                strip[k, j] = right[start + j, k]
        n_hits = 0
        for i in range(start + 1 if same else 0, len(left)):
            count = min(width, i - start) if same else width
            for j in range(0, count, 2 * LANES):
                front = back = spread(0.0)
                for k in range(n_columns):
                    centre = spread(left[i, k])
                    front = add_square(front, centre - load(strip, k, j))
                    back = add_square(back, centre - load(strip, k, j + LANES))
                store(distances, 0, j, front)
                store(distances, 0, j + LANES, back)
            n_hits = _count(keys, count, first_bin, scratch, coarse, hits, n_hits)
            if n_hits > len(hits) - STRIP:
                _count_in_windows(hits[:n_hits], windows, counters)
                n_hits = 0
        _count_in_windows(hits[:n_hits], windows, counters)


@kernel()
def _rescan(keys: Ints, windows: Windows, counters: _Counters) -> None:
    size = 16 * STRIP
    scratch = np.empty((2, size), np.uint32)
    some, hits = np.zeros(size, np.int64), np.empty(size, np.int64)
    for start in range(0, len(keys), size):
        count = min(size, len(keys) - start)
        for j in range(count):
            some[j] = keys[start + j]
        n_hits = _count(some, count, windows.first_bin, scratch, counters.coarse, hits, 0)
        _count_in_windows(hits[:n_hits], windows, counters)


@kernel()
def _bin(key: int, first_bin: int) -> np.int32:
    # In 32 bits, where the minimum and maximum vectorise.
    leading = np.int32(np.uint64(key) >> np.uint64(COARSE_SHIFT))
    return min(max(np.int32(leading - first_bin), np.int32(0)), np.int32(COARSE_BINS - 1))


@kernel()
def _count(
    keys: Ints,
    count: int,
    first_bin: int,
    scratch: NDArray[np.uint32],
    coarse: Ints,
    hits: Ints,
    n_hits: int,
) -> int:
    """Count keys in their coarse bins, and append to `hits` those near a window.

    `keys` and `hits` must have room for whole groups.
    """
    bins, flagged = scratch[0], scratch[1]
    for j in range(count):
        bins[j] = _bin(keys[j], first_bin)
    for j in range(count, count + -count % GROUP):
        bins[j] = COARSE_BINS
    # Always writing, and advancing on a sign bit, costs less than a mispredicted branch.
    n_flagged = 0
    for group in range((count + GROUP - 1) // GROUP):
        signs = 0
        for j in range(GROUP):
            b = bins[np.uint64(GROUP * group + j)]
            coarse[b] += 1
            signs |= coarse[b]
        flagged[np.uint64(n_flagged)] = group
        n_flagged += signs < 0
    for index in range(n_flagged):
        for j in range(GROUP):
            at = np.uint64(GROUP * flagged[index] + j)
            hits[np.uint64(n_hits)] = keys[at]
            n_hits += coarse[bins[at]] < 0
    return n_hits


@kernel()
def _count_in_windows(hits: Ints, windows: Windows, counters: _Counters) -> None:
    """Count each hit in its window's fine bins. Overwrites `hits`."""
    first_window, _, fine, least, greatest, kept, n_inside = counters
    low, high, shift, fine_bins, first_bin, room = windows
    before = count = n_inside[0]
    for key in hits:
        w = np.uint64(first_window[np.uint32(_bin(key, first_bin))])
        while w < len(low) and key > high[w]:
            w += np.uint64(1)
        if w == len(low) or key < low[w]:
            continue
        if key < least[w]:
            least[w] = key
        if key > greatest[w]:
            greatest[w] = key
        if count < room:
            kept[count] = key
        hits[count - before] = np.int64(w) * fine_bins + ((key - low[w]) >> shift[w])
        count += 1
    # Counting in a loop of its own keeps the look-ups above from waiting on scattered stores.
    cells = fine.reshape(-1)
    for cell in hits[: count - before]:
        cells[np.uint64(cell)] += 1
    n_inside[0] = count
