"""Turning a classifier's scores into probabilities."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.linear_model import LogisticRegression
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from lupi_core.arrays import Floats, Ints, Labels, check_privileged
from lupi_core.evaluation.splits import fold_numbers
from lupi_core.lvq import GMLVQ
from lupi_core.parameters import require_at_least
from lupi_core.teaching.basis import fit_with


def class_scores(classifier: Any, X: Floats) -> Floats:
    """Return any classifier's score for each class, (n, K)."""
    if not hasattr(classifier, "decision_function"):
        return np.asarray(classifier.predict_proba(X))
    scores = np.asarray(classifier.decision_function(X))
    return scores if scores.ndim == 2 else np.column_stack([-scores, scores]) / 2


def fit_calibration(scores: Floats, codes: Ints) -> Floats:
    """Regress the classes on scores of held-out rows. Returns weights over intercepts, (K+1, K)."""
    spread = scores.std() or 1.0
    fitted = LogisticRegression(C=100, max_iter=1000).fit(scores / spread, codes)
    weights: Floats = np.vstack([fitted.coef_.T / spread, fitted.intercept_])
    return weights if weights.shape[1] > 1 else np.hstack([-weights, weights]) / 2


def calibrated(scores: Floats, calibration: Floats) -> Floats:
    """Return probabilities (n, K)."""
    # A class to a row, since NumPy is slow along a short last axis.
    odds = calibration[:-1].T @ scores.T + calibration[-1][:, None]
    odds = np.exp(odds - odds.max(axis=0))
    probabilities: Floats = (odds / odds.sum(axis=0)).T
    return probabilities


class Calibrated(ClassifierMixin, BaseEstimator):
    """A classifier with probabilities, learned from its scores on held-out training folds.

    Parameters
    ----------
    classifier : any classifier, which is passed `privileged` if it takes it; `GMLVQ` by default.
    folds : stratified folds. Every class needs two rows.
    """

    def __init__(self, classifier: Any = None, folds: int = 5) -> None:
        self.classifier = classifier
        self.folds = folds

    def fit(self, X: ArrayLike, y: ArrayLike, privileged: ArrayLike | None = None) -> Self:
        require_at_least("folds", self.folds, 2, Integral)
        rows, labels = validate_data(self, X, y, dtype=np.float64, ensure_min_samples=2)
        check_classification_targets(labels)
        self.classes_, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        if sizes.min() < 2:
            raise ValueError(f"class {self.classes_[sizes.argmin()]} has one row, and needs two")
        extra, _ = check_privileged(privileged, len(rows))
        template = GMLVQ(random_state=0) if self.classifier is None else self.classifier

        def fit_on(chosen: Any) -> Any:
            given = None if privileged is None else extra[chosen]
            return fit_with(clone(template), rows[chosen], labels[chosen], given)

        numbers = fold_numbers(codes, self.folds, seed=0)
        scores = np.empty((len(rows), len(self.classes_)))
        for fold in np.unique(numbers):
            scores[numbers == fold] = class_scores(fit_on(numbers != fold), rows[numbers == fold])
        self.classifier_ = fit_on(slice(None))
        self.calibration_ = fit_calibration(scores, codes)
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=np.float64, reset=False)
        return calibrated(class_scores(self.classifier_, rows), self.calibration_)

    def predict(self, X: ArrayLike) -> Labels:
        likeliest = self.predict_proba(X).argmax(axis=1)
        labels: Labels = self.classes_[likeliest]
        return labels
