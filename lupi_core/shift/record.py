"""The two sides of a comparison: a model's record of held-out rows, and a sample of a table."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from lupi_core.arrays import Bools, Floats, Ints
from lupi_core.checks.fitted import require
from lupi_core.model.contract import Judgement
from lupi_core.shift.grid import N_LEVELS, Covariates, Grid, Levels

Values = dict[str, NDArray[Any]]

MOST_ROWS = 20_000
_FEWEST_ROWS, _MOST_VALUES = 2_000, 1_000_000
_STEPS = 50


class Sample(NamedTuple):
    """A random sample of a table of `size` rows, or all of it. Its other fields are a record's."""

    levels: Levels
    outlying: Bools
    judged: Judgement
    size: float
    known: Bools  # the grid's columns that the table has
    shallower: bool = False  # whether noise was added to the record, to match it


@dataclass
class Record:
    """A bounded sample of the held-out rows: coarse, shuffled, and without their IDs.

    Attributes
    ----------
    grid : Grid
    levels : array of shape (n_rows, n_columns)
    outlying : array of shape (n_rows,)
        Whether a row is outside the region of the training rows.
    weight : array of shape (n_rows,)
        For a label that was drawn with a known chance, one over that chance.
    group : array of shape (n_rows,)
        Numbered afresh. A row with no group has one of its own.
    values : dict of str to array
        What the target's figures need of each row, such as its truth and its prediction.
    photometry : array of shape (2, n_rows, n_bands) or None
        The fluxes and their errors, in steps of 2%.
    """

    grid: Grid
    levels: Levels
    outlying: Bools
    weight: Floats
    group: Ints
    values: Values
    photometry: NDArray[np.float32] | None = None

    @classmethod
    def of(
        cls,
        covariates: Covariates,
        outlying: Bools,
        weight: Floats,
        group: Ints | None,
        values: Values,
        photometry: Floats | None = None,
    ) -> Self:
        grid = Grid.of(covariates)
        weight = rounded(weight / weight.mean(), _STEPS)
        groups = np.arange(len(weight)) if group is None else np.unique_inverse(group)[1]
        coarse = None if photometry is None else rounded(photometry, _STEPS).astype(np.float32)
        return cls(grid, grid.levels(covariates), outlying, weight, groups, values, coarse)

    def __len__(self) -> int:
        return len(self.levels)

    def check_fitted_arrays(self) -> None:
        count, width = len(self.levels), len(self.grid.columns)
        agree = (
            all(
                len(names) in (1, 2) and {*map(type, names)} == {str} for names in self.grid.columns
            )
            and self.grid.edges.shape == (width, N_LEVELS - 2)
            and self.levels.dtype == np.uint8
            and self.levels.shape == (count, width)
            and self.levels.max() < N_LEVELS
            and self.outlying.dtype == bool
            and self.group.dtype == np.int64
            and self.outlying.shape == self.weight.shape == self.group.shape == (count,)
            and ((self.weight > 0) & (self.weight < np.inf)).all()
            and np.isin(self.group, range(count)).all()
            and all(len(each) == count for each in self.values.values())
            and (self.photometry is None or self.photometry.shape[:-1] == (2, count))
        )
        require(self, agree, "its arrays do not agree")


def rounded(values: Floats, steps: int) -> Floats:
    """Round logarithms to this many steps in an e-fold, lest an exact value identify its row."""
    logs = np.log(abs(values).clip(1e-300))
    return np.asarray(np.sign(values) * np.exp(np.round(steps * logs) / steps))


def recorded_rows(strata: Ints, weight: Floats, width: int) -> tuple[Ints, Floats]:
    """Choose the rows to record, keeping small strata whole, and give them their new weights."""
    room = int(np.clip(_MOST_VALUES // width, _FEWEST_ROWS, MOST_ROWS))
    order = np.random.default_rng(0).permutation(np.flatnonzero(weight > 0))
    sizes = np.bincount(strata[order])
    quotas = np.maximum(np.ceil(sizes * room / len(order)), room // (4 * len(sizes))).clip(0, sizes)
    taken = [np.flatnonzero(strata[order] == s)[: int(quota)] for s, quota in enumerate(quotas)]
    rows = order[np.sort(np.concatenate(taken))]
    return rows, weight[rows] * sizes[strata[rows]] / quotas[strata[rows]]
