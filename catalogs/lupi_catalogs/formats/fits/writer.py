"""A FITS binary table, written a batch at a time."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from astropy.io import fits

from lupi_catalogs.errors import CatalogError
from lupi_catalogs.formats.astropy_header import FITS_BEGIN, FITS_END, write_header
from lupi_catalogs.formats.plain_columns import (
    Batches,
    Extent,
    ascii_names,
    in_ascii,
    survey,
    to_ascii,
    unit_in,
)
from lupi_catalogs.tables.arrow_types import is_text
from lupi_catalogs.tables.fields import described, description_of

_BLOCK = 2880
_MOST_COLUMNS = 999
_LONGEST_VALUE = 68  # characters that fit between the quotes of one card
_COMMENT_WIDTH = 70
_CODES = {"u1": "B", "i2": "I", "i4": "J", "i8": "K", "f4": "E", "f8": "D"}


class _Storage(NamedTuple):
    """How a column is stored: TFORM, NumPy's type for it, TNULL and TZERO."""

    form: str
    dtype: str
    null: int | None = None
    zero: int | None = None


def write(path: Path, schema: pa.Schema, batches: Batches, notes: dict[str, Any]) -> None:
    """Write the rows, after a first pass for their number, widths and null values."""
    if len(schema) > _MOST_COLUMNS:
        raise CatalogError(f"FITS holds {_MOST_COLUMNS} columns, not {len(schema):,}; use Parquet")
    batches = in_ascii(batches, "FITS")
    count, extents = survey(schema, batches())
    storages = [_storage(field, extent) for field, extent in zip(schema, extents, strict=True)]
    record = np.dtype([(f"f{i}", f">{storage.dtype}") for i, storage in enumerate(storages)])
    header = _header(schema, storages, notes)
    header["NAXIS1"], header["NAXIS2"] = record.itemsize, count
    with path.open("wb") as file:
        file.write((fits.PrimaryHDU().header.tostring() + header.tostring()).encode())
        for batch in batches():
            records = np.empty(len(batch), record)
            for i, (storage, values) in enumerate(zip(storages, batch.columns, strict=True)):
                records[f"f{i}"] = _stored(values, storage)
            file.write(records.tobytes())
        file.write(bytes(-file.tell() % _BLOCK))


def _storage(field: pa.Field, extent: Extent) -> _Storage:
    if is_text(field.type):
        width = max(4, extent.width)
        return _Storage(f"{width}A", f"S{width}")
    if field.type == pa.bool_():
        return _Storage("L", "S1")
    size = field.type.byte_width
    if pa.types.is_floating(field.type):
        return _Storage(_CODES[f"f{size}"], f"f{size}")
    if pa.types.is_unsigned_integer(field.type) and not extent.nulls:
        dtype = "u1" if size == 1 else f"i{size}"
        return _Storage(_CODES[dtype], dtype, zero=None if size == 1 else 2 ** (8 * size - 1))
    # Astropy misses the nulls of unsigned columns, so a signed type is taken wherever one fits.
    for dtype in ("i2", "i4", "i8"):
        limits = np.iinfo(dtype)
        if limits.bits >= 8 * size and limits.min < extent.low and extent.high <= limits.max:
            return _Storage(_CODES[dtype], dtype, null=limits.min)
    zero = 2**63 if field.type == pa.uint64() else None
    if extent.nulls and extent.high == (zero or 0) + 2**63 - 1:
        raise CatalogError(f"column {field.name} leaves FITS no value to mean null; use Parquet")
    return _Storage("K", "i8", 2**63 - 1 if extent.nulls else None, zero)


def _stored(values: pa.Array, storage: _Storage) -> Any:
    if is_text(values.type):
        return values.fill_null("").cast(pa.binary()).to_numpy(zero_copy_only=False)
    if pa.types.is_floating(values.type):
        return values.to_numpy(zero_copy_only=False)
    if values.type == pa.bool_():
        stored, null = np.where(np.asarray(values.fill_null(False)), b"T", b"F"), b""
    else:
        numbers, null = values.fill_null(0).to_numpy(), storage.null  # type: ignore[assignment]
        stored = (numbers ^ storage.zero if storage.zero else numbers).astype(storage.dtype)
    if values.null_count:
        stored[np.asarray(values.is_null())] = null
    return stored


def _card_text(text: str) -> str:
    """Astropy can part a doubled quote mark between two cards, which spoils both."""
    text = to_ascii(text)
    return text if len(text) + text.count("'") <= _LONGEST_VALUE else text.replace("'", "`")


def _header(schema: pa.Schema, storages: list[_Storage], notes: dict[str, Any]) -> Any:
    header = fits.BinTableHDU().header
    header["TFIELDS"] = len(schema)
    names, fields = ascii_names(schema.names, r"[!-~]([ -~]*[!-~])?", _LONGEST_VALUE, "FITS"), []
    for number, (field, name, storage) in enumerate(zip(schema, names, storages, strict=True), 1):
        about = description_of(field)
        unit, description = about.get("unit", ""), about.get("description", "")
        if name != field.name and not description:
            description = field.name
        cards = {
            "TTYPE": name,
            "TFORM": storage.form,
            "TUNIT": _card_text(unit and (unit_in("fits", unit) or unit)),
            "TNULL": storage.null,
            "TZERO": storage.zero,
            "TUCD": _card_text(about.get("ucd", "")),
            "TCOMM": _card_text(description),
        }
        header.extend((f"{key}{number}", value) for key, value in cards.items() if value)
        fields.append(described(name, field.type, "", description, about.get("ucd", "")))
    header["LONGSTRN"] = ("OGIP 1.0", "Long text goes on in CONTINUE cards")
    # Astropy takes descriptions from these comments, and other programs from TCOMM.
    lines = write_header(pa.schema(fields), {"__serialized_columns__": {}})
    for line in [FITS_BEGIN, *lines, FITS_END]:
        for start in range(0, len(line), _COMMENT_WIDTH):
            goes_on = "\\" if start + _COMMENT_WIDTH < len(line) else ""
            header.append(("COMMENT", line[start : start + _COMMENT_WIDTH] + goes_on), end=True)
    for name, value in notes.items():
        header.add_history(to_ascii(f"{name}: {value}"))
    return header
