"""What `check_fitted_arrays` does for lupi's estimators, for the scikit-learn kinds in a file."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

from lupi_core.checks.fitted import (
    fitted_classes,
    fitted_floats,
    fitted_transformer,
    fitted_width,
    require,
    steps_of,
)


def _logistic_regression(model: Any) -> None:
    n_classes = len(fitted_classes(model))
    n_scores = 1 if n_classes == 2 else n_classes
    fitted_floats(model, "coef_", n_scores, fitted_width(model))
    # liblinear leaves a plain zero where it fits no intercept.
    if not (isinstance(model.intercept_, float) and model.intercept_ == 0):
        fitted_floats(model, "intercept_", n_scores)


def _standard_scaler(model: Any) -> None:
    # NaN stands for a column that was empty in training, and no classifier accepts its output.
    width = fitted_width(model)
    if model.with_mean:
        fitted_floats(model, "mean_", width, allow_nan=True)
    if model.with_std:
        scale = fitted_floats(model, "scale_", width, allow_nan=True)
        require(model, not (scale <= 0).any(), "scale_ must be positive")


def _neighbours(model: Any) -> None:
    # The loader has fitted it again, so scikit-learn has checked the rows and the parameters.
    fitted_width(model)
    fitted_classes(model, least=1)
    enough = model.n_neighbors is not None and model.n_neighbors <= model.n_samples_fit_
    require(model, enough, "it has fewer rows than n_neighbors")


def _svc(model: Any) -> None:
    require(model, False, "a fitted one is stored as a StoredSVC")


def check_wrapper(model: Any) -> None:
    """Check a `Pipeline` or a `FrozenEstimator`, whose parts are among its parameters."""
    steps = steps_of(getattr(model, "estimator", model))
    require(model, all(hasattr(step, "fit") for step in steps), "it holds what is no estimator")
    for step, following in pairwise(steps):
        if hasattr(step, "n_features_in_") and hasattr(following, "n_features_in_"):
            width = fitted_transformer(model, step, step.n_features_in_)
            fault = f"a step gives {width} columns to one that takes {following.n_features_in_}"
            require(model, width == following.n_features_in_, fault)


WRAPPERS = ("FrozenEstimator", "Pipeline")
FITTED_CHECKS: dict[str, Callable[[Any], None]] = {
    "KNeighborsClassifier": _neighbours,
    "LogisticRegression": _logistic_regression,
    "StandardScaler": _standard_scaler,
    "SVC": _svc,
}
