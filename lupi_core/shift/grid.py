"""Covariates, the columns that labels may have been selected on, reduced to 64 levels each."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from lupi_core.arrays import Floats

Covariates = Mapping[str, Floats]
Levels = NDArray[np.uint8]

N_LEVELS = 65  # 0 is a missing value; 1 and 64 lie outside the labelled rows' range
_ROWS_A_LEVEL = 3
_ALIKE = 0.8  # neighbouring covariates this well correlated are taken for two bands


@dataclass
class Grid:
    """The edges between levels.

    Attributes
    ----------
    columns : list of list of str
        Each is one covariate, or two whose difference, a colour, is finer than their own levels.
    edges : array of shape (n_columns, 63)
    """

    columns: list[list[str]]
    edges: Floats

    @classmethod
    def of(cls, covariates: Covariates) -> Self:
        pairs = [[a, b] for a, b in pairwise(covariates) if _alike(covariates[a], covariates[b])]
        columns = [*([name] for name in covariates), *pairs]
        return cls(columns, np.array([_edges(_values(covariates, names)) for names in columns]))

    @property
    def titles(self) -> list[str]:
        return [" - ".join(names) for names in self.columns]

    @property
    def independent(self) -> list[int]:
        """The places of the columns, less each that a difference makes redundant."""
        redundant = [names[1:] for names in self.columns]
        return [place for place, names in enumerate(self.columns) if names not in redundant]

    def values(self, covariates: Covariates, title: str) -> Floats:
        return _values(covariates, self.columns[self.titles.index(title)])

    def middles(self, levels: Levels) -> Floats:
        """Give the value at the middle of each level, and NaN for a missing one."""
        padded = np.pad(self.edges, ((0, 0), (1, 1)), "edge")
        middles = np.insert((padded[:, 1:] + padded[:, :-1]) / 2, 0, np.nan, axis=1)
        return np.take_along_axis(middles.T, levels, axis=0)

    def levels(self, covariates: Covariates, only: Iterable[int] | None = None) -> Levels:
        """Give an array of shape (n_rows, n_columns), with 0 for a covariate that is not given."""
        levels = np.zeros((len(self.columns), len(next(iter(covariates.values())))), np.uint8)
        for place in range(len(levels)) if only is None else only:
            if covariates.keys() >= set(self.columns[place]):
                values = _values(covariates, self.columns[place])
                levels[place] = ~np.isnan(values)
                for edge in self.edges[place]:  # several times as fast as a binary search
                    levels[place] += (values > edge).view(np.uint8)
        return levels.T


def counts_of(levels: Levels, weights: Floats | None = None) -> Floats:
    """Count rows by level, in an array of shape (n_columns, N_LEVELS)."""
    return np.array([np.bincount(c, weights, N_LEVELS) for c in levels.T], dtype=np.float64)


def _values(covariates: Covariates, names: list[str]) -> Floats:
    return covariates[names[0]] - covariates[names[1]] if names[1:] else covariates[names[0]]


def _alike(first: Floats, second: Floats) -> bool:
    """Tell whether two covariates differ by much less than either varies."""
    both = np.array([first, second, first - second])[:, ~np.isnan(first - second)]
    if not both.size:
        return False
    *own, between = np.subtract(*np.quantile(both, [0.9, 0.1], axis=1))
    return bool(0 < between < np.sqrt(2 - 2 * _ALIKE) * min(own))


def _edges(column: Floats) -> Floats:
    """Cut between values, most finely in the tails, where a few labels stand for many rows."""
    values = np.sort(column[~np.isnan(column)])
    if not len(values):
        return np.zeros(N_LEVELS - 2)
    step = min(_ROWS_A_LEVEL, len(values) - 1)
    reach = np.array([values[0] - values[step], values[-1] - values[-1 - step]]) / _ROWS_A_LEVEL
    ends = values[[0, -1]] + reach + np.array([-1e-6, 1e-6]) * (abs(values[[0, -1]]) + 1e-30)
    ranks = ndtr(np.linspace(-2.9, 2.9, N_LEVELS - 4)) * len(values) / _ROWS_A_LEVEL
    above = values[(_ROWS_A_LEVEL * np.round(ranks).astype(int)).clip(0, len(values) - 1)]
    distinct = np.unique(values)
    between = np.r_[ends[0], (distinct[1:] + distinct[:-1]) / 2]
    return np.asarray(np.r_[ends[0], between[np.searchsorted(distinct, above)], ends[1]])
