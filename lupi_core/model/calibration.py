"""Turning a classifier's scores into probabilities."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone

import lupi_core
from lupi_core.arrays import Floats, Ints, Labels, check_privileged, check_weights
from lupi_core.checks.fitted import fitted_classes, fitted_classifier, fitted_floats, fitted_width
from lupi_core.checks.parameters import constructor, require_at_least
from lupi_core.checks.validation import new_rows, training_examples
from lupi_core.glossary import documented
from lupi_core.protocol.splits import fold_numbers
from lupi_core.routing import PassesMetadata, fit_with, require_taken, taken_by, takes


def class_scores(classifier: Any, X: Floats) -> Floats:
    """Return any classifier's score for each class, of shape (n_rows, n_classes)."""
    if not hasattr(classifier, "decision_function"):
        return np.asarray(classifier.predict_proba(X))
    scores = np.asarray(classifier.decision_function(X))
    return scores if scores.ndim == 2 else np.column_stack([-scores, scores]) / 2


def fit_calibration(scores: Floats, codes: Ints, weight: Floats | None = None) -> Floats:
    """Fit a multinomial logistic regression of the classes on out-of-fold scores.

    Returns its coefficients above its intercepts, of shape (n_classes + 1, n_classes).
    """
    # Imported here, since prediction does not need it.
    from sklearn.linear_model import LogisticRegression

    if not np.array_equal(np.unique(codes), np.arange(scores.shape[1])):
        raise ValueError(f"calibration needs rows of each of the {scores.shape[1]} classes scored")
    spread = scores.std() or 1.0
    relative = None if weight is None else weight / weight.mean()
    fitted = LogisticRegression(C=100, max_iter=1000).fit(scores / spread, codes, relative)
    weights: Floats = np.vstack([fitted.coef_.T / spread, fitted.intercept_])
    return weights if weights.shape[1] > 1 else np.hstack([-weights, weights]) / 2


def out_of_fold_calibration(
    scores_without: Callable[[int], Floats], folds: Ints, codes: Ints, weight: Floats | None = None
) -> Floats:
    """Learn the map from class scores to probabilities, as `fit_calibration` does.

    `scores_without(fold)` gives the scores of that fold's rows, from a model fitted without them.
    A row in fold -1 is not used.
    """
    numbers = np.unique(folds[folds >= 0]).tolist()
    parts = [scores_without(fold) for fold in numbers]
    if len({part.shape[1] for part in parts}) > 1:
        raise ValueError("a class has all its rows in one fold, so it cannot be calibrated")
    rows = np.concatenate([np.flatnonzero(folds == fold) for fold in numbers])
    return fit_calibration(np.vstack(parts), codes[rows], None if weight is None else weight[rows])


def calibrated(scores: Floats, calibration: Floats) -> Floats:
    """Return the probabilities for class scores, both of shape (n_rows, n_classes)."""
    # Transposed, since NumPy is slow along a short last axis.
    odds = calibration[:-1].T @ scores.T + calibration[-1][:, None]
    odds = np.exp(odds - odds.max(axis=0))
    probabilities: Floats = (odds / odds.sum(axis=0)).T
    return probabilities


@constructor()
class Calibrated(PassesMetadata, ClassifierMixin, BaseEstimator):
    """A classifier with probabilities, learned from its out-of-fold scores.

    Parameters
    ----------
    classifier : classifier, default=None
        Any classifier, pipeline or search. None is ``GMLVQ(random_state=0)``.
    folds : int, default=5
        The number of stratified folds. Every class needs two rows.

    Attributes
    ----------
    classifier_ : classifier
        The classifier, fitted on all rows.
    calibration_ : ndarray of shape (n_classes + 1, n_classes)
        The coefficients and intercepts of a multinomial logistic regression on its scores.
    classes_ : ndarray of shape (n_classes,)
        The sorted classes.

    References
    ----------
    Platt (1999), "Probabilistic outputs for support vector machines", Advances in Large Margin
    Classifiers, 61.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from lupi_core import Calibrated
    >>> X, y = load_iris(return_X_y=True)
    >>> Calibrated().fit(X, y).predict_proba(X[:1]).round(1).tolist()
    [[1.0, 0.0, 0.0]]
    """

    classifier: Any = None
    folds: int = 5

    def takes_metadata(self, name: str) -> bool:
        """Say whether `fit` takes the item `name`: groups, and whatever the classifier takes."""
        return name == "groups" or takes(self._template(), name)

    @documented
    def fit(
        self, X: ArrayLike, y: ArrayLike, privileged: ArrayLike | None = None, **metadata: Any
    ) -> Self:
        """Fit the classifier without each fold, calibrate its scores, and fit it on all rows.

        Parameters
        ----------
        privileged : array-like of shape (n_rows, n_privileged), default=None
            Passed to the classifier, which must take it.
        **metadata : array-like with n_rows rows
            Passed to the classifier likewise. `sample_weight` weighs the calibration too. The rows
            of each of `groups` stay in one fold, whether or not the classifier takes them.
        """
        require_at_least("folds", self.folds, 2, Integral)
        rows, labels = training_examples(self, X, y, least=2)
        self.classes_, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        if sizes.min() < 2:
            raise ValueError(f"class {self.classes_[sizes.argmin()]} has one row, and needs two")
        given = _columns(require_taken(self, {"privileged": privileged, **metadata}), len(rows))
        template = self._template()
        passed_on = taken_by(template, given)
        folds = fold_numbers(codes, self.folds, 0, given.get("groups"))

        def fit_on(chosen: Any) -> Any:
            parts = {name: values[chosen] for name, values in passed_on.items()}
            fitted = fit_with(clone(template), rows[chosen], labels[chosen], **parts)
            if len(getattr(fitted, "classes_", sizes)) < len(sizes):
                raise ValueError("every class needs rows with weight in at least two groups")
            return fitted

        self.calibration_ = out_of_fold_calibration(
            lambda fold: class_scores(fit_on(folds != fold), rows[folds == fold]),
            folds,
            codes,
            given.get("sample_weight"),
        )
        self.classifier_ = fit_on(slice(None))
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return the probabilities of `classes_`, of shape (n_rows, n_classes)."""
        rows = new_rows(self, X)
        return calibrated(class_scores(self.classifier_, rows), self.calibration_)

    def predict(self, X: ArrayLike) -> Labels:
        """Return the most probable class for each row of X, of shape (n_rows,)."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        labels: Labels = self.classes_[likeliest]
        return labels

    def check_fitted_arrays(self) -> None:
        """Raise ValueError unless the fitted attributes are valid and agree with each other."""
        classes = fitted_classes(self)
        fitted_classifier(self, self.classifier_, fitted_width(self), classes)
        fitted_floats(self, "calibration_", len(classes) + 1, len(classes))

    def _template(self) -> Any:
        return lupi_core.GMLVQ(random_state=0) if self.classifier is None else self.classifier


def _columns(metadata: dict[str, Any], n_rows: int) -> dict[str, Labels]:
    """Return each item as an array with one entry for each row, so that folds can slice it."""
    columns = {}
    for name, values in metadata.items():
        if name == "privileged":
            values = check_privileged(values, n_rows)[0]
        elif name == "sample_weight":
            values = check_weights(values, n_rows)
        columns[name] = np.asanyarray(values)
        if columns[name].shape[:1] != (n_rows,):
            raise ValueError(f"{name} has the shape {np.shape(values)}, but X has {n_rows} rows")
    return columns
