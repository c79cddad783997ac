"""VOTable 1.4, with its rows as TABLEDATA."""

import re
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape, quoteattr

import pyarrow as pa
import pyarrow.compute as pc

from lupi_catalogs.formats.plain_columns import Batches, Extent, survey, unit_in
from lupi_catalogs.tables.arrow_types import is_text
from lupi_catalogs.tables.fields import description_of

_DATATYPES = {
    "bool": "boolean",
    "uint8": "unsignedByte",
    "int8": "short",
    "int16": "short",
    "uint16": "int",
    "int32": "int",
    "uint32": "long",
    "int64": "long",
    "uint64": "long",
    "float": "float",
    "double": "double",
}
_NOT_XML = r"[\x00-\x08\x0b\x0c\x0e-\x1f]"


def write(path: Path, schema: pa.Schema, batches: Batches, notes: dict[str, Any]) -> None:
    """Write the rows, after a first pass that settles each column's datatype."""
    _, extents = survey(schema, batches())
    head = [
        '<?xml version="1.0" encoding="utf-8"?>',
        '<VOTABLE version="1.4" xmlns="http://www.ivoa.net/xml/VOTable/v1.3">',
        '<RESOURCE type="results">',
        "<TABLE>",
        *(f"<INFO {_attributes(name=name, value=str(value))}/>" for name, value in notes.items()),
        *map(_field, schema, extents, range(1, len(schema) + 1)),
    ]
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.write(re.sub(_NOT_XML, "\ufffd", "\n".join([*head, "<DATA><TABLEDATA>\n"])))
        for batch in batches():
            rows = pc.binary_join_element_wise(*map(_cells, batch.columns), "</TD><TD>")
            file.writelines(f"<TR><TD>{row}</TD></TR>\n" for row in rows.to_pylist())
        file.write("</TABLEDATA></DATA>\n</TABLE>\n</RESOURCE>\n</VOTABLE>\n")


def _field(field: pa.Field, extent: Extent, number: int) -> str:
    # VOTable has no unsigned long, so the largest IDs are exact only as text.
    datatype = _DATATYPES.get(str(field.type)) if extent.high < 2**63 else None
    about = description_of(field)
    unit = about.get("unit", "")
    attributes = _attributes(
        # Astropy names a column by its ID, which must be an XML name.
        ID=field.name if re.fullmatch(r"[A-Za-z_][\w.-]*", field.name, re.A) else f"_col{number}",
        name=field.name,
        datatype=datatype or ("char" if extent.is_ascii else "unicodeChar"),
        arraysize="" if datatype else "*",
        unit=unit and (unit_in("vounit", unit) or unit),
        ucd=about.get("ucd", ""),
    )
    if "description" not in about:
        return f"<FIELD {attributes}/>"
    return f"<FIELD {attributes}><DESCRIPTION>{escape(about['description'])}</DESCRIPTION></FIELD>"


def _attributes(**values: str) -> str:
    given = {key: text for key, text in values.items() if text or key == "value"}
    return " ".join(f"{key}={quoteattr(text)}" for key, text in given.items())


def _cells(values: pa.Array) -> pa.Array:
    text = values.cast(pa.string())
    if is_text(values.type):
        for character, entity in [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("\r", "&#13;")]:
            text = pc.replace_substring(text, character, entity)
        text = pc.replace_substring_regex(text, _NOT_XML, "\ufffd")
    elif pa.types.is_floating(values.type) and pc.is_finite(values).false_count:
        for ours, standard in [("^nan", "NaN"), ("^inf", "+Inf"), ("^-inf", "-Inf")]:
            text = pc.replace_substring_regex(text, ours, standard)
    return text.fill_null("")
