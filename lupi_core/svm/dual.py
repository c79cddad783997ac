"""The dual problem that every machine here solves, for one pair of classes.

    minimise  v'Hv / 2 + linear'v   over  lower <= v <= upper,
    keeping   sum(sign v) = 0  and  sum(taught v) = sum(cost of the rows with privileged data)

The variables v come in four groups, in this order:

    group      one variable for each             v          sign  taught
    ORDINARY   row without privileged data       y alpha     1     0
    POSITIVE   row with it and y = +1            alpha       1     1
    NEGATIVE   row with it and y = -1            alpha      -1     1
    BETA       row with it                       beta        0     1

and H = sign sign' K + taught taught' K* / rho. A plain SVM has the first group alone.
"""

from dataclasses import dataclass

import numpy as np

from lupi_core.arrays import Bools, Floats, Ints
from lupi_core.svm.kernels import Kernel

ORDINARY, POSITIVE, NEGATIVE, BETA = range(4)
SIGN = np.array([1.0, 1.0, -1.0, 0.0])
TAUGHT = np.array([0.0, 1.0, 1.0, 1.0])


@dataclass(frozen=True)
class Space:
    """Rows in the decision or the correcting space, and the weight of their kernel in H."""

    points: Floats
    kernel: Kernel
    weight: float = 1.0


class Dual:
    """The problem for labels `y` of +1 and -1, and a `cost` for the slack of each row.

    `known` marks the rows whose slack is the correcting function, and `correcting.points` holds
    those rows alone. `margin` is what y f(x) must reach before slack.
    """

    def __init__(
        self,
        decision: Space,
        y: Floats,
        cost: Floats,
        *,
        correcting: Space | None = None,
        known: Bools | None = None,
        margin: Floats | float = 1.0,
    ) -> None:
        self.decision, self.correcting, self.y, self.cost = decision, correcting, y, cost
        self.known = known = np.zeros(len(y), dtype=bool) if known is None else known
        members = [
            np.flatnonzero(rows) for rows in (~known, known & (y > 0), known & (y < 0), known)
        ]
        self.row = np.concatenate(members)
        self.group = np.repeat(np.arange(4), [len(rows) for rows in members])
        self.sign, self.taught = SIGN[self.group], TAUGHT[self.group]
        self.edges = np.searchsorted(self.group, np.arange(5))
        self._known_row = (np.cumsum(known) - 1)[self.row]

        ordinary, limit = self.group == ORDINARY, (y * cost)[self.row]
        self.lower = np.where(ordinary, np.minimum(limit, 0), 0)
        self.upper = np.where(ordinary, np.maximum(limit, 0), np.inf)
        self.linear = -self.sign * (y * margin)[self.row]
        # Here tau = alpha + beta - cost is zero, so the gradient is `linear`.
        self.origin = np.where(self.group == BETA, cost[self.row], 0)

    def group_edges(self, variables: Ints) -> Ints:
        """Return where each group starts among sorted `variables`, and where the last ends."""
        return np.searchsorted(variables, self.edges)

    def hessian(self, variables: Ints) -> Floats:
        """Return the block of H for sorted `variables`."""
        _, positive, negative, beta, size = self.group_edges(variables)
        block = np.zeros((size, size))
        if beta:
            points = self.decision.points[self.row[variables[:beta]]]
            block[:beta, :beta] = self.decision.kernel.matrix(points, points)
            block[negative:beta, :negative] *= -1
            block[:negative, negative:beta] *= -1
        if self.correcting and positive < size:
            points = self.correcting.points[self._known_row[variables[positive:]]]
            values = self.correcting.kernel.matrix(points, points)
            values *= self.correcting.weight
            block[positive:, positive:] += values
        return block

    def hessian_times(self, change: Floats) -> Floats:
        """Return H @ change, at a cost that follows the number of rows that changed."""
        product = self.sign * _expand(self.decision, self.row, self.sign * change)
        if self.correcting and self.known.any():
            taught = self.group != ORDINARY
            product[taught] += _expand(self.correcting, self._known_row[taught], change[taught])
        return product

    def alpha(self, values: Floats) -> Floats:
        return np.abs(np.bincount(self.row, self.sign * values))

    def beta(self, values: Floats) -> Floats:
        return np.bincount(self.row, (self.group == BETA) * values)


def _expand(space: Space, row: Ints, change: Floats) -> Floats:
    weights = space.weight * np.bincount(row, change)
    moved = np.flatnonzero(weights)
    return space.kernel.expand(space.points, space.points[moved], weights[moved])[row]
