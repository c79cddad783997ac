"""A study's finished model: raw feature values in; labels, probabilities and warnings out."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lupi_core.arrays import Bools, Floats, Ints, Labels
from lupi_core.calibration import calibrated, class_scores
from lupi_core.lvq import PrototypeClassifier
from lupi_core.scaling import Standardiser
from lupi_core.teaching import Distilled, ExtendedGMLVQ, TransformedBasis

# The share of its own training rows that a model finds unfamiliar.
UNFAMILIAR_SHARE = 0.005


class Assessment(NamedTuple):
    codes: Ints  # indices into the model's classes
    probabilities: Floats
    nearest: Ints | None  # None for a model without prototypes
    unfamiliar: Bools


@dataclass
class Familiarity:
    """An ellipsoid around the training rows, by Mahalanobis distance."""

    mean: Floats
    whitening: Floats
    limit: float

    @classmethod
    def of(cls, X: Floats) -> "Familiarity":
        scaler = Standardiser().fit(X)
        scaled = scaler.transform(X)
        variances, axes = np.linalg.eigh(scaled.T @ scaled / len(X))
        whitening = (axes / np.sqrt(variances.clip(1e-6))).T / scaler.scale_
        region = cls(scaler.mean_, whitening, np.inf)
        region.limit = float(np.quantile(region.distances(X), 1 - UNFAMILIAR_SHARE))
        return region

    def distances(self, X: Floats) -> Floats:
        whitened = self.whitening @ (X - self.mean).T
        squared: Floats = np.einsum("ij,ij->j", whitened, whitened)
        return squared


@dataclass
class Labeller:
    """A classifier with its scaling, calibration, column names and origin.

    The label is the class with the greatest probability times `class_values`, which are all 1
    unless the model was asked for the least balanced error.
    """

    features: list[str]
    classes: list[Any]
    scaler: Standardiser
    classifier: Any
    calibration: Floats
    class_values: Floats
    familiarity: Familiarity
    origin: dict[str, Any] = field(default_factory=dict)

    @property
    def classes_(self) -> Labels:
        return np.array(self.classes)

    @property
    def prototype_model(self) -> PrototypeClassifier | None:
        """The LVQ model inside, whose prototypes lie in the space of `basis`."""
        inner = self.classifier
        if isinstance(inner, ExtendedGMLVQ):
            inner = inner.gmlvq_
        elif isinstance(inner, Distilled):
            inner = inner.student_
        elif isinstance(inner, TransformedBasis):
            inner = inner.classifier_
        return inner if isinstance(inner, PrototypeClassifier) else None

    def basis(self, X: Floats) -> Floats:
        """Return rows of raw feature values as the innermost classifier sees them."""
        scaled = self.scaler.transform(X)
        if isinstance(self.classifier, TransformedBasis):
            return self.classifier.in_basis(scaled)
        return scaled

    def assess(self, X: ArrayLike) -> Assessment:
        """Judge rows (n, m) of finite values, whose columns are `features` in that order."""
        rows = np.asarray(X, dtype=np.float64)
        nearest = None
        if self.prototype_model is None:
            scores = class_scores(self.classifier, self.scaler.transform(rows))
        else:
            scores, nearest = self.prototype_model.scores_and_nearest(self.basis(rows))
        probabilities = calibrated(scores, self.calibration)
        return Assessment(
            codes=(probabilities * self.class_values).argmax(axis=1),
            probabilities=probabilities,
            nearest=nearest,
            unfamiliar=self.familiarity.distances(rows) > self.familiarity.limit,
        )

    def predict(self, X: ArrayLike) -> Labels:
        return self.classes_[self.assess(X).codes]

    def predict_proba(self, X: ArrayLike) -> Floats:
        return self.assess(X).probabilities
