"""Generalised distillation (Lopez-Paz, Bottou, Schölkopf & Vapnik 2016)."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.linear_model import LogisticRegression
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from lupi_core.arrays import Floats, Labels, check_privileged
from lupi_core.lvq import GMLVQ
from lupi_core.parameters import require_at_least
from lupi_core.scaling import Standardiser

# Classes less probable than this are left out of a row's soft label, to save time.
_FAINTEST = 0.01


class Distilled(ClassifierMixin, BaseEstimator):
    """A student that sees only X learns the probabilities of a teacher that also sees Z.

    The teacher labels every row that has privileged data, so this pays where labels are few.

    Parameters
    ----------
    student : a classifier that takes `sample_weight`; `GMLVQ` by default. The fit is `student_`.
    teacher : a classifier with `predict_proba`; logistic regression by default.
    imitation : from 0 to 1, the weight of the teacher against a row's own label.
    unlabelled : the value in y that marks a row with no label, if there is one.
    """

    def __init__(
        self,
        student: Any = None,
        teacher: Any = None,
        imitation: float = 0.5,
        unlabelled: Any = None,
    ) -> None:
        self.student = student
        self.teacher = teacher
        self.imitation = imitation
        self.unlabelled = unlabelled

    def fit(self, X: ArrayLike, y: ArrayLike, privileged: ArrayLike | None = None) -> Self:
        require_at_least("imitation", self.imitation, 0)
        if self.imitation > 1:
            raise ValueError(f"imitation must be at most 1, not {self.imitation!r}")
        rows, labels = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(labels)
        extra, known = check_privileged(privileged, len(rows))
        labelled = labels != self.unlabelled
        self.classes_ = np.unique(labels[labelled])
        targets = (labels[:, None] == self.classes_).astype(np.float64)

        if len(np.unique(labels[labelled & known])) > 1:
            both = Standardiser(cap=4).fit_transform(np.hstack([rows, extra])[known])
            teacher = LogisticRegression() if self.teacher is None else clone(self.teacher)
            teacher.fit(both[labelled[known]], labels[labelled & known])
            soft = np.zeros((len(both), len(self.classes_)))
            soft[:, np.searchsorted(self.classes_, teacher.classes_)] = teacher.predict_proba(both)
            trust = np.where(labelled[known], self.imitation, 1.0)[:, None]
            targets[known] = trust * soft + (1 - trust) * targets[known]

        # A soft label is the same row under each class, weighted.
        row, code = np.nonzero((targets > _FAINTEST) | (labels[:, None] == self.classes_))
        student = GMLVQ(random_state=0) if self.student is None else clone(self.student)
        weights = targets[row, code].clip(_FAINTEST)
        self.student_ = student.fit(rows[row], self.classes_[code], sample_weight=weights)
        return self

    def predict(self, X: ArrayLike) -> Labels:
        check_is_fitted(self)
        labels: Labels = self.student_.predict(validate_data(self, X, reset=False))
        return labels

    def decision_function(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        scores: Floats = self.student_.decision_function(validate_data(self, X, reset=False))
        return scores
