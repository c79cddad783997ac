"""What the writers share: plain types, a survey of each column's values, and ASCII."""

import logging
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from lupi_catalogs.errors import CatalogError
from lupi_catalogs.recipe.units import parsed_unit
from lupi_catalogs.tables.arrow_types import decoded_type, is_text

logger = logging.getLogger(__name__)

Batches = Callable[[], Iterable[pa.RecordBatch]]

_NOT_PRINTABLE = r"[^ -~]"


@dataclass
class Extent:
    """What a fixed-width format must know of a column before it writes the first row."""

    nulls: int = 0
    width: int = 0  # of the longest text, in bytes
    low: int = 0  # Bounds on the integers, which always include zero.
    high: int = 0
    is_ascii: bool = True

    def see(self, values: pa.Array) -> None:
        self.nulls += values.null_count
        if is_text(values.type):
            self.width = max(self.width, longest(values))
            self.is_ascii &= not pc.string_is_ascii(values).false_count
        elif pa.types.is_integer(values.type):
            span = pc.min_max(values).as_py()
            self.low, self.high = min(self.low, span["min"] or 0), max(self.high, span["max"] or 0)


def longest(text: pa.Array) -> int:
    return pc.max(pc.binary_length(text)).as_py() or 0


def survey(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> tuple[int, list[Extent]]:
    rows, extents = 0, [Extent() for _ in schema]
    for batch in batches:
        rows += len(batch)
        for extent, values in zip(extents, batch.columns, strict=True):
            extent.see(values)
    return rows, extents


def stored_schema(schema: pa.Schema) -> pa.Schema:
    """Refuse nested columns, and replace the types that only Arrow's own readers know."""
    for field in schema:
        if pa.types.is_nested(field.type):
            raise CatalogError(
                f"column {field.name} holds a list or a record in each row, and only numbers and "
                "text can be written; leave it out"
            )
    return pa.schema([pa.field(f.name, decoded_type(f.type), metadata=f.metadata) for f in schema])


def plain_schema(schema: pa.Schema) -> pa.Schema:
    """Make each column integer, float, boolean or text. Dates and decimals are exact as text."""

    def plain(kind: pa.DataType) -> pa.DataType:
        if pa.types.is_floating(kind):
            return pa.float64() if kind == pa.float64() else pa.float32()
        return kind if pa.types.is_integer(kind) or pa.types.is_boolean(kind) else pa.string()

    return pa.schema([field.with_type(plain(field.type)) for field in stored_schema(schema)])


def cast(batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        columns = []
        for field, values in zip(schema, batch.columns, strict=True):
            try:
                columns.append(values if values.type == field.type else values.cast(field.type))
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
                raise CatalogError(
                    f"column {field.name} holds {values.type}, which this format cannot; "
                    "write Parquet, or leave it out"
                ) from None
        yield pa.record_batch(columns, schema=schema)


def to_ascii(text: str) -> str:
    r"""Write what is not printable ASCII as Python would, such as \xe9 for an accented e."""
    composed = unicodedata.normalize("NFC", text)
    return re.sub(_NOT_PRINTABLE, lambda found: ascii(found[0])[1:-1], composed)


def in_ascii(batches: Batches, form: str) -> Batches:
    """Make all text printable ASCII, as FITS and MRT require."""
    warned: set[str] = set()

    def escaped(name: str, values: pa.Array) -> pa.Array:
        if not is_text(values.type) or pc.ascii_is_printable(values).false_count == 0:
            return values
        coded = values.dictionary_encode()
        texts = coded.dictionary.to_pylist()
        if name not in warned:
            warned.add(name)
            example = next(text for text in texts if re.search(_NOT_PRINTABLE, text))
            logger.warning(
                f"{form} holds only ASCII, so in column {name} {example!r} is written as "
                f"{to_ascii(example)}. Parquet and VOTable keep any text."
            )
        return pa.array(map(to_ascii, texts), pa.string()).take(coded.indices)

    return lambda: (
        pa.record_batch(list(map(escaped, rows.schema.names, rows.columns)), schema=rows.schema)
        for rows in batches()
    )


def ascii_names(names: Sequence[str], allowed: str, limit: int, form: str) -> list[str]:
    """Keep the names that match `allowed`, and respell the others, distinct in any letter case."""
    kept: dict[str, str] = {}
    for name in names:
        if re.fullmatch(allowed, name) and len(name) + name.count("'") <= limit:
            kept.setdefault(name.lower(), name)
    used, result = set(kept), []
    for number, name in enumerate(names, start=1):
        new = name
        if kept.get(name.lower()) != name:
            new = re.sub(r"\W+", "_", to_ascii(name).replace("\\", "")) or "column"
            while len(new) > limit or new.lower() in used:
                new = f"{new[: limit - 8]}_{number}"
                number += len(names)
            used.add(new.lower())
            logger.warning(f"{form} cannot have a column named {name!r}, so it is {new}.")
        result.append(new)
    return result


def unit_in(form: str, unit: str) -> str | None:
    """Spell a unit as one of astropy's unit formats does, or give None if it cannot."""
    with suppress(ValueError, TypeError), warnings.catch_warnings(action="ignore"):
        return str(parsed_unit(unit).to_string(form))
    return None
