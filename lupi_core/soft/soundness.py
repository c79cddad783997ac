"""Checks on a fitted model's arrays, which may have come from a damaged file."""

from typing import Any

import numpy as np

# Larger numbers than any fit gives, and small enough that no product of them overflows.
LARGEST = 1e12


def check_fitted(model: Any) -> None:
    """Raise ValueError unless a `SoftGMLVQ`'s fitted attributes make a usable model."""
    n_features, classes = getattr(model, "n_features_in_", None), getattr(model, "classes_", None)
    _require(isinstance(n_features, int) and n_features > 0, "n_features_in_", "a positive integer")
    _require(isinstance(classes, np.ndarray) and classes.ndim == 1, "classes_", "a list of labels")
    assert n_features and classes is not None
    _require(len(set(classes.tolist())) == len(classes) > 0, "classes_", "distinct labels")
    weight = getattr(model, "fitted_weight_", None)
    _require(isinstance(weight, float) and 0 < weight < np.inf, "fitted_weight_", "positive")

    scaling = _array(model, "scaling_", (4, n_features), largest=np.inf)
    _require(np.all(scaling[1] > 0), "scaling_", "positive in its widths")
    _require(np.abs(scaling[2:]).max() < LARGEST, "scaling_", "moderate in its gains and shifts")
    _array(model, "projection_", (n_features + 1, n_features + 1))

    shares = _array(model, "mixture_shares_", (None,))
    _require(shares.min() > 0 and abs(shares.sum() - 1) < 1e-9, "mixture_shares_", "shares of 1")
    _array(model, "mixture_means_", (len(shares), n_features))
    precisions = _array(model, "mixture_precisions_", (len(shares), n_features, n_features))
    variances = np.linalg.eigvalsh(precisions)
    _require(
        np.array_equal(precisions, precisions.mT)
        and variances.min() > max(variances.max(), 1) / LARGEST,
        "mixture_precisions_",
        "symmetric and positive definite",
    )

    maps = _array(model, "maps_", (None, None, n_features + 1))
    owners = _array(model, "owners_", (len(maps),), np.intp)
    _require(
        np.all(np.diff(owners) >= 0) and np.array_equal(np.unique(owners), np.arange(len(classes))),
        "owners_",
        "every class's index, in rising order",
    )


def _array(
    model: Any,
    name: str,
    shape: tuple[int | None, ...],
    dtype: type = np.float64,
    largest: float = LARGEST,
) -> Any:
    value: Any = getattr(model, name, None)
    _require(
        isinstance(value, np.ndarray)
        and value.dtype == dtype
        and value.size > 0
        and value.ndim == len(shape)
        and all(wanted in (None, size) for wanted, size in zip(shape, value.shape, strict=True)),
        name,
        f"an array of {np.dtype(dtype)} with shape {shape}".replace("None", "any"),
    )
    _require(np.all(np.abs(value) < largest), name, f"finite and below {largest:g}")
    return value


def _require(holds: Any, name: str, wanted: str) -> None:
    if not holds:
        raise ValueError(f"the model's {name} must be {wanted}")
