"""How far a point is from the optimum of the dual, and the offsets b and d that it implies."""

import numpy as np

from lupi_core.arrays import Floats
from lupi_core.svm.dual import BETA, NEGATIVE, ORDINARY, POSITIVE, Dual
from lupi_core.svm.line_search import FAMILY_GROUPS, FAMILY_MOVES


class Extremes:
    """Each group's least gradient that can rise (`low`) and greatest that can fall (`high`).

    At the optimum, high <= -(b sign + d taught) <= low in every group.
    """

    def __init__(self, dual: Dual, values: Floats, gradient: Floats) -> None:
        self.low, self.high = np.full(4, np.inf), np.full(4, -np.inf)
        rising = np.where(values < dual.upper, gradient, np.inf)
        falling = np.where(values > dual.lower, gradient, -np.inf)
        variables = []
        for group, (start, stop) in enumerate(zip(dual.edges, dual.edges[1:], strict=False)):
            if start < stop:
                least = start + rising[start:stop].argmin()
                greatest = start + falling[start:stop].argmax()
                self.low[group], self.high[group] = rising[least], falling[greatest]
                variables += [least, greatest]
        self.variables = np.array(variables, dtype=np.int64)

    @property
    def violation(self) -> float:
        """The steepest descent along any of the sparsest feasible directions."""
        slopes = np.where(FAMILY_MOVES > 0, self.low[FAMILY_GROUPS], 0)
        slopes = np.where(FAMILY_MOVES < 0, self.high[FAMILY_GROUPS], slopes)
        return -float((FAMILY_MOVES * slopes).sum(axis=1).min())

    def intercepts(self) -> tuple[float, float]:
        """Return b and d, each from the middle of the range that optimality leaves it."""
        low, high = self.low, self.high

        def least_b(low: Floats, high: Floats) -> list[float]:
            """Lower bounds on b, once d is eliminated; swap the arguments for upper ones."""
            return [
                -low[ORDINARY],
                (high[NEGATIVE] - low[POSITIVE]) / 2,
                high[BETA] - low[POSITIVE],
                high[NEGATIVE] - low[BETA],
            ]

        b = _middle(max(least_b(low, high)), min(least_b(high, low)))
        shift = np.array([b, -b, 0])
        return b, -_middle((high[POSITIVE:] + shift).max(), (low[POSITIVE:] + shift).min())


def _middle(*ends: float) -> float:
    finite = [end for end in ends if np.isfinite(end)]
    return float(np.mean(finite)) if finite else 0.0


def reduced_gradient(dual: Dual, values: Floats, gradient: Floats) -> Floats:
    """Return the gradient less the part that the equalities absorb, judged by the free variables.

    Slopes along feasible directions are unchanged, but groups can now be compared.
    """
    free = dual.free(values)
    normals = np.column_stack([dual.sign, dual.taught])
    absorbed: Floats = normals @ np.linalg.lstsq(normals[free], gradient[free])[0]
    return gradient - absorbed
