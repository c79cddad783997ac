"""A classifier of standardised features, made to take raw ones and to give probabilities."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags, get_tags

from lupi_core.arrays import Floats, Ints, Labels
from lupi_core.checks.fitted import fitted_floats, require
from lupi_core.model.calibration import calibrated, class_scores
from lupi_core.model.scaling import Standardiser


@dataclass
class Scaled:
    """A fitted scaler, classifier and calibration, applied in turn.

    Without a calibration, the probabilities are the classifier's own.
    """

    scaler: Standardiser
    classifier: Any
    calibration: Floats | None = None

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.classifier)

    @property
    def classes_(self) -> Labels:
        return np.asarray(self.classifier.classes_)

    @property
    def n_features_in_(self) -> int:
        return int(self.scaler.n_features_in_)

    @property
    def prototype_labels_(self) -> Labels | None:
        return getattr(self._innermost, "prototype_labels_", None)

    @property
    def _innermost(self) -> Any:
        wrapped = (getattr(self.classifier, n, None) for n in ("gmlvq_", "student_", "classifier_"))
        return next(filter(None, wrapped), self.classifier)

    def standardised(self, inputs: ArrayLike) -> Floats:
        """Scale the rows. For a classifier that takes no gaps, a missing value is the mean."""
        scaled = self.scaler.transform(np.asarray(inputs))
        return scaled if get_tags(self).input_tags.allow_nan else np.nan_to_num(scaled)

    def predict(self, inputs: ArrayLike) -> Ints:
        return np.asarray(self.classifier.predict(self.standardised(inputs)))

    def scores(self, inputs: ArrayLike) -> Floats:
        return class_scores(self.classifier, self.standardised(inputs))

    def probabilities_and_nearest(self, inputs: ArrayLike) -> tuple[Floats, Ints | None]:
        if self.calibration is None:
            own = self.classifier.predict_proba(self.standardised(inputs))
            return np.asarray(own, dtype=np.float64), None
        if self.prototype_labels_ is None:
            return calibrated(self.scores(inputs), self.calibration), None
        rows = self.standardised(inputs)
        if hasattr(self.classifier, "in_basis"):
            rows = self.classifier.in_basis(rows)
        scores, nearest = self._innermost.scores_and_nearest(rows)
        return calibrated(scores, self.calibration), nearest

    def check_fitted_arrays(self) -> None:
        width = getattr(self.classifier, "n_features_in_", self.n_features_in_)
        require(self, width == self.n_features_in_, "the scaler and the classifier differ in width")
        fitted_floats(self, "calibration", len(self.classes_) + 1, len(self.classes_))
