"""What both solvers are given, and what they give back."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from lupi_core.arrays import Floats, Ints

Cost = Literal["margin", "likelihood", "lvq1"]
Learned = Literal["matrix", "diagonal", "nothing"]


class WeightedRows(NamedTuple):
    X: Floats
    codes: Ints
    weights: Floats

    def merged(self) -> "WeightedRows":
        """Merge repeated rows, in an order that the rows' values alone decide.

        So a model depends neither on how its table was sorted, nor on whether a row was repeated
        or weighted.
        """
        keys = (self.X * np.sqrt(np.arange(2.0, self.X.shape[1] + 2))).sum(axis=1)
        order = np.argsort(keys)
        if (np.diff(keys[order]) == 0).any():
            order = np.lexsort((self.codes, *self.X.T, keys))
        X, codes = self.X[order], self.codes[order]
        differs = (X[1:] != X[:-1]).any(axis=1) | (codes[1:] != codes[:-1])
        starts = np.flatnonzero(np.append(True, differs))
        return WeightedRows(X[starts], codes[starts], np.add.reduceat(self.weights[order], starts))


@dataclass(frozen=True)
class Objective:
    cost: Cost = "margin"
    steepness: float = 0.0  # of the sigmoid; 0 is the identity
    learned: Learned = "matrix"
    regularization: float = 0.0


class Descent(NamedTuple):
    costs: list[float]  # the mean cost at each epoch or iteration
    converged: bool
