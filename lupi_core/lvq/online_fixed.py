"""The online rule for one shared matrix that is not learned, at O(Lm) a step.

Along the eigenvectors of Lambda the distance is a weighted sum of squares, and a prototype moves
along each of them by itself. (L is the number of prototypes, and m that of features.)
"""

import math

import numpy as np

from lupi_core.arrays import Floats, Ints
from lupi_core.compiling.jit import kernel
from lupi_core.compiling.lanes import LANES, least, load, padded, spread, store, where_less
from lupi_core.lvq.online_shared import class_masks


class FixedMatrix:
    """Prototypes in the eigenbasis of Lambda, one in each column, as the kernel lays them out."""

    def __init__(self, prototypes: Floats, prototype_codes: Ints, omega: Floats, X: Floats) -> None:
        values, self.axes = np.linalg.eigh(omega.T @ omega)
        self.values, self.rows, self.count = values.clip(0), X @ self.axes, len(prototypes)
        self.by_column = padded((prototypes @ self.axes).T)
        self.masks = class_masks(prototype_codes)
        self.masks[:, self.count :] = np.inf
        self.numbers = padded(np.arange(self.by_column.shape[1], dtype=np.float64)[None])

    @property
    def prototypes(self) -> Floats:
        return np.asarray(self.axes @ self.by_column[:, : self.count]).T

    def take_steps(self, codes: Ints, visits: Ints, rate: float, steepness: float) -> float:
        """Visit rows, and return their summed cost. Steepness 0 is the identity."""
        state = (self.by_column, self.values, self.masks, self.numbers)
        return _steps(self.rows, codes, visits, *state, rate, steepness)


@kernel(_nrt=False)
def _steps(
    rows: Floats,
    codes: Ints,
    visits: Ints,
    by_column: Floats,
    values: Floats,
    masks: Floats,
    numbers: Floats,
    rate: float,
    steepness: float,
) -> float:
    m, width = by_column.shape
    never, cost = spread(np.inf), 0.0
    for visit in range(len(visits)):
        row = visits[visit]
        near = far = never
        near_at = far_at = spread(0.0)
        for block in range(0, width, LANES):
            distance = spread(0.0)
            for k in range(m):
                offset = spread(rows[row, k]) - load(by_column, k, block)
                distance += spread(values[k]) * offset * offset
            number = load(numbers, 0, block)
            candidate = distance + load(masks, 2 * codes[row], block)
            near_at = where_less(candidate, near, number, near_at)
            near = where_less(candidate, near, candidate, near)
            candidate = distance + load(masks, 2 * codes[row] + 1, block)
            far_at = where_less(candidate, far, number, far_at)
            far = where_less(candidate, far, candidate, far)
        d_right, d_wrong = least(near), least(far)
        right = least(where_less(spread(d_right), near, never, near_at))
        wrong = least(where_less(spread(d_wrong), far, never, far_at))

        inverse = 1 / (d_right + d_wrong) if d_right + d_wrong > 1e-150 else 0.0
        loss, slope = (d_right - d_wrong) * inverse, 4 * rate * inverse * inverse
        if steepness:
            loss = 1 / (1 + math.exp(-steepness * loss))
            slope *= steepness * loss * (1 - loss)
        cost += loss
        for winner, factor in ((right, slope * d_wrong), (wrong, -slope * d_right)):
            # Whole vectors are written, since the next step's loads would wait for a single lane.
            block = int(winner) // LANES * LANES
            apart = load(numbers, 0, block) - spread(winner)
            factors = where_less(apart * apart, spread(0.5), spread(factor), spread(0.0))
            for k in range(m):
                at = load(by_column, k, block)
                pull = spread(values[k]) * (spread(rows[row, k]) - at)
                store(by_column, k, block, at + factors * pull)
    return cost
