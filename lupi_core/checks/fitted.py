"""Checks of fitted attributes, for `check_fitted_arrays`: a model file may hold anything.

Compiled code does not check its indices, and a NaN can win every comparison unnoticed.
"""

from numbers import Integral
from typing import Any

import numpy as np

from lupi_core.arrays import Labels

MAX_FEATURES = 1_000_000


def require(model: Any, holds: Any, fault: str) -> None:
    """Raise ValueError, naming the model's class and the fault, unless a condition holds."""
    if not holds:
        raise ValueError(f"{type(model).__name__}: {fault}")


def fitted_array(model: Any, name: str, *shape: int | None, kinds: str | None = None) -> Labels:
    """Return an attribute that is an array of this shape, in which None is any length.

    If `kinds` is given, the array's `dtype.kind` must be among them.
    """
    array: Any = getattr(model, name, None)
    require(model, isinstance(array, np.ndarray), f"{name} is not an array")
    fits = array.ndim == len(shape) and all(
        wanted in (None, found) for wanted, found in zip(shape, array.shape, strict=True)
    )
    needed = str(shape).replace("None", "any")
    require(model, fits, f"{name} has the shape {array.shape}, but needs {needed}")
    require(model, not kinds or array.dtype.kind in kinds, f"{name} has the type {array.dtype}")
    return np.asarray(array)


def fitted_floats(model: Any, name: str, *shape: int | None, allow_nan: bool = False) -> Labels:
    """Return an attribute that is an array of finite floats of this shape."""
    array = fitted_array(model, name, *shape, kinds="f")
    require(model, array.itemsize in (4, 8), f"{name} has the type {array.dtype}")
    invalid = np.isinf(array) if allow_nan else ~np.isfinite(array)
    require(model, not invalid.any(), f"{name} holds NaN or infinity")
    return array


def fitted_indices(model: Any, name: str, *shape: int | None, below: int) -> Labels:
    """Return an attribute that is an array of this shape, of integers from 0 to `below` - 1."""
    array = fitted_array(model, name, *shape, kinds="i")
    inside = ((array >= 0) & (array < below)).all()
    require(model, inside, f"{name} holds an index outside 0 to {below - 1}")
    return array


def fitted_width(model: Any) -> int:
    """Return the number of features that a model takes."""
    count: Any = getattr(model, "n_features_in_", None)
    valid = isinstance(count, Integral) and 1 <= int(count) <= MAX_FEATURES
    require(model, valid, f"n_features_in_ must be from 1 to {MAX_FEATURES:,}")
    if hasattr(model, "feature_names_in_"):
        fitted_array(model, "feature_names_in_", count, kinds="OU")
    return int(count)


def fitted_classes(model: Any, least: int = 2) -> Labels:
    """Return a classifier's `classes_`, which must be sorted and distinct."""
    classes = fitted_array(model, "classes_", None)
    plain = classes.dtype != object or all(isinstance(c, str | int | float) for c in classes)
    ordered = plain and len(classes) >= least and (classes[1:] > classes[:-1]).all()
    require(model, ordered, f"classes_ must be {least} or more sorted, distinct labels")
    return classes


def fitted_transformer(model: Any, part: Any, n_features: int) -> int:
    """Check that a part of a model transforms rows of this width, and return its output's."""
    _require_part(model, part, "transform", n_features)
    return len(steps_of(part)[-1].get_feature_names_out())


def fitted_classifier(model: Any, part: Any, n_features: int, classes: Any) -> None:
    """Check that a part of a model gives rows of this width these classes."""
    _require_part(model, part, "predict", n_features)
    same = np.array_equal(getattr(part, "classes_", ()), classes)
    require(model, same, f"its {type(part).__name__} has other classes")


def steps_of(part: Any) -> list[Any]:
    """Return the estimators that a row meets in turn: those of a pipeline, or the part itself."""
    if not hasattr(part, "steps"):
        return [] if part is None or part == "passthrough" else [part]
    return [inner for _, step in part.steps for inner in steps_of(step)]


def _require_part(model: Any, part: Any, method: str, n_features: int) -> None:
    name = type(part).__name__
    require(model, hasattr(part, method) and steps_of(part), f"its {name} cannot {method}")
    widths = [getattr(step, "n_features_in_", None) for step in steps_of(part)]
    require(model, None not in widths, f"its {name} is not fitted")
    require(
        model, widths[0] == n_features, f"its {name} takes {widths[0]} columns, not {n_features}"
    )
