"""Exact order statistics of all pair distances, in a few passes and bounded memory.

A sample guesses a window around each wanted rank. Each pass narrows the window to one of its bins,
until one key is left. Once a pass has kept all the keys in its windows, later ones read only those.
A wrong guess costs a pass, never the answer.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lupi_core.arrays import Floats, Ints
from lupi_core.pairs.distances import Coordinates
from lupi_core.pairs.rows import BlockedRows
from lupi_core.pairs.sampling import ROUND_PAIRS, sample_distances
from lupi_core.pairs.tiles import (
    COARSE_BINS,
    COARSE_SHIFT,
    LAST_KEY,
    Histogram,
    Windows,
    coarse_bin,
    tally_kept,
    tally_pairs,
)

MAX_KEPT = 2**22
FINE_BINS = 2**16  # shared among the windows
MAX_BANDS = 64  # so a pass has at most 2,080 tasks
GUESS_ABOVE = 2**15  # fewer pairs than this are all kept
GUESS_SIGMAS = 3  # so a window misses about one rank in 400
CHANGED = "the rows changed while their percentiles were being computed"


class Range(NamedTuple):
    """Keys from `low` to `high`; `below` distances are smaller, and `inside` lie among them."""

    low: int
    high: int
    below: int
    inside: int


def count_pairs(n_rows: int) -> int:
    return n_rows * (n_rows - 1) // 2


def select_distances(rows: BlockedRows, coordinates: Coordinates, ranks: Ints) -> Floats:
    """Return the distances that would stand at `ranks` if all were sorted."""
    windows = _guess(rows, coordinates, ranks)
    tally = _tally(rows, coordinates, windows, 1)
    edges = _coarse_edges(windows.first_bin)
    below_bin = np.cumsum(np.r_[0, tally.coarse])
    # What the coarse bins alone say, for the ranks that the guess missed.
    ranges = {
        rank: Range(int(edges[b]), int(edges[b + 1]) - 1, int(below_bin[b]), int(tally.coarse[b]))
        for rank, b in zip(ranks.tolist(), below_bin.searchsorted(ranks, "right") - 1, strict=True)
    }
    below = below_bin[coarse_bin(windows.low, windows.first_bin)]
    caught = _narrow(list(ranges), windows, below, tally)
    kept = tally.kept if len(caught) == len(ranges) else []
    ranges |= caught

    passes = 1
    while pending := {rank: known for rank, known in ranges.items() if known.low < known.high}:
        low, high, below, inside = np.array(sorted(set(pending.values()))).T.copy()
        windows = _windows(low, high, windows.first_bin, inside.sum())
        passes += 1
        tally = tally_kept(windows, kept) if kept else _tally(rows, coordinates, windows, passes)
        kept = tally.kept
        if not np.array_equal(tally.fine.sum(axis=1), inside):
            raise ValueError(CHANGED)
        ranges |= _narrow(list(pending), windows, below, tally)
    return np.array([ranges[rank].low for rank in ranks.tolist()], np.int64).view(np.float64)


def _guess(rows: BlockedRows, coordinates: Coordinates, ranks: Ints) -> Windows:
    """Return windows of whole coarse bins that are likely to hold the ranks."""
    n_pairs = count_pairs(len(rows))
    if n_pairs <= GUESS_ABOVE:
        return _windows(np.array([0]), np.array([LAST_KEY]), 0, n_pairs)
    # This size balances the cost of the sample against that of the keys in its windows.
    size = min(int(2 * n_pairs ** (2 / 3)), ROUND_PAIRS)
    sample = sample_distances(rows, coordinates, size, np.random.default_rng(0)).view(np.int64)
    sample.sort()
    typical = sample[min((int(sample.searchsorted(1)) + size) // 2, size - 1)]
    first_bin = int(np.clip((typical >> COARSE_SHIFT) - COARSE_BINS // 2, 0, 2**20 - COARSE_BINS))

    share = ranks / n_pairs
    margin = GUESS_SIGMAS * np.sqrt(size * share * (1 - share)) + 3
    padded = np.r_[0, sample, LAST_KEY]
    positions = np.clip([size * share - margin, size * share + margin + 2], 0, size + 1)
    wanted = np.zeros(COARSE_BINS + 2, dtype=bool)
    for start, stop in coarse_bin(padded[positions.astype(np.int64)], first_bin).T:
        wanted[start + 1 : stop + 2] = True
    starts, stops = np.flatnonzero(np.diff(wanted)).reshape(-1, 2).T
    edges = _coarse_edges(first_bin)
    low, high = edges[starts].astype(np.int64), (edges[stops] - 1).astype(np.int64)
    sampled_inside = (sample.searchsorted(high, "right") - sample.searchsorted(low)).sum()
    return _windows(low, high, first_bin, sampled_inside / size * n_pairs)


def _coarse_edges(first_bin: int) -> NDArray[np.uint64]:
    edges = np.arange(first_bin, first_bin + COARSE_BINS + 1, dtype=np.uint64)
    edges <<= np.uint64(COARSE_SHIFT)
    edges[0], edges[-1] = 0, LAST_KEY + 1
    return edges


def _windows(low: Ints, high: Ints, first_bin: int, expected: float) -> Windows:
    fine_bits = max(4, min(FINE_BINS // len(low), 16 * int(expected)).bit_length() - 1)
    shift = np.array([max(0, span.bit_length() - fine_bits) for span in (high - low).tolist()])
    room = min(MAX_KEPT, 2 * int(expected) + 1000) if expected <= MAX_KEPT else 0
    return Windows(low, high, shift, 2**fine_bits, first_bin, room)


def _tally(rows: BlockedRows, coordinates: Coordinates, windows: Windows, number: int) -> Histogram:
    per_band = -(-len(rows.parts) // MAX_BANDS)
    bands = [rows.parts[start : start + per_band] for start in range(0, len(rows.parts), per_band)]
    between = [(left, right) for index, left in enumerate(bands) for right in bands[:index]]
    tallies = rows.run(
        partial(tally_pairs, coordinates, windows),
        [*between, *((band, None) for band in bands)],
        f"Pair distances, pass {number}",
        ordered=False,
    )
    total = next(tallies)
    for tally in tallies:
        total.add(tally, windows.room)
    if total.coarse.sum() != count_pairs(len(rows)):
        raise ValueError(CHANGED)
    return total


def _narrow(ranks: list[int], windows: Windows, below: Ints, tally: Histogram) -> dict[int, Range]:
    """Return the narrowest known range for each rank that lies in a window."""
    inside = tally.fine.sum(axis=1)
    below_bins = np.cumsum(tally.fine, axis=1) - tally.fine + below[:, None]
    ranges = {}
    for rank in ranks:
        w = below.searchsorted(rank, "right") - 1
        if w < 0 or rank >= below[w] + inside[w]:
            continue
        below_bin = below_bins[w]
        b = int(below_bin.searchsorted(rank, "right")) - 1
        width = 1 << int(windows.shift[w])
        start = int(windows.low[w]) + b * width
        # The extremes settle a window of tied distances at once.
        low, high = max(start, int(tally.least[w])), min(start + width - 1, int(tally.greatest[w]))
        ranges[rank] = Range(low, high, int(below_bin[b]), int(tally.fine[w, b]))
    return ranges
