"""The dual problem that every SVM here solves, for one pair of classes.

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
class KernelSpace:
    """Rows in the decision or the correcting space, and the weight of their kernel in H."""

    points: Floats
    kernel: Kernel
    weight: float = 1.0

    def add_matrix(self, rows: Ints, out: Floats) -> None:
        self.kernel.add_matrix(self.points[rows], self.weight, out)

    def times(self, rows: Ints, vector: Floats) -> Floats:
        """Multiply by the weighted kernel matrix of `rows`, which may repeat."""
        weights = self.weight * _sum_by_row(rows, vector)
        moved = np.flatnonzero(weights)
        return self.kernel.expand(self.points, self.points[moved], weights[moved])[rows]


class Dual:
    """The problem for labels `y` of +1 and -1, and a `cost` for the slack of each row.

    `known` marks the rows whose slack is the correcting function, and `correcting.points` holds
    those rows alone. `margin` is what y f(x) must reach before slack.
    """

    def __init__(
        self,
        decision: KernelSpace,
        y: Floats,
        cost: Floats,
        *,
        correcting: KernelSpace | None = None,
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
        self.sign: Floats = SIGN[self.group]
        self.taught: Floats = TAUGHT[self.group]
        self.edges = np.searchsorted(self.group, np.arange(5))
        self._known_row = (np.cumsum(known) - 1)[self.row]

        ordinary, limit = self.group == ORDINARY, (y * cost)[self.row]
        self.lower = np.where(ordinary, np.minimum(limit, 0), 0)
        self.upper = np.where(ordinary, np.maximum(limit, 0), np.inf)
        self.linear: Floats = -self.sign * (y * margin)[self.row]
        # Here tau = alpha + beta - cost is zero, so the gradient is `linear`.
        self.origin = np.where(self.group == BETA, cost[self.row], 0)

    def group_edges(self, variables: Ints) -> Ints:
        """Return where each group starts among sorted `variables`, and where the last ends."""
        return np.searchsorted(variables, self.edges)

    def hessian(self, variables: Ints, workspace: Floats) -> Floats:
        """Return the block of H for sorted `variables`, built at the start of `workspace`."""
        _, positive, negative, beta, size = self.group_edges(variables)
        block = workspace[: size * size].reshape(size, size)
        block.fill(0)
        self.decision.add_matrix(self.row[variables[:beta]], block[:beta, :beta])
        block[negative:beta, :negative] *= -1
        block[:negative, negative:beta] *= -1
        if self.correcting:
            rows = self._known_row[variables[positive:]]
            self.correcting.add_matrix(rows, block[positive:, positive:])
        return block

    def hessian_times(self, change: Floats) -> Floats:
        """Return H @ change, at a cost that follows the number of rows that changed."""
        product = self.sign * self.decision.times(self.row, self.sign * change)
        if self.correcting and self.known.any():
            taught = self.group != ORDINARY
            product[taught] += self.correcting.times(self._known_row[taught], change[taught])
        return product

    def gradient(self, values: Floats) -> Floats:
        return self.linear + self.hessian_times(values - self.origin)

    def free(self, values: Floats) -> Bools:
        return (self.lower < values) & (values < self.upper)

    def feasible_multiple(self, alpha: Floats, beta: Floats) -> Floats | None:
        """Scale another problem's solution into a point of this one, or return None."""
        values = np.where(self.group == BETA, beta[self.row], alpha[self.row])
        values *= np.where(self.group == ORDINARY, self.y[self.row], 1)
        total = self.origin.sum()
        if not self.taught @ values:
            return None
        values = np.clip(values * total / (self.taught @ values), self.lower, self.upper)
        return values if abs(self.sign @ values) < 1e-13 * total else None

    def alpha(self, values: Floats) -> Floats:
        return np.abs(_sum_by_row(self.row, self.sign * values))

    def beta(self, values: Floats) -> Floats:
        return _sum_by_row(self.row, (self.group == BETA) * values)


def _sum_by_row(rows: Ints, values: Floats) -> Floats:
    return np.bincount(rows, values).astype(np.float64, copy=False)
