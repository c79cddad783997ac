"""Predictions as Parquet, FITS or CSV, written a batch at a time."""

import io
import unicodedata
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from astropy.io import fits
from astropy.table import Column, Table, meta

from lupi_flows.errors import LupiError
from lupi_flows.predict.work import is_text

_FITS_BLOCK = 2880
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


def _described(output: Output, name: Callable[[str], str] = str) -> Table:
    """An empty table like the output, from which astropy writes its own kind of header."""
    table = Table()
    for field in output.schema:
        about = {key.decode(): name(text.decode()) for key, text in (field.metadata or {}).items()}
        table[name(field.name)] = Column(
            dtype=f"U{_width(output, field)}" if is_text(field) else field.type.to_pandas_dtype(),
            description=about.get("description"),
            unit=about.get("unit"),
        )
    return table


def _width(output: Output, field: pa.Field) -> int:
    # A missing value in Parquet reaches astropy as "None".
    return max(4, output.widths.get(field.name, 0))


def _parquet(path: Path, output: Output) -> None:
    described = _described(output)
    described.meta.update(output.notes)
    metadata = {
        **{f"table::len::{f.name}": str(_width(output, f)) for f in output.schema if is_text(f)},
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
    empty = io.BytesIO()
    _described(output, _ascii).write(empty, format="fits")
    with fits.open(io.BytesIO(empty.getvalue())) as parts:
        primary, header = parts[0].header, parts[1].header
    header["NAXIS2"] = output.rows
    for number, field in enumerate(output.schema, 1):
        if pa.types.is_signed_integer(field.type):
            header[f"TNULL{number}"] = _null(field)
    for name, value in output.notes.items():
        header.add_history(_ascii(f"{name}: {value}"))

    with path.open("wb") as file:
        file.write((primary.tostring() + header.tostring()).encode())
        for batch in output.batches:
            columns = [_fits_values(output, field, batch[field.name]) for field in output.schema]
            file.write(np.rec.fromarrays(columns).tobytes())
        file.write(bytes(-file.tell() % _FITS_BLOCK))


def _null(field: pa.Field) -> int:
    return int(np.iinfo(field.type.to_pandas_dtype()).min)


def _fits_values(output: Output, field: pa.Field, column: pa.Array) -> Any:
    if is_text(field):
        text = column.fill_null("").cast(pa.binary()).to_numpy(zero_copy_only=False)
        return text.astype(f"S{_width(output, field)}")
    if pa.types.is_boolean(field.type):
        return np.where(column.to_numpy(zero_copy_only=False), b"T", b"F")
    if pa.types.is_integer(field.type):
        column = column.fill_null(_null(field))
    values = column.to_numpy(zero_copy_only=False)
    if field.type == pa.uint64():
        # FITS holds these as signed integers with an offset.
        values = values ^ np.uint64(2**63)
    return values.astype(values.dtype.newbyteorder(">"))
