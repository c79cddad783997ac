"""From an estimator's class probabilities to labels."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.utils import get_tags

from lupi_core.arrays import Floats
from lupi_core.checks.fitted import fitted_floats, require
from lupi_core.inputs import Inputs
from lupi_core.model.calibration import calibrated
from lupi_core.model.contract import Judgement

if TYPE_CHECKING:
    from lupi_core.protocol.dataset import Dataset


def log_probabilities(probabilities: Floats) -> Floats:
    return np.asarray(np.log(probabilities.clip(1e-300)))


@dataclass
class Decider:
    """The `Estimator` of a model of classes.

    Attributes
    ----------
    classifier : classifier
        Has `probabilities_and_nearest` and `prototype_labels_`, and takes raw inputs.
    class_values : ndarray of shape (n_classes,)
        The label is the class with the greatest probability times this. They are all 1 unless
        the model was asked for the least balanced error.
    correction : ndarray of shape (n_classes + 1, n_classes) or None
        A recalibration of the log probabilities, for another survey.
    """

    classifier: Any
    class_values: Floats
    correction: Floats | None = None

    @property
    def n_features_in_(self) -> int:
        return int(self.classifier.n_features_in_)

    @property
    def takes_gaps(self) -> bool:
        return bool(get_tags(self.classifier).input_tags.allow_nan)

    def judge(self, inputs: Inputs) -> Judgement:
        probabilities, nearest = self.classifier.probabilities_and_nearest(inputs)
        if self.correction is not None:
            probabilities = calibrated(log_probabilities(probabilities), self.correction)
        return Judgement((probabilities * self.class_values).argmax(axis=1), probabilities, nearest)

    def block_cost(self, parameters: Floats, rows: "Dataset") -> tuple[float, Floats]:
        """Give some labelled rows' summed loss and its gradient, for `refined`."""
        n_classes = len(self.class_values)
        shares = np.eye(n_classes)[rows.codes] if rows.votes is None else rows.shares
        cost, gradient = self.classifier.block_cost(parameters, rows.inputs, shares, rows.evidence)
        return cost, gradient

    def refined(self, cost: Callable[[Floats], tuple[float, Floats]], total_weight: float) -> Self:
        """Continue a fit to a sample on the whole table, given the sum of `block_cost` over it."""
        return replace(self, classifier=copy.deepcopy(self.classifier).refine(cost, total_weight))

    def check_fitted_arrays(self) -> None:
        n_classes = len(values := fitted_floats(self, "class_values", None))
        require(self, (values > 0).all(), "class_values must be positive")
        suits = hasattr(self.classifier, "probabilities_and_nearest")
        require(self, suits, f"a bare {type(self.classifier).__name__} gives no probabilities")
        same = np.array_equal(self.classifier.classes_, np.arange(n_classes))
        require(self, same, f"the classifier does not have the model's {n_classes} classes")
        if self.correction is not None:
            fitted_floats(self, "correction", n_classes + 1, n_classes)
