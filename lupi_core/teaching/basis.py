"""The paper's two ways to hand a learned metric to a classifier."""

from collections.abc import Callable
from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, has_fit_parameter, validate_data

from lupi_core.arrays import Floats, Labels, Seed
from lupi_core.lvq import GMLVQ
from lupi_core.metrics import PrivilegedITML


def _part(given: Any, default: type, random_state: Seed) -> Any:
    part = default() if given is None else clone(given)
    if random_state is not None and "random_state" in part.get_params(deep=False):
        part.set_params(random_state=random_state)
    return part


def fit_with(estimator: Any, X: Any, y: Any, privileged: ArrayLike | None) -> Any:
    """Fit an estimator, passing the privileged data if it takes any."""
    if has_fit_parameter(estimator, "privileged"):
        return estimator.fit(X, y, privileged=privileged)
    return estimator.fit(X, y)


def _classifier_has(method: str) -> Callable[["TransformedBasis"], bool]:
    return lambda self: hasattr(GMLVQ if self.classifier is None else self.classifier, method)


class TransformedBasis(ClassifierMixin, BaseEstimator):
    """Learn a metric from privileged data, then train a classifier on the transformed rows.

    Parameters
    ----------
    metric : a transformer such as `PrivilegedITML` (the default), `MetricFusion` or
        `KnowledgeTransfer`. Wrap a fitted one in scikit-learn's `FrozenEstimator` to share it, or
        to let unlabelled rows teach it.
    classifier : any scikit-learn classifier; `GMLVQ` by default.
    random_state : if given, it seeds both.

    The fitted copies are `metric_` and `classifier_`.
    """

    def __init__(self, metric: Any = None, classifier: Any = None, random_state: Seed = None):
        self.metric = metric
        self.classifier = classifier
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, privileged: ArrayLike | None = None) -> Self:
        rows, labels = validate_data(self, X, y)
        check_classification_targets(labels)
        metric = _part(self.metric, PrivilegedITML, self.random_state)
        self.metric_ = fit_with(metric, rows, labels, privileged)
        classifier = _part(self.classifier, GMLVQ, self.random_state)
        self.classifier_ = fit_with(classifier, self.metric_.transform(rows), labels, privileged)
        self.classes_ = self.classifier_.classes_
        return self

    def in_basis(self, X: ArrayLike) -> Floats:
        """Return the rows as the classifier sees them."""
        check_is_fitted(self)
        rows: Floats = self.metric_.transform(validate_data(self, X, reset=False))
        return rows

    def predict(self, X: ArrayLike) -> Labels:
        return self._ask("predict", X)

    @available_if(_classifier_has("decision_function"))  # type: ignore[untyped-decorator]
    def decision_function(self, X: ArrayLike) -> Floats:
        return self._ask("decision_function", X)

    @available_if(_classifier_has("predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: ArrayLike) -> Floats:
        return self._ask("predict_proba", X)

    def _ask(self, method: str, X: ArrayLike) -> Labels:
        rows = self.in_basis(X)
        answer: Labels = getattr(self.classifier_, method)(rows)
        return answer


class ExtendedGMLVQ(ClassifierMixin, BaseEstimator):
    """Train GMLVQ, replace its matrix by one learned from privileged data, and move its prototypes.

    Parameters
    ----------
    metric : `PrivilegedITML` (the default) or `MetricFusion`, or a fitted one in a
        `FrozenEstimator`.
    gmlvq : the `GMLVQ` whose settings both runs use.
    random_state : if given, it seeds both.

    The fitted metric is `metric_`, and the final model is `gmlvq_`.
    """

    def __init__(self, metric: Any = None, gmlvq: GMLVQ | None = None, random_state: Seed = None):
        self.metric = metric
        self.gmlvq = gmlvq
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, privileged: ArrayLike | None = None) -> Self:
        rows, labels = validate_data(self, X, y)
        first = _part(self.gmlvq, GMLVQ, self.random_state).fit(rows, labels)
        metric = _part(self.metric, PrivilegedITML, self.random_state)
        self.metric_ = fit_with(metric, rows, labels, privileged)
        self.gmlvq_ = clone(first).set_params(
            initial_prototypes=first.prototypes_,
            initial_omega=self.metric_.components_,
            rank=len(self.metric_.components_),
            matrices="global",
            learn_metric=False,
        )
        self.classes_ = self.gmlvq_.fit(rows, labels).classes_
        return self

    def predict(self, X: ArrayLike) -> Labels:
        check_is_fitted(self)
        labels: Labels = self.gmlvq_.predict(validate_data(self, X, reset=False))
        return labels

    def decision_function(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        scores: Floats = self.gmlvq_.decision_function(validate_data(self, X, reset=False))
        return scores
