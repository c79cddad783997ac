"""Stratified draws of rows. Classes are codes from 0 up, and -1 marks a row with no label."""

from collections.abc import Callable, Iterator

import numpy as np

from lupi_core.arrays import Bools, Ints
from lupi_core.protocol.dataset import UNLABELLED

# Two to train on, so that every validation fold leaves one, and one to test.
FEWEST_ROWS = 3


def _shuffled_classes(codes: Ints, seed: int) -> Iterator[Ints]:
    rng = np.random.default_rng(seed)
    for code in range(codes.max() + 1):
        yield rng.permutation(np.flatnonzero(codes == code))


def _by_group(codes: Ints, group: Ints | None, draw: Callable[[Ints], Ints]) -> Ints:
    """Draw for whole groups, each counted under its rarest class, and give each row its group's."""
    if group is None:
        return draw(codes)
    place = np.unique(group, return_inverse=True)[1]
    strata = np.full(place.max() + 1, UNLABELLED)
    for code in np.argsort(-np.bincount(codes[codes != UNLABELLED]), kind="stable"):
        strata[place[codes == code]] = code
    return draw(strata)[place]


def held_out(codes: Ints, share: float, seed: int, group: Ints | None = None) -> Bools:
    """Mark `share` of each class for testing: at least one row, and leaving at least two."""

    def draw(strata: Ints) -> Ints:
        marked = np.zeros(len(strata), dtype=np.int64)
        for rows in _shuffled_classes(strata, seed):
            marked[rows[: min(max(1, round(share * len(rows))), max(0, len(rows) - 2))]] = 1
        return marked

    return np.asarray((_by_group(codes, group, draw) == 1) & (codes != UNLABELLED))


def fold_numbers(codes: Ints, folds: int, seed: int, group: Ints | None = None) -> Ints:
    """Deal each class's rows to the folds in turn.

    An unlabelled row is in no fold (-1), unless its group has a labelled row.
    """

    def draw(strata: Ints) -> Ints:
        dealt = np.concatenate(list(_shuffled_classes(strata, seed)))
        numbers = np.full(len(strata), -1)
        numbers[dealt] = np.arange(len(dealt)) % folds
        return numbers

    return _by_group(codes, group, draw)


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
