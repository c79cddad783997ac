"""What a worker does: label some row groups of a Parquet file, a batch at a time."""

from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import BaseModel

from lupi_catalogs import clean_numbers, derive_imaging, exact_ids
from lupi_core import Labeller, load_model
from lupi_core.arrays import Floats
from lupi_flows.errors import LupiError
from lupi_flows.files import replacing
from lupi_flows.predict.layout import Layout

_BATCH_ROWS = 32_768
_LARGEST_VALUE = 1e100  # squares of larger ones could overflow
_SHIFT_CAP = 5.0


class Piece(NamedTuple):
    file: str
    row_groups: list[int]
    first_row: int


class Counts(BaseModel):
    """What was found in some rows; counts of pieces add up."""

    rows: Counter[str] = Counter()
    labels: Counter[str] = Counter()
    reasons: Counter[str] = Counter()
    shifts: dict[str, float] = {}  # sums of each feature, in training standard deviations
    widths: dict[str, int] = {}  # bytes of each text column's longest value

    def add(self, other: "Counts") -> None:
        self.rows.update(other.rows)
        self.labels.update(other.labels)
        self.reasons.update(other.reasons)
        self.shifts |= {k: v + self.shifts.get(k, 0) for k, v in other.shifts.items()}
        self.widths |= {k: max(v, self.widths.get(k, 0)) for k, v in other.widths.items()}


def label_piece(
    model_path: Path, layout: Layout, schema: pa.Schema, piece: Piece, out: Path
) -> Counts:
    """Write the piece's predictions to an Arrow file."""
    model, counts = load_model(model_path), Counts()
    storage, source = fsspec.core.url_to_fs(piece.file)
    with (
        storage.open(source) as file,
        replacing(out) as temporary,
        pa.ipc.new_file(str(temporary), schema) as writer,
    ):
        parquet = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        batches = parquet.iter_batches(_BATCH_ROWS, piece.row_groups, layout.columns, False)
        try:
            for batch in batches:
                first_row = piece.first_row + counts.rows["all"]
                labelled, found = _label_batch(model, layout, schema, batch, first_row)
                writer.write_batch(labelled)
                counts.add(found)
        except pa.ArrowInvalid as error:
            raise LupiError(f"cannot read {piece.file}: {error}") from None
    return counts


def _features(model: Labeller, layout: Layout, batch: pa.RecordBatch) -> Floats:
    derived = (
        derive_imaging(batch.select(sorted(set(layout.raw))), layout.cleaning) if layout.raw else {}
    )
    columns = [
        batch[found] if found else derived[name]
        for name, found in zip(model.features, layout.features, strict=True)
    ]
    return clean_numbers(pa.record_batch(columns, model.features), model.features, layout.cleaning)[
        0
    ]


def _label_batch(
    model: Labeller, layout: Layout, schema: pa.Schema, batch: pa.RecordBatch, first_row: int
) -> tuple[pa.RecordBatch, Counts]:
    X = _features(model, layout, batch)
    valid = np.abs(X) < _LARGEST_VALUE
    unusable = ~valid.all(axis=1)
    # A stand-in keeps the rows in place; what is found for it is masked below.
    X[unusable] = model.scaler.mean_
    found = model.assess(X)
    confidence = found.probabilities[np.arange(len(X)), found.codes]
    flags = {
        "uncertain": (confidence < layout.uncertain_below) & ~unusable,
        "unfamiliar": found.unfamiliar & ~unusable,
        "unusable": unusable,
    }
    reasons = ["", *(f"no valid {name}" for name in model.features)]
    reason_codes = np.zeros(len(X), dtype=np.int64)
    reason_codes[unusable] = 1 + valid[unusable].argmin(axis=1)
    nearest: Any = (
        pa.nulls(len(X)) if found.nearest is None else pa.array(found.nearest, mask=unusable)
    )
    columns = [
        exact_ids(batch[layout.id], layout.id) if layout.id else first_row + np.arange(len(X)),
        *(batch[name] for name in layout.position),
        pa.array(model.classes).take(pa.array(found.codes, mask=unusable)),
        *(pa.array(column, mask=unusable) for column in found.probabilities.T),
        nearest,
        *flags.values(),
        pa.array(reasons).take(reason_codes),
    ]
    labelled = pa.record_batch(columns, schema.names).cast(schema)

    sums = (
        ((X - model.scaler.mean_) / model.scaler.scale_).clip(-_SHIFT_CAP, _SHIFT_CAP).sum(axis=0)
    )
    per_class = np.bincount(found.codes[~unusable], minlength=len(model.classes))
    per_reason = np.bincount(reason_codes[unusable], minlength=len(reasons))
    flagged = {name: int(flag.sum()) for name, flag in flags.items()}
    counts = Counts(
        rows=Counter(flagged | {"all": len(X), "no_id": labelled[0].null_count}),
        labels=Counter(dict(zip(map(str, model.classes), per_class.tolist(), strict=True))),
        reasons=+Counter(dict(zip(reasons, per_reason.tolist(), strict=True))),
        shifts=dict(zip(model.features, sums.tolist(), strict=True)),
        widths={
            field.name: pc.max(pc.binary_length(labelled[field.name])).as_py() or 0
            for field in schema
            if is_text(field)
        },
    )
    return labelled, counts


def is_text(field: pa.Field) -> bool:
    return bool(pa.types.is_string(field.type) or pa.types.is_large_string(field.type))
