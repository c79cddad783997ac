"""Predictions as Parquet, FITS or CSV, written a batch at a time."""

import unicodedata
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from lupi_flows.errors import LupiError
from lupi_flows.predict.work import is_text

_FITS_BLOCK = 2880
_FITS_NULL = np.iinfo(np.int64).min
# A spreadsheet would run text that starts like this; a signed number is left alone.
_FORMULA = r"^([=@\t\r]|[-+].*[^0-9.])"


class Output(NamedTuple):
    schema: pa.Schema
    rows: int
    widths: dict[str, int]
    notes: dict[str, Any]
    batches: Iterable[pa.RecordBatch]


def writer_for(path: Path) -> Callable[[Path, Output], None]:
    if path.is_dir():
        raise LupiError(f"{path} is a folder; give a file name such as {path / 'labels.parquet'}")
    writers = {
        "": _parquet,
        ".parquet": _parquet,
        ".pq": _parquet,
        ".fits": _fits,
        ".fit": _fits,
        ".csv": _csv,
    }
    if path.suffix.lower() not in writers:
        raise LupiError(f"cannot write {path.name}: end the name with .parquet, .fits or .csv")
    return writers[path.suffix.lower()]


def _about(field: pa.Field, key: bytes) -> str | None:
    return (field.metadata or {}).get(key, b"").decode() or None


def _parquet(path: Path, output: Output) -> None:
    from astropy.table import Column, Table, meta

    # astropy looks for descriptions and string lengths under its own keys.
    described = Table(meta=output.notes)
    for field in output.schema:
        kind = "U1" if is_text(field) else field.type.to_pandas_dtype()
        about = {"description": _about(field, b"description"), "unit": _about(field, b"unit")}
        described[field.name] = Column([], dtype=kind, **about)
    metadata = {
        # A missing value reaches astropy as "None".
        **{
            f"table::len::{f.name}": str(max(4, output.widths.get(f.name, 0)))
            for f in output.schema
            if is_text(f)
        },
        "table_meta_yaml": "\n".join(meta.get_yaml_from_table(described)),
    }
    schema, repetitive = output.schema.with_metadata(metadata), ["label", "prototype", "reason"]
    with pq.ParquetWriter(path, schema, use_dictionary=repetitive) as writer:
        for batch in output.batches:
            writer.write_batch(batch)


def _csv(path: Path, output: Output) -> None:
    with pyarrow.csv.CSVWriter(str(path), output.schema) as writer:
        for batch in output.batches:
            columns = [
                pc.replace_substring_regex(column, _FORMULA, r"'\1", max_replacements=1)
                if is_text(field)
                else column
                for field, column in zip(output.schema, batch.columns, strict=True)
            ]
            writer.write_batch(pa.record_batch(columns, output.schema))


def _ascii(text: str) -> str:
    plain = unicodedata.normalize("NFC", text).encode("ascii", "backslashreplace").decode()
    return " ".join(plain.split())


def _fits(path: Path, output: Output) -> None:
    from astropy.io import fits

    columns, row_type = [], []
    for field in output.schema:
        width = max(1, output.widths.get(field.name, 0))
        code, stored = (
            (f"{width}A", f"S{width}") if is_text(field)
            else ("L", "S1") if pa.types.is_boolean(field.type)
            else ("K", ">i8") if pa.types.is_integer(field.type)
            else ("D", ">f8")
        )  # fmt: skip
        # FITS holds unsigned integers as signed ones with an offset.
        unsigned = {"bzero": 2**63} if field.type == pa.uint64() else {}
        null = _FITS_NULL if code == "K" else None
        columns.append(
            fits.Column(_ascii(field.name), code, _about(field, b"unit"), null, **unsigned)
        )
        row_type.append((field.name, stored))
    header = fits.BinTableHDU.from_columns(columns, nrows=0, name="LABELS").header
    header["NAXIS2"] = output.rows
    for number, field in enumerate(output.schema, 1):
        header[f"TCOMM{number}"] = _ascii(_about(field, b"description") or "")
    for name, value in output.notes.items():
        header.add_comment(_ascii(f"{name}: {value}"))

    with path.open("wb") as file:
        file.write((fits.PrimaryHDU().header.tostring() + header.tostring()).encode())
        for batch in output.batches:
            rows = np.zeros(len(batch), row_type)
            for field, column in zip(output.schema, batch.columns, strict=True):
                rows[field.name] = _fits_values(field, column)
            file.write(rows.tobytes())
        file.write(bytes(-file.tell() % _FITS_BLOCK))


def _fits_values(field: pa.Field, column: pa.Array) -> Any:
    if is_text(field):
        return column.fill_null("").cast(pa.binary()).to_numpy(zero_copy_only=False)
    if pa.types.is_boolean(field.type):
        return np.where(column.to_numpy(zero_copy_only=False), b"T", b"F")
    if field.type == pa.uint64():
        return (column.fill_null(0).to_numpy() ^ np.uint64(2**63)).view(np.int64)
    if pa.types.is_integer(field.type):
        return column.cast(pa.int64()).fill_null(_FITS_NULL).to_numpy()
    return column.cast(pa.float64()).to_numpy(zero_copy_only=False)
