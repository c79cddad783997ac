"""Array types, and the checks that every estimator applies to privileged data."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_array

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Labels = NDArray[Any]
Seed = int | np.random.RandomState | None


def check_privileged(privileged: ArrayLike | None, n_rows: int) -> tuple[Floats, Bools]:
    """Return privileged data as an (n_rows, k) matrix, and which rows have it.

    A row with a NaN has none, and nor has any row when `privileged` is None.
    """
    if privileged is None:
        return np.empty((n_rows, 0)), np.zeros(n_rows, dtype=bool)
    values = check_array(
        privileged,
        dtype=np.float64,
        ensure_2d=False,
        ensure_all_finite="allow-nan",
        input_name="privileged",
    )
    if len(values) != n_rows:
        raise ValueError(
            f"privileged has {len(values)} rows but X has {n_rows}; "
            "give a row of NaN where there is no privileged data"
        )
    values = values.reshape(n_rows, -1)
    return values, ~np.isnan(values).any(axis=1)
