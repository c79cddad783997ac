"""Choosing parameters by successive halving over validation folds."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.model_selection import ParameterGrid

from lupi_core.arrays import Floats

Parameters = dict[str, Any]
Grid = Mapping[str, Sequence[Any]]


def candidates(
    default: Parameters, grids: Sequence[Grid], count: int, seed: int
) -> list[Parameters]:
    """Return the default, then other points of the grids in random order, `count` at most."""
    points = ParameterGrid([dict(grid) for grid in grids])
    drawn = np.random.default_rng(seed).permutation(len(points))[:count]
    chosen = [default]
    for point in (default | points[int(index)] for index in drawn):
        if point not in chosen:
            chosen.append(point)
    return chosen[:count]


def halve(
    n_candidates: int,
    n_folds: int,
    validate: Callable[[int, int], Floats],
    score: Callable[[Floats], float],
) -> int:
    """Return the index of the candidate with the lowest score; the earliest wins a tie.

    `validate(candidate, fold)` gives a confusion matrix. Every candidate meets one fold, the
    better half two, and the best quarter (two at least) all of them.
    """
    alive = list(range(n_candidates))
    counts: dict[int, list[Floats]] = {candidate: [] for candidate in alive}
    half, quarter = (max(2, math.ceil(n_candidates / part)) for part in (2, 4))
    for folds, survivors in ((1, half), (2, quarter), (n_folds, 1)):
        if len(alive) <= survivors:
            continue
        for candidate in alive:
            seen = counts[candidate]
            seen += [validate(candidate, fold) for fold in range(len(seen), folds)]
        alive = sorted(alive, key=lambda c: (score(np.sum(counts[c], axis=0)), c))[:survivors]
    return alive[0]
