"""Predictions for rows that the model was not fitted on. Every score is a function of these."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from lupi_core.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class HeldOut:
    """The truth and the predictions, row for row. Classes are codes from 0 up.

    Attributes
    ----------
    truth, labels : arrays of shape (n_rows,)
    probabilities : array of shape (n_rows, n_classes), optional
    shares : array of shape (n_rows, n_classes), optional
        Of the votes, where the truth is their majority.
    weight, group : arrays of shape (n_rows,), optional
        Rows of one group are not counted as independent.
    """

    truth: Ints
    labels: Ints
    probabilities: Floats | None = None
    shares: Floats | None = None
    weight: Floats | None = None
    group: Ints | None = None

    def __len__(self) -> int:
        return len(self.truth)

    def __getitem__(self, rows: Bools | Ints) -> Self:
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(self, **{name: a[rows] for name, a in arrays.items() if a is not None})

    @property
    def weights(self) -> Floats:
        return np.ones(len(self)) if self.weight is None else self.weight

    @property
    def p(self) -> Floats:
        """The probabilities, for a score that cannot do without them."""
        if self.probabilities is None:
            raise ValueError("these predictions have no probabilities")
        return self.probabilities
