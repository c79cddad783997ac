"""Finding where one set of rows has none of the other: hard cuts, and gaps that are new."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaln

from lupi_core.arrays import Bools, Floats, Ints
from lupi_core.shift.grid import N_LEVELS, Levels, counts_of

_LEVEL = 0.002  # the chance of finding an edge between two samples of one population
_NEIGHBOURS = 12
_LARGE_SHARE = 0.03


@dataclass(frozen=True)
class Frontier:
    """Marks the rows of a table that lie where there are no labels.

    Attributes
    ----------
    voids : array of shape (n_columns, N_LEVELS)
        The levels that have none.
    scarcity : array of the same shape
        Summed over a row's levels, the log of the table's density over the labelled rows'.
    limit : float
        Of that sum.
    outliers : bool
        Whether the table has more outlying rows than the labels can stand for.
    """

    voids: Bools
    scarcity: Floats
    limit: float = np.inf
    outliers: bool = False

    @property
    def columns(self) -> Ints:
        """Those whose levels it reads."""
        return np.flatnonzero(self.voids.any(axis=1) | self.scarcity.any(axis=1))

    def beyond(self, levels: Levels, outlying: Bools) -> Bools:
        scarce = summed(self.scarcity, levels) > self.limit
        return (summed(self.voids, levels) > 0) | scarce | (outlying & self.outliers)


def summed(effects: Floats | Bools, levels: Levels) -> Floats:
    """Add up, for each row, what `effects` gives to its level in each column."""
    total = np.zeros(len(levels))
    for column in np.flatnonzero(effects.any(axis=1)):
        total += effects[column, levels[:, column]]
    return total


def voids_of(mine: Levels, theirs: Levels) -> Bools:
    """Mark the levels, at the ends of each column, where only `theirs` has rows, beyond chance."""
    voids = np.zeros((mine.shape[1], N_LEVELS), dtype=bool)
    level = _LEVEL / len(voids)
    for void, own, other in zip(voids, counts_of(mine), counts_of(theirs), strict=True):
        void[0] = not own[0] and _chance(len(mine), len(theirs) - other[0], other[0]) < level
        for inward in (np.arange(1, N_LEVELS), np.arange(N_LEVELS - 1, 0, -1)):
            void[inward[: empty_end(own[inward], other[inward], level, len(mine))]] = True
    return voids


def empty_end(mine: Floats, theirs: Floats, level: float = _LEVEL, n_mine: int = 0) -> int:
    """Count the leading cells that hold none of `mine`, if that is no accident.

    Where mine are merely sparse, some of theirs always lie farther out. So the end must be empty
    in comparison with its neighbourhood, or else hold a large share of their rows.
    """
    reached = np.cumsum(mine)
    empty = int(np.searchsorted(reached, 0, side="right"))
    outside = theirs[:empty].sum()
    near = slice(empty, int(np.searchsorted(reached, _NEIGHBOURS)) + 1)
    abrupt = _chance(mine[near].sum(), theirs[near].sum(), outside) < level
    sure = _chance(max(n_mine, reached[-1]), theirs.sum() - outside, outside) < level
    return empty if sure and (abrupt or outside > _LARGE_SHARE * theirs.sum()) else 0


def _chance(mine: float, theirs: float, outside: float) -> float:
    """Give the chance that, in a shuffle of both kinds of row, the first `outside` are theirs."""
    if not mine:
        return 1
    return float(np.exp(betaln(theirs + outside + 1, mine) - betaln(theirs + 1, mine)))
