"""Array types, and the checks that every estimator applies to privileged data."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Labels = NDArray[Any]
Seed = int | np.random.RandomState | None


@dataclass(frozen=True)
class Aligned:
    """Fields that each have an entry for every row, or are None. Indexing takes rows of all."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, rows: Bools | np.bool | Ints | slice) -> Self:
        places = np.arange(len(self))[rows]  # `take` is several times faster than a mask

        def taken(part: Any) -> Any:
            return part.take(places, axis=0) if isinstance(part, np.ndarray) else part[places]

        return replace(self, **{n: taken(a) for n, a in vars(self).items() if a is not None})


def row_sums(matrix: NDArray[Any]) -> NDArray[Any]:
    """Return `matrix.sum(axis=1)`, which itself is several times slower on short rows."""
    return np.asarray(np.einsum("ij->i", matrix))


def unmasked(values: Any) -> Any:
    """Return a masked array, NumPy's or astropy's, with NaN where it is masked; others as given."""
    if hasattr(values, "mask") and hasattr(values, "filled"):
        return np.where(values.mask, np.nan, np.asarray(values, dtype=np.float64))
    return values


def check_weights(sample_weight: ArrayLike | None, n_rows: int) -> Floats:
    """Return a new array of one finite weight for each row; ones if there are none."""
    if sample_weight is None:
        return np.ones(n_rows)
    weights = np.asarray(unmasked(sample_weight)).astype(np.float64)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but this fit needs {(n_rows,)}")
    if not np.isfinite(weights).all():
        raise ValueError("sample_weight holds NaN or infinity")
    if (weights < 0).any() or not weights.any():
        raise ValueError("sample_weight must not be negative, nor all zero")
    return weights


def check_privileged(privileged: ArrayLike | None, n_rows: int) -> tuple[Floats, Bools]:
    """Return privileged data as a matrix of shape (n_rows, n_privileged), and which rows have it.

    A masked value becomes NaN. A row with a NaN has none, nor has any when `privileged` is None.
    """
    # Imported here, so that the types above cost no more than NumPy.
    from sklearn.utils import check_array

    if privileged is None:
        return np.empty((n_rows, 0)), np.zeros(n_rows, dtype=bool)
    values = check_array(
        unmasked(privileged),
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
