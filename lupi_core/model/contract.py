"""What every model's estimator offers, whatever its method and its target."""

from dataclasses import dataclass
from typing import Protocol

from lupi_core.arrays import Aligned, Floats, Ints, Labels
from lupi_core.inputs import Inputs


@dataclass(frozen=True)
class Judgement(Aligned):
    """An estimator's predictions.

    Attributes
    ----------
    labels : ndarray of shape (n_rows,)
        The single best answer, such as the index of a class.
    probabilities : ndarray of shape (n_rows, n_columns) or None
        The distribution of the target, in the form that the target reads.
    nearest : ndarray of shape (n_rows,) or None
        The nearest prototype, if the estimator has any.
    """

    labels: Labels
    probabilities: Floats | None = None
    nearest: Ints | None = None

    @property
    def p(self) -> Floats:
        """The probabilities, for a use that cannot do without them."""
        if self.probabilities is None:
            raise ValueError("these predictions have no probabilities")
        return self.probabilities


class Estimator(Protocol):
    """Takes raw inputs: any scaling and calibration is its own affair."""

    @property
    def n_features_in_(self) -> int: ...

    @property
    def takes_gaps(self) -> bool:
        """Whether a row may lack features."""

    def judge(self, inputs: Inputs) -> Judgement: ...
