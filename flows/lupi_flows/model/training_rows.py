"""Recognising the rows that a model was trained on, by ID or by a checksum of their inputs."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lupi_catalogs.tables.ids import SURVEY_ID_DIGITS
from lupi_core.arrays import Bools, Floats

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # odd, so that every column counts


def checksums(values: Floats) -> NDArray[np.uint64]:
    """Hash each row in single precision, which any copy of a table keeps."""
    with np.errstate(over="ignore"):
        single = np.where(np.isnan(values), np.inf, values + 0.0).astype(np.float32)
    powers = np.cumprod(np.full(values.shape[1], _MULTIPLIER))
    return np.asarray(single.view(np.uint32) @ powers)


def among_rows(values: Floats, stored: NDArray[np.uint64] | None) -> Bools:
    """Mark the rows whose inputs are a training row's, unless so many could match by chance."""
    if stored is None or not len(values):
        return np.zeros(len(values), dtype=bool)
    found = np.isin(checksums(values), stored)
    # Coarse inputs: a new row has a twin about as often as a training row has.
    counts = np.unique(stored, return_counts=True)[1]
    chance = counts[counts > 1].sum() / len(stored)
    return found & (found.mean() > 2 * chance or (found.all() and len(found) == len(stored)))


def are_survey_ids(stored: NDArray[Any] | None) -> bool:
    """Tell whether IDs are too long for another table to share by chance, as it might 1, 2, 3."""
    if stored is None or not len(stored):
        return False
    return sum(map(str.isdigit, str(stored[len(stored) // 2].item()))) >= SURVEY_ID_DIGITS


def stored_ids(ids: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    """Give IDs as a model keeps them: sorted, and each once."""
    return np.unique(_comparable(ids.drop_null(), pa.types.is_signed_integer(ids.type)))


def among_ids(ids: pa.Array | pa.ChunkedArray, stored: NDArray[Any]) -> Bools:
    """Mark the IDs that are among those stored. Either may be integers or text."""
    if not len(stored):
        return np.zeros(len(ids), dtype=bool)
    as_integers = pa.types.is_signed_integer(ids.type) and stored.dtype.kind == "i"
    if not as_integers and stored.dtype.kind == "i":
        stored = np.sort(stored.astype("S"))
    keys = _comparable(ids, as_integers)
    found = stored[np.searchsorted(stored, keys).clip(max=len(stored) - 1)] == keys
    return np.asarray(found & ids.is_valid().to_numpy(zero_copy_only=False))


def _comparable(ids: Any, as_integers: bool) -> NDArray[Any]:
    if as_integers:
        return np.asarray(ids.fill_null(0).to_numpy(), dtype=np.int64)
    text = ids.cast(pa.string()).fill_null("").cast(pa.binary())
    return np.asarray(text.to_numpy(zero_copy_only=False), dtype="S")
