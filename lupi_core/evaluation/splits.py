"""Stratified draws of rows. Classes are codes from 0 up, and -1 marks a row with no label."""

from collections.abc import Iterator

import numpy as np

from lupi_core.arrays import Bools, Ints

UNLABELLED = -1
# Two to train on, so that every validation fold leaves one, and one to test.
FEWEST_ROWS = 3


def _shuffled_classes(codes: Ints, seed: int) -> Iterator[Ints]:
    rng = np.random.default_rng(seed)
    for code in range(codes.max() + 1):
        yield rng.permutation(np.flatnonzero(codes == code))


def held_out(codes: Ints, share: float, seed: int) -> Bools:
    """Mark `share` of each class for testing: at least one row, and leaving at least two."""
    marked = np.zeros(len(codes), dtype=bool)
    for rows in _shuffled_classes(codes, seed):
        marked[rows[: np.clip(round(share * len(rows)), 1, len(rows) - 2)]] = True
    return marked


def fold_numbers(codes: Ints, folds: int, seed: int) -> Ints:
    """Deal each class's rows to the folds in turn. Unlabelled rows are in none (-1)."""
    dealt = np.concatenate(list(_shuffled_classes(codes, seed)))
    numbers = np.full(len(codes), -1)
    numbers[dealt] = np.arange(len(dealt)) % folds
    return numbers


def with_fewer_labels(codes: Ints, count: int, seed: int) -> Ints:
    """Hide all but about `count` labels, in the classes' proportions and at least two of each."""
    share = count / np.count_nonzero(codes != UNLABELLED)
    fewer = codes.copy()
    for rows in _shuffled_classes(codes, seed):
        fewer[rows[max(2, round(share * len(rows))) :]] = UNLABELLED
    return fewer


def shuffled_within(groups: Ints, seed: int) -> Ints:
    """Return an order of the rows that moves each only within its group."""
    rng = np.random.default_rng(seed)
    order = np.arange(len(groups))
    for group in np.unique(groups):
        rows = np.flatnonzero(groups == group)
        order[rows] = rng.permutation(rows)
    return order
