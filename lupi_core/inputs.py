"""What a recipe makes of a table's rows, and an estimator is given."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lupi_core.arrays import Aligned, Floats


@dataclass(frozen=True)
class Inputs(Aligned):
    """The features' values, and what rides with them. As an array, it is the values.

    Attributes
    ----------
    values : ndarray of shape (n_rows, n_features)
        In the table's own units, with NaN for a missing one.
    errors : ndarray or None
        Their measurement errors, where the table gives them.
    """

    values: Floats
    errors: Floats | None = None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(self.values, dtype, copy=copy)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape
