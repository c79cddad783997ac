"""The machine-readable tables of the AAS journals: fixed width, under a byte-by-byte description.

Astropy's writer holds the table in memory, and has no place for notes.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lupi_catalogs.formats.plain_columns import (
    Batches,
    Extent,
    ascii_names,
    in_ascii,
    longest,
    to_ascii,
    unit_in,
)
from lupi_catalogs.tables.arrow_types import is_text
from lupi_catalogs.tables.fields import description_of

_RULE = "-" * 80


@dataclass
class _Format:
    """The narrowest Fortran format that holds every value of a column exactly."""

    kind: pa.DataType
    extent: Extent
    whole: int = 1  # characters before the decimal point
    decimals: int = 1
    significant: int = 2
    exponent: bool = False

    def see(self, values: pa.Array) -> None:
        values = _known(values)
        self.extent.see(values)
        if pa.types.is_floating(self.kind):
            text = values.cast(pa.string())
            self.exponent |= bool(pc.match_substring(text, "e").true_count)
            digits = pc.replace_substring_regex(text, r"^[-0.]+|\.|0*(e.*)?$", "")
            self.significant = max(self.significant, longest(digits))
            whole, decimals = map(longest, _split(text))
            self.whole, self.decimals = max(self.whole, whole), max(self.decimals, decimals)

    @property
    def width(self) -> int:
        if pa.types.is_floating(self.kind):
            return self.significant + 7 if self.exponent else self.whole + 1 + self.decimals
        return max(self.extent.width, len(str(self.extent.low)), len(str(self.extent.high)))

    def __str__(self) -> str:
        if pa.types.is_floating(self.kind):
            letter, digits = ("E", self.significant - 1) if self.exponent else ("F", self.decimals)
            return f"{letter}{self.width}.{digits}"
        # Readers take I for a signed 64-bit integer.
        return f"{'A' if is_text(self.kind) or self.extent.high >= 2**63 else 'I'}{self.width}"

    def cells(self, values: pa.Array) -> pa.Array:
        values = _known(values)
        text = values.cast(pa.string())
        if self.exponent:
            written = np.strings.mod(f"%.{self.significant - 1}E", values.fill_null(0).to_numpy())
            text = pa.array(written, pa.string(), mask=np.asarray(values.is_null()))
        elif pa.types.is_floating(self.kind):
            whole, decimals = _split(text)
            padded = pc.ascii_rpad(decimals, self.decimals, "0")
            text = pc.binary_join_element_wise(whole, padded, ".")
        pad = pc.ascii_rpad if is_text(self.kind) else pc.ascii_lpad
        return pad(text.fill_null(""), self.width)


def write(path: Path, schema: pa.Schema, batches: Batches, notes: dict[str, Any]) -> None:
    """Write the rows, after a first pass for their formats. The authors are left to fill in."""
    rows = in_ascii(lambda: map(_rounded, batches()), "MRT")
    formats = [_Format(kind, Extent()) for kind in schema.types]
    for batch in rows():
        for form, values in zip(formats, batch.columns, strict=True):
            form.see(values)
    head = ["Title: ", "Authors: ", "Table: ", "=" * 80, *_description(schema, formats), _RULE]
    if notes:
        lines = [to_ascii(f"    {name}: {value}") for name, value in notes.items()]
        head += ["Note (G1): The origin of this table.", *lines, _RULE]
    with path.open("w", encoding="ascii", newline="\n") as file:
        file.writelines(f"{line}\n" for line in head)
        for batch in rows():
            cells = [form.cells(c) for form, c in zip(formats, batch.columns, strict=True)]
            lines = pc.binary_join_element_wise(*cells, " ").to_pylist()
            file.writelines(f"{line}\n" for line in lines)


def _description(schema: pa.Schema, formats: list[_Format]) -> list[str]:
    labels = ascii_names(schema.names, r"[!-~]+", 68, "MRT")
    table, start = [("   Bytes", "Format", "Units", "Label", "Explanations")], 1
    for field, label, form in zip(schema, labels, formats, strict=True):
        about = description_of(field)
        unit = unit_in("cds", about.get("unit", ""))
        has_blanks = form.extent.nulls and not str(form).startswith("A")  # Text may always be.
        words = [
            ("[0/1]" if field.type == pa.bool_() else "") + ("?" if has_blanks else ""),
            about.get("description", field.name),
            f"({about['unit']})" if unit is None else "",
        ]
        explanation = to_ascii(" ".join(" ".join(words).split()))
        span = f"{start:4}-{start + form.width - 1:3}" if form.width > 1 else f"{start:8}"
        table.append((span, str(form), unit or "---", label, explanation))
        start += form.width + 1
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    heading, *lines = [" ".join(map(str.ljust, row, widths)).rstrip() for row in table]
    return ["Byte-by-byte Description of file: table.mrt", _RULE, heading, _RULE, *lines]


def _rounded(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Round probabilities and other statistics, since journals refuse digits that mean nothing."""
    for place, field in enumerate(batch.schema):
        ucd, values = description_of(field).get("ucd", ""), batch[place]
        if field.type == pa.float64() and "stat." in ucd and not ("pos." in ucd or "time." in ucd):
            form = "%.4f" if "stat.probability" in ucd else "%.5g"
            text = np.strings.mod(form, values.fill_null(np.nan).to_numpy())
            batch = batch.set_column(place, field, pa.array(text.astype(float), from_pandas=True))
    return batch


def _known(values: pa.Array) -> pa.Array:
    """MRT has no booleans, NaN or infinities."""
    if pa.types.is_floating(values.type):
        return pc.if_else(pc.is_finite(values), values, None)
    return values.cast(pa.int8()) if values.type == pa.bool_() else values


def _split(numbers: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Give the text before and after the decimal point."""
    parts = pc.extract_regex(numbers, r"(?P<whole>[^.]*)\.?(?P<decimals>.*)")
    return pc.struct_field(parts, "whole"), pc.struct_field(parts, "decimals")
