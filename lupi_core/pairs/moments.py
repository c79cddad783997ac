"""Means and covariances that are summed block by block."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np
from numpy.typing import NDArray

from lupi_core.arrays import Floats


@dataclass(frozen=True)
class Moments:
    """Count, mean and centred scatter matrix of some rows. Adding two pools their rows."""

    count: int
    mean: Floats
    scatter: Floats

    @classmethod
    def of(cls, block: Floats) -> Moments:
        count, m = block.shape
        if count == 0:
            return cls(0, np.zeros(m), np.zeros((m, m)))
        # Measuring from a row makes the scatter of a constant column exactly zero.
        centred = block - block[0]
        shift = np.ones(count) @ centred / count
        centred -= shift
        return cls(count, block[0] + shift, centred.T @ centred)

    def __add__(self, other: Moments) -> Moments:
        if not (self.count and other.count):
            return self if self.count else other
        count, gap = self.count + other.count, other.mean - self.mean
        between = np.outer(gap, gap) * (self.count * other.count / count)
        mean = self.mean + gap * (other.count / count)
        return Moments(count, mean, self.scatter + other.scatter + between)

    def columns(self, chosen: slice) -> Moments:
        return Moments(self.count, self.mean[chosen], self.scatter[chosen, chosen])

    @property
    def varying(self) -> NDArray[np.bool_]:
        """Which columns differ between rows by more than rounding."""
        spread = np.sqrt(self.scatter.diagonal() / max(self.count, 1))
        return spread > np.finfo(float).eps * np.abs(self.mean)


def pool(moments: Iterable[Moments]) -> Moments:
    return reduce(add, moments)
