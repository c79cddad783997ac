"""scikit-learn's validation of X and y, with a short cut for arrays that need no conversion.

Its general checks take up to a millisecond, and a study calls them tens of thousands of times.
"""

from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from lupi_core.arrays import Floats, Labels, unmasked


def training_rows(estimator: Any, X: Any, *, least: int = 1, allow_nan: bool = False) -> Floats:
    """Return X as floats with `least` rows or more, and record its columns in the estimator."""
    if _is_plain(estimator, X, allow_nan) and len(X) >= least:
        estimator.n_features_in_ = X.shape[1]
        return np.asarray(X)
    return np.asarray(
        validate_data(estimator, unmasked(X), ensure_min_samples=least, **float_options(allow_nan))
    )


def training_examples(estimator: Any, X: Any, y: Any, *, least: int = 1) -> tuple[Floats, Labels]:
    """Return X as `training_rows` does, and y as a class for each row."""
    require_unmasked_labels(y)
    coded = type(y) is np.ndarray and y.dtype.kind in "biu"
    if coded and _is_plain(estimator, X) and y.shape == (len(X),) and len(X) >= least:
        estimator.n_features_in_ = X.shape[1]
        return X, y
    rows, labels = validate_data(
        estimator, unmasked(X), y, ensure_min_samples=least, **float_options()
    )
    check_classification_targets(labels)
    return rows, labels


def require_unmasked_labels(y: Any) -> None:
    if np.ma.is_masked(y):
        raise ValueError("y has masked labels; leave those rows out")


def new_rows(estimator: Any, X: Any, *, allow_nan: bool = False) -> Floats:
    """Return X as floats, checking that the estimator was fitted on the same columns."""
    width = getattr(estimator, "n_features_in_", None)
    if _is_plain(estimator, X, allow_nan) and X.shape[1] == width:
        return np.asarray(X)
    check_is_fitted(estimator)
    return np.asarray(
        validate_data(estimator, unmasked(X), reset=False, **float_options(allow_nan))
    )


def float_options(allow_nan: bool = False) -> dict[str, Any]:
    """Give the keywords with which `validate_data` converts rows to floats."""
    return {"dtype": np.float64, "ensure_all_finite": "allow-nan" if allow_nan else True}


def _is_plain(estimator: Any, X: Any, allow_nan: bool = False) -> bool:
    """Say whether X is a valid float matrix, for an estimator that knows no column names."""
    if type(X) is not np.ndarray or X.dtype != np.float64 or X.ndim != 2 or not X.size:
        return False
    valid = not np.isinf(X).any() if allow_nan else bool(np.isfinite(X).all())
    return valid and not hasattr(estimator, "feature_names_in_")
