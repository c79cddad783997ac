"""Generalised distillation (Lopez-Paz, Bottou, Schölkopf & Vapnik 2016)."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone

import lupi_core
from lupi_core.arrays import Floats, Labels, check_privileged, check_weights
from lupi_core.checks.fitted import fitted_classes, fitted_classifier, fitted_width
from lupi_core.checks.parameters import constructor, require_share
from lupi_core.checks.validation import new_rows, training_examples
from lupi_core.glossary import documented
from lupi_core.model.scaling import Standardiser
from lupi_core.routing import PassesMetadata, fit_with, require_taken, taken_by

# Classes less probable than this are left out of a row's soft label, to save time.
_MIN_PROBABILITY = 0.01


@constructor()
class Distilled(PassesMetadata, ClassifierMixin, BaseEstimator):
    """A student that sees only X learns the probabilities of a teacher that also sees Z.

    The teacher labels every row that has privileged data, so this pays where labels are few.

    Parameters
    ----------
    student : classifier, default=None
        Any classifier that takes `sample_weight`. None is ``GMLVQ(random_state=0)``.
    teacher : classifier, default=None
        Any classifier with `predict_proba`. None is logistic regression.
    imitation : float, default=0.5
        From 0 to 1, the weight of the teacher's probabilities against a row's own label.
    unlabelled : object, default=None
        The value in y that marks a row with no label, if there is one.

    Attributes
    ----------
    student_ : classifier
        The fitted student, which makes all predictions.
    classes_ : ndarray of shape (n_classes,)
        The sorted classes.

    References
    ----------
    Lopez-Paz, Bottou, Schölkopf & Vapnik (2016), "Unifying distillation and privileged
    information", ICLR.

    Examples
    --------
    Ten labels for each species of iris, with the petals as privileged columns:

    >>> import numpy as np
    >>> from sklearn.datasets import load_iris
    >>> from lupi_core import Distilled
    >>> X, y = load_iris(return_X_y=True)
    >>> few = np.where(np.arange(150) % 5 == 0, y, -1)
    >>> model = Distilled(unlabelled=-1).fit(X[:, :2], few, privileged=X[:, 2:])
    >>> model.predict([[5.0, 3.6]]).tolist()
    [0]
    """

    student: Any = None
    teacher: Any = None
    imitation: float = 0.5
    unlabelled: Any = None

    def takes_metadata(self, name: str) -> bool:
        """Say whether `fit` takes the item `name`."""
        return name in ("privileged", "sample_weight")

    @documented
    def fit(
        self, X: ArrayLike, y: ArrayLike, privileged: ArrayLike | None = None, **metadata: Any
    ) -> Self:
        """Fit the teacher on the labelled rows, and the student on the teacher's probabilities.

        Parameters
        ----------
        y : array-like of shape (n_rows,)
            Their classes, or `unlabelled`.
        **metadata : array-like of shape (n_rows,)
            Only `sample_weight`, for the student and, if it takes weights, the teacher.
        """
        # Imported here, since prediction does not need it.
        from sklearn.linear_model import LogisticRegression

        require_share("imitation", self.imitation)
        rows, labels = training_examples(self, X, y)
        extra, known = check_privileged(privileged, len(rows))
        weights = check_weights(require_taken(self, metadata).get("sample_weight"), len(rows))
        labelled = labels != self.unlabelled
        self.classes_ = np.unique(labels[labelled])
        targets = (labels[:, None] == self.classes_).astype(np.float64)

        if len(np.unique(labels[labelled & known])) > 1:
            both = Standardiser(cap=4).fit_transform(np.hstack([rows, extra])[known])
            teacher = LogisticRegression() if self.teacher is None else clone(self.teacher)
            weighing = taken_by(teacher, {"sample_weight": weights[labelled & known]})
            fit_with(teacher, both[labelled[known]], labels[labelled & known], **weighing)
            soft = np.zeros((len(both), len(self.classes_)))
            soft[:, np.searchsorted(self.classes_, teacher.classes_)] = teacher.predict_proba(both)
            trust = np.where(labelled[known], self.imitation, 1.0)[:, None]
            targets[known] = trust * soft + (1 - trust) * targets[known]

        # A soft label is the same row under each class, weighted.
        row, code = np.nonzero((targets > _MIN_PROBABILITY) | (labels[:, None] == self.classes_))
        student = lupi_core.GMLVQ(random_state=0) if self.student is None else clone(self.student)
        weights = weights[row] * targets[row, code].clip(_MIN_PROBABILITY)
        self.student_ = fit_with(student, rows[row], self.classes_[code], sample_weight=weights)
        # A class whose rows all have zero weight is unknown to the student.
        self.classes_ = self.student_.classes_
        return self

    def predict(self, X: ArrayLike) -> Labels:
        """Return the student's class for each row of X, of shape (n_rows,)."""
        rows = new_rows(self, X)
        labels: Labels = self.student_.predict(rows)
        return labels

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return the student's scores: (n_rows, n_classes), or (n_rows,) for two classes."""
        rows = new_rows(self, X)
        scores: Floats = self.student_.decision_function(rows)
        return scores

    def check_fitted_arrays(self) -> None:
        """Raise ValueError unless the fitted attributes are valid and agree with each other."""
        fitted_classifier(self, self.student_, fitted_width(self), fitted_classes(self))
