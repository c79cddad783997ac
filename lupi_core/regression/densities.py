"""A probability density of a quantity for each row."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lupi_core.arrays import Bools, Floats, Ints

FRAME = 4  # columns of a table before its components
_LEAST_MASS = 1e-5


def _mixtures() -> Any:
    """Import numba late, since a model of classes predicts without it."""
    from lupi_core.regression import mixtures

    return mixtures


@dataclass(frozen=True)
class Densities:
    """For each row, a mixture of Student's t in ``arcsinh((y - centre) / scale)``, within bounds.

    Attributes
    ----------
    table : ndarray of shape (n_rows, 4 + 3 * n_components)
        The centre, the scale and the two bounds; then the components' centres, widths and shares.

    Examples
    --------
    >>> one = Densities(np.array([[5, 1, 0, 100, 0, 0.1, 1]], float))
    >>> one.quantiles([0.16, 0.5, 0.84]).round(2).tolist()
    [[4.89, 5.0, 5.11]]
    """

    table: Floats

    def __len__(self) -> int:
        return len(self.table)

    def quantiles(self, levels: ArrayLike) -> Floats:
        """Return each row's quantiles at these levels from 0 to 1, as (n_rows, n_levels)."""
        return self._unwarped(_mixtures().quantiles(*self._compiled, self._for_each(levels)))

    def cdf(self, points: ArrayLike) -> Floats:
        """Return the probability below each point. Each row may have points of its own."""
        return self._evaluated(points)[0]

    def pdf(self, points: ArrayLike) -> Floats:
        """Return the density at each point. Each row may have points of its own."""
        return self._evaluated(points)[1]

    def between(self, edges: ArrayLike) -> Floats:
        """Return the probabilities below, between and above rising edges."""
        return np.diff(self.cdf(edges), prepend=0, append=1).clip(0)

    def on_grid(self, grid: ArrayLike) -> Floats:
        """Return the mean density around each point of a rising grid.

        So no narrow peak falls between points, and the trapezoid rule gives the probability
        that the grid spans.

        Parameters
        ----------
        grid : array-like of shape (n_points,)
            Values of the quantity.

        Returns
        -------
        ndarray of shape (n_rows, n_points)
        """
        points = np.asarray(grid, float)
        if points.ndim != 1 or len(points) < 2 or not (np.diff(points) > 0).all():
            raise ValueError("a grid must be two or more numbers, each above the one before")
        edges = np.r_[points[0], (points[1:] + points[:-1]) / 2, points[-1]]
        below, heights = self._evaluated(edges)
        masses = np.diff(below)
        # In a far tail, the difference of two probabilities is mostly rounding.
        is_slight = masses < _LEAST_MASS
        return np.where(is_slight, (heights[:, 1:] + heights[:, :-1]) / 2, masses / np.diff(edges))

    def peaks(self) -> tuple[Floats, Bools]:
        """Return each row's mode, and whether a deep valley cuts off a tenth of its density."""
        modes, rivals = _mixtures().peaks(*self._compiled)
        return self._unwarped(modes[:, None])[:, 0], rivals

    def heaviest(self) -> Ints:
        """Return the component with the greatest share of each row."""
        return np.asarray(np.hsplit(self.table[:, FRAME:], 3)[2].argmax(axis=1))

    def corrected(self, correction: Floats) -> Self:
        """Map the centres c to ``a + b * c`` and multiply the widths by w, given (a, b, w)."""
        table, (shift, slope, stretch) = self.table.copy(), correction
        centres, widths, _ = np.hsplit(table[:, FRAME:], 3)
        centres[:] = shift + slope * centres
        widths *= stretch
        return replace(self, table=table)

    @cached_property
    def _compiled(self) -> tuple[NDArray[np.float32], Floats]:
        shape = len(self), 3, (self.table.shape[1] - FRAME) // 3
        parts = self.table[:, FRAME:].astype(np.float32, order="C").reshape(shape)
        centre, scale = self.table[:, :2].T[:, :, None]
        limits = np.ascontiguousarray(np.arcsinh((self.table[:, 2:FRAME] - centre) / scale))
        _mixtures().restore_shares(parts, limits)
        return parts, limits

    def _evaluated(self, points: ArrayLike) -> tuple[Floats, Floats]:
        frames = self.table[:, :2]
        # One model gives all its rows one curve, so common points are warped once.
        centre, scale = (frames[:1] if (frames == frames[:1]).all() else frames).T[:, :, None]
        offsets = np.asarray(points, float) - centre
        warped = self._for_each(np.arcsinh(offsets / scale))
        below, heights = _mixtures().evaluate(*self._compiled, warped)
        heights /= np.hypot(offsets, scale)
        return below, heights

    def _for_each(self, values: ArrayLike) -> Floats:
        values = np.atleast_1d(np.asarray(values, float))
        return np.array(np.broadcast_to(values, (len(self), values.shape[-1])), order="C")

    def _unwarped(self, warped: Floats) -> Floats:
        centre, scale, low, high = self.table[:, :FRAME].T[:, :, None]
        return np.asarray((centre + scale * np.sinh(warped)).clip(low, high))
