"""Recognising the rows that a model was trained on."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lupi_catalogs import Table
from lupi_catalogs.tables.ids import SURVEY_ID_DIGITS
from lupi_flows.intake.sources import table_name
from lupi_flows.model.labeller import Labeller


def is_training_file(model: Labeller, table: Table) -> bool:
    """Tell by its name. Those of a catalogue's folder, or of a table in memory, say nothing."""
    name = table_name(table)
    return name == model.origin["table"] and bool(Path(name).suffix)


def can_trust_ids(model: Labeller, table: Table) -> bool:
    """Tell whether an ID that a table shares with the training rows is more than chance."""
    return _has_survey_ids(model) or is_training_file(model, table)


def _has_survey_ids(model: Labeller) -> bool:
    """Tell whether the IDs that a model keeps are too long for another table to share by chance."""
    if model.trained_ids is None or not len(model.trained_ids):
        return False
    typical = model.trained_ids[len(model.trained_ids) // 2].item()
    return sum(map(str.isdigit, str(typical))) >= SURVEY_ID_DIGITS


def stored_ids(ids: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    """Give IDs as a model keeps them: sorted, and each once."""
    return np.unique(_comparable(ids.drop_null(), pa.types.is_signed_integer(ids.type)))


def among_ids(ids: pa.Array | pa.ChunkedArray, stored: NDArray[Any]) -> NDArray[np.bool_]:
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
