"""Predictions for rows that the model was not fitted on. Every score is a function of these."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from lupi_core.arrays import Aligned, Floats, Ints, Labels

# Of classes, of either kind of target, and of a quantity.
Goal = Literal[
    "error", "balanced_error", "log_loss", "crps", "scatter", "outliers", "bias", "cde_loss"
]
SHARES = ("error", "balanced_error", "outliers")  # the scores that are shares of the rows

# Probabilities are clipped, so that a zero cannot make the mean log loss infinite.
_LEAST_PROBABILITY = 1e-15


@dataclass(frozen=True)
class HeldOut(Aligned):
    """The truth and the predictions, row for row. Classes are codes from 0 up.

    Scores and their intervals need only `losses` and `row_shares`, which another kind of target
    overrides.

    Attributes
    ----------
    truth, labels : arrays of shape (n_rows,)
    probabilities : array of shape (n_rows, n_classes), optional
    shares : array of shape (n_rows, n_classes), optional
        Of the votes, where the truth is their majority.
    weight, group : arrays of shape (n_rows,), optional
        Rows of one group are not counted as independent.
    """

    truth: Labels
    labels: Labels
    probabilities: Floats | None = None
    shares: Floats | None = None
    weight: Floats | None = None
    group: Ints | None = None

    @property
    def weights(self) -> Floats:
        return np.ones(len(self)) if self.weight is None else self.weight

    @property
    def p(self) -> Floats:
        """The probabilities, for a score that cannot do without them."""
        if self.probabilities is None:
            raise ValueError("these predictions have no probabilities")
        return self.probabilities

    @property
    def outcomes(self) -> Floats:
        """What the probabilities estimate: the shares of the votes, or 1 for the true class."""
        return np.eye(self.p.shape[1])[self.truth] if self.shares is None else self.shares

    def losses(self, goal: Goal) -> Floats:
        """Give each row's loss. With votes, the log loss is the cross-entropy of their shares."""
        if goal != "log_loss":
            return np.asarray(self.labels != self.truth, dtype=np.float64)
        surprise = -np.log(self.p.clip(_LEAST_PROBABILITY))
        if self.shares is None:
            return np.asarray(surprise[np.arange(len(self)), self.truth])
        return np.asarray((self.shares * surprise).sum(axis=1))

    def row_shares(self, goal: Goal = "error") -> Floats:
        """Give each row's share of a score. In the balanced error, every class has the same."""
        weights = self.weights
        if goal == "balanced_error":
            weights = weights / np.bincount(self.truth, weights)[self.truth]
        return np.asarray(weights / weights.sum())

    def limits(self, goal: Goal) -> tuple[float, float]:
        """Give the least and the most that a score can be."""
        return 0, 1 if goal in SHARES else np.inf

    def score(self, goal: Goal) -> float:
        return float(self.row_shares(goal) @ self.losses(goal))
