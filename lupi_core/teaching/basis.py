"""The paper's two ways to hand a learned metric to a classifier."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.metaestimators import available_if

import lupi_core
from lupi_core.arrays import Floats, Labels, Seed
from lupi_core.checks.fitted import (
    fitted_classes,
    fitted_classifier,
    fitted_transformer,
    fitted_width,
)
from lupi_core.checks.parameters import constructor
from lupi_core.checks.validation import new_rows, training_examples
from lupi_core.glossary import documented
from lupi_core.routing import PassesMetadata, fit_with, require_taken, taken_by, takes


class _MetricAndClassifier(PassesMetadata, ClassifierMixin, BaseEstimator):
    """A metric and a classifier, each of which is given the metadata that it takes."""

    @documented
    def fit(
        self, X: ArrayLike, y: ArrayLike, privileged: ArrayLike | None = None, **metadata: Any
    ) -> Self:
        """Fit the metric and the classifier.

        Parameters
        ----------
        **metadata : array-like with n_rows rows
            Such as `sample_weight`, for whichever part takes it. It is an error if neither does.
        """
        given = require_taken(self, {"privileged": privileged, **metadata})
        self._fit(*training_examples(self, X, y), given)
        return self

    def takes_metadata(self, name: str) -> bool:
        """Say whether `fit` takes the item `name`. Weights are taken if the classifier does."""
        if name != "sample_weight" and takes(self._metric(), name):
            return True
        return takes(self._classifier(), name)

    def _metric(self) -> Any:
        return lupi_core.PrivilegedITML() if self.metric is None else self.metric

    def _classifier(self) -> Any:
        raise NotImplementedError

    def _fit(self, rows: Floats, labels: Labels, given: dict[str, Any]) -> None:
        raise NotImplementedError

    def _fit_part(self, template: Any, rows: Any, labels: Labels, metadata: dict[str, Any]) -> Any:
        part = clone(template)
        if self.random_state is not None and "random_state" in part.get_params(deep=False):
            part.set_params(random_state=self.random_state)
        return fit_with(part, rows, labels, **taken_by(part, metadata))


def _classifier_has(method: str) -> Callable[["TransformedBasis"], bool]:
    return lambda self: hasattr(self._classifier(), method)


@constructor()
class TransformedBasis(_MetricAndClassifier):
    """Learn a metric from privileged data, then train a classifier on the transformed rows.

    Parameters
    ----------
    metric : transformer, default=None
        Such as `MetricFusion` or `KnowledgeTransfer`; None is ``PrivilegedITML()``. Wrap a fitted
        one in scikit-learn's `FrozenEstimator` to share it, or to let unlabelled rows teach it.
    classifier : classifier, default=None
        Any scikit-learn classifier. None is ``GMLVQ()``.
    random_state : int or RandomState, default=None
        If given, it seeds both.

    Attributes
    ----------
    metric_ : transformer
        The fitted metric.
    classifier_ : classifier
        The classifier, fitted on the transformed rows.
    classes_ : ndarray of shape (n_classes,)
        The sorted classes.

    References
    ----------
    Fouad, Tiňo, Raychaudhury & Schneider (2013), "Incorporating privileged information through
    metric learning", IEEE Transactions on Neural Networks and Learning Systems 24, 1086.

    Examples
    --------
    Irises from their sepals, with the petals as privileged columns:

    >>> from sklearn.datasets import load_iris
    >>> from lupi_core import MetricFusion, TransformedBasis
    >>> X, y = load_iris(return_X_y=True)
    >>> model = TransformedBasis(MetricFusion(), random_state=0)
    >>> model.fit(X[:, :2], y, privileged=X[:, 2:]).predict([[5.0, 3.6]]).tolist()
    [0]
    """

    metric: Any = None
    classifier: Any = None
    random_state: Seed = None

    def _fit(self, rows: Floats, labels: Labels, given: dict[str, Any]) -> None:
        self.metric_ = self._fit_part(self._metric(), rows, labels, given)
        transformed = np.asarray(self.metric_.transform(rows))
        self.classifier_ = self._fit_part(self._classifier(), transformed, labels, given)
        self.classes_ = self.classifier_.classes_

    def in_basis(self, X: ArrayLike) -> Floats:
        """Return the rows of X as the classifier sees them, of shape (n_rows, n_transformed)."""
        rows = new_rows(self, X)
        return np.asarray(self.metric_.transform(rows))

    def predict(self, X: ArrayLike) -> Labels:
        """Return the class of each row of X, of shape (n_rows,)."""
        return self._ask("predict", X)

    @available_if(_classifier_has("decision_function"))  # type: ignore[untyped-decorator]
    def decision_function(self, X: ArrayLike) -> Floats:
        """Return the classifier's scores: (n_rows, n_classes), or (n_rows,) for two classes."""
        return self._ask("decision_function", X)

    @available_if(_classifier_has("predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return the classifier's probabilities, of shape (n_rows, n_classes)."""
        return self._ask("predict_proba", X)

    def check_fitted_arrays(self) -> None:
        """Raise ValueError unless the fitted attributes are valid and agree with each other."""
        width = fitted_transformer(self, self.metric_, fitted_width(self))
        fitted_classifier(self, self.classifier_, width, fitted_classes(self, least=1))

    def _ask(self, method: str, X: ArrayLike) -> Labels:
        rows = self.in_basis(X)
        answer: Labels = getattr(self.classifier_, method)(rows)
        return answer

    def _classifier(self) -> Any:
        return lupi_core.GMLVQ() if self.classifier is None else self.classifier


@constructor()
class ExtendedGMLVQ(_MetricAndClassifier):
    """Train GMLVQ, replace its matrix by one learned from privileged data, and move its prototypes.

    Parameters
    ----------
    metric : transformer, default=None
        `PrivilegedITML` (if None) or `MetricFusion`, or a fitted one in a `FrozenEstimator`.
    gmlvq : GMLVQ, default=None
        The model whose settings both runs use. None is ``GMLVQ()``. One that is already fitted on
        the same rows, in a `FrozenEstimator`, saves the first run.
    random_state : int or RandomState, default=None
        If given, it seeds both.

    Attributes
    ----------
    metric_ : transformer
        The fitted metric.
    gmlvq_ : GMLVQ
        The final model, whose matrix is the metric's.
    classes_ : ndarray of shape (n_classes,)
        The sorted classes.

    References
    ----------
    Fouad, Tiňo, Raychaudhury & Schneider (2013), "Incorporating privileged information through
    metric learning", IEEE Transactions on Neural Networks and Learning Systems 24, 1086.

    Examples
    --------
    Irises from their sepals, with the petals as privileged columns:

    >>> from sklearn.datasets import load_iris
    >>> from lupi_core import ExtendedGMLVQ, MetricFusion
    >>> X, y = load_iris(return_X_y=True)
    >>> model = ExtendedGMLVQ(MetricFusion(), random_state=0)
    >>> model.fit(X[:, :2], y, privileged=X[:, 2:]).predict([[5.0, 3.6]]).tolist()
    [0]
    """

    metric: Any = None
    gmlvq: Any = None
    random_state: Seed = None

    def _fit(self, rows: Floats, labels: Labels, given: dict[str, Any]) -> None:
        first = self._fit_part(self._classifier(), rows, labels, given)
        self.metric_ = self._fit_part(self._metric(), rows, labels, given)
        second = clone(getattr(first, "estimator", first)).set_params(
            initial_prototypes=first.prototypes_,
            initial_omega=self.metric_.components_,
            rank=len(self.metric_.components_),
            matrices="global",
            learn_metric=False,
        )
        self.gmlvq_ = fit_with(second, rows, labels, **taken_by(second, given))
        self.classes_ = self.gmlvq_.classes_

    def predict(self, X: ArrayLike) -> Labels:
        """Return the class of each row of X, of shape (n_rows,)."""
        rows = new_rows(self, X)
        labels: Labels = self.gmlvq_.predict(rows)
        return labels

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return GMLVQ's scores: (n_rows, n_classes), or (n_rows,) for two classes."""
        rows = new_rows(self, X)
        scores: Floats = self.gmlvq_.decision_function(rows)
        return scores

    def check_fitted_arrays(self) -> None:
        """Raise ValueError unless the fitted attributes are valid and agree with each other."""
        fitted_transformer(self, self.metric_, fitted_width(self))
        fitted_classifier(self, self.gmlvq_, fitted_width(self), fitted_classes(self))

    def _classifier(self) -> Any:
        return lupi_core.GMLVQ() if self.gmlvq is None else self.gmlvq
