"""Uniform samples of the similar and the dissimilar pairs, without listing either set.

Pairs are visited in a seeded pseudo-random order in which each comes exactly once. The first
members of a set are then a sample without replacement, and a walk to the end finds all of it.
"""

import numpy as np
from numpy.typing import NDArray

from lupi_core.arrays import Bools, Floats, Ints
from lupi_core.compiling.jit import REORDER, kernel
from lupi_core.metrics.precision import warn

# The search ends after this many candidates for each pair asked for, or MIN_CANDIDATES if more.
CANDIDATES_PER_PAIR = 500
MIN_CANDIDATES = 2_000_000
CANDIDATES_PER_CALL = 2**16
FEISTEL_ROUNDS = 3


def sample_constraints(
    privileged: Floats,
    classes: Ints,
    near: float,
    far: float,
    max_pairs: int | None,
    limit: int,
    rng: np.random.RandomState,
) -> tuple[Ints, Bools]:
    """Return pairs of row numbers in random order, and which of them are similar.

    A similar pair shares a class and has a squared privileged distance of at most `near`; a
    dissimilar one differs in class and has at least `far`. Each set gives up to half of
    `max_pairs`. None asks for both sets whole, and is refused if they exceed `limit` pairs.
    """
    n_rows = len(classes)
    everything = n_rows * (n_rows // 2)
    if max_pairs is None:
        budget, wanted = everything, np.array([everything, everything])
    else:
        budget = min(everything, max(MIN_CANDIDATES, CANDIDATES_PER_PAIR * max_pairs))
        wanted = np.array([max_pairs // 2, max_pairs - max_pairs // 2])
    keys = rng.randint(2**64, size=(FEISTEL_ROUNDS, 2), dtype=np.uint64)
    missing = wanted.copy()
    found = []
    for start in range(0, budget, CANDIDATES_PER_CALL):
        candidates = shuffled_pairs(n_rows, start, min(start + CANDIDATES_PER_CALL, budget), keys)
        found.append(_admit(candidates, privileged, classes, near, far, missing))
        if not missing.any():
            break
        if max_pairs is None and (wanted - missing).sum() > limit:
            raise ValueError(f'max_pairs="all" finds more than {limit:,} pairs; give a number')

    for name, asked, short in zip(("dissimilar", "similar"), wanted, missing, strict=True):
        if short == asked:
            warn(f"no {name} pairs were found; the metric is learned without them")
        elif short and budget < everything:
            warn(f"{name} pairs are rare; fewer were found than max_pairs asks for")
    pairs = np.concatenate(found)
    # The commoner set fills up first, which would leave the other bunched at the end.
    pairs = pairs[rng.permutation(len(pairs))]
    return pairs, classes[pairs[:, 0]] == classes[pairs[:, 1]]


@kernel()
def shuffled_pairs(n_rows: int, start: int, stop: int, keys: NDArray[np.uint64]) -> Ints:
    """Return a stretch of the walk, which has n_rows * (n_rows // 2) steps in all.

    With the rows in a circle, a pair is a row and a gap of up to half the circle. A Feistel
    network permutes those two numbers.
    """
    n_gaps = n_rows // 2
    pairs = np.empty((stop - start, 2), np.int64)
    count = 0
    next_gap, next_row = divmod(start, n_rows)
    for _ in range(stop - start):
        row, gap = next_row, next_gap
        next_row += 1
        if next_row == n_rows:
            next_row, next_gap = 0, next_gap + 1
        for r in range(FEISTEL_ROUNDS):
            gap = _wrap(gap + _hash_below(n_gaps, row, keys[r, 0]), n_gaps)
            row = _wrap(row + _hash_below(n_rows, gap, keys[r, 1]), n_rows)
        pairs[count, 0], pairs[count, 1] = row, _wrap(row + gap + 1, n_rows)
        # Rows that face each other across the circle would be met from both sides.
        count += 2 * (gap + 1) < n_rows or row < n_gaps
    return pairs[:count]


@kernel(inline="always")
def _wrap(value: int, size: int) -> int:
    return value - size * (value >= size)


@kernel(inline="always")
def _hash_below(size: int, value: int, key: np.uint64) -> int:
    half = np.uint64(32)
    mixed = (np.uint64(value) + key) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> half)) * np.uint64(0xBF58476D1CE4E5B9)
    return np.int64((mixed >> half) * np.uint64(size) >> half)  # type: ignore[return-value]


@kernel(fastmath=REORDER)
def _admit(
    candidates: Ints, privileged: Floats, classes: Ints, near: float, far: float, missing: Ints
) -> Ints:
    """Return the candidates that belong to a set with room, counting `missing` down."""
    admitted = np.empty_like(candidates)
    count = 0
    for pair in range(len(candidates)):
        i, j = candidates[pair, 0], candidates[pair, 1]
        same = int(classes[i] == classes[j])
        distance = 0.0
        for k in range(privileged.shape[1]):
            distance += (privileged[i, k] - privileged[j, k]) ** 2
        belongs = same & (distance <= near) | (1 - same) & (distance >= far)
        if belongs and missing[same]:
            missing[same] -= 1
            admitted[count, 0], admitted[count, 1] = i, j
            count += 1
    return admitted[:count].copy()
