"""Distances of pairs drawn independently and uniformly from a whole table."""

from functools import partial

import numpy as np

from lupi_core.arrays import Floats, Ints
from lupi_core.pairs.distances import Coordinates, pair_distances, squared_lengths
from lupi_core.pairs.rows import BlockedRows, Part

# One reading of the table serves at most this many pairs, and this many of their coordinates.
ROUND_PAIRS = 2**19
ROUND_VALUES = 2**22


def sample_distances(
    rows: BlockedRows, coordinates: Coordinates, n_pairs: int, rng: np.random.Generator
) -> Floats:
    """Draw pairs with replacement. The draws do not depend on how the table is divided."""
    per_round = max(1, min(ROUND_PAIRS, ROUND_VALUES // rows.n_columns))
    starts = range(0, n_pairs, per_round)
    distances = np.empty(n_pairs)
    for number, start in enumerate(starts, start=1):
        size = min(per_round, n_pairs - start)
        first = rng.integers(len(rows), size=size)
        second = rng.integers(len(rows) - 1, size=size)
        second += second >= first
        step = f"Sampling pairs, round {number} of {len(starts)}"
        distances[start : start + size] = _measure(rows, coordinates, first, second, step)
    return distances


def _measure(
    rows: BlockedRows, coordinates: Coordinates, first: Ints, second: Ints, step: str
) -> Floats:
    if rows.fits_one_tile:
        task = (rows.parts[0], first, second)
        (distances,) = rows.run(partial(_measure_within, coordinates), [task], step)
        return distances

    ends = np.concatenate([first, second])
    order = np.argsort(ends)
    offsets = np.cumsum([0, *rows.sizes])
    slots = np.split(order, np.searchsorted(ends[order], offsets[1:-1]))
    tasks = [
        (part, ends[mine] - offset)
        for part, mine, offset in zip(rows.parts, slots, offsets, strict=False)
    ]
    differences = np.zeros((len(first), rows.n_columns))
    gathered = rows.run(partial(_gather, coordinates, rows.n_columns), tasks, step)
    for points, mine in zip(gathered, slots, strict=True):
        is_first = mine < len(first)
        differences[mine[is_first]] += points[is_first]
        differences[mine[~is_first] - len(first)] -= points[~is_first]
    return squared_lengths(differences)


def _measure_within(coordinates: Coordinates, part: Part, first: Ints, second: Ints) -> Floats:
    return pair_distances(coordinates.apply(np.concatenate(list(part))), first, second)


def _gather(coordinates: Coordinates, n_columns: int, part: Part, positions: Ints) -> Floats:
    """Return the rows at sorted positions in a part."""
    points = np.empty((len(positions), n_columns))
    offset = 0
    for block in part:
        start, stop = np.searchsorted(positions, [offset, offset + len(block)])
        chosen = positions[start:stop] - offset
        # Any mode but the default writes straight to `out`, without a second copy.
        coordinates.apply(block).take(chosen, axis=0, out=points[start:stop], mode="clip")
        offset += len(block)
    return points
