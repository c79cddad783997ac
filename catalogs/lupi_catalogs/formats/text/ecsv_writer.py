"""Astropy's Enhanced CSV: a YAML header above plain CSV."""

import re
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from lupi_catalogs.formats.astropy_header import write_header
from lupi_catalogs.formats.plain_columns import Batches, to_ascii
from lupi_catalogs.tables.arrow_types import is_text
from lupi_catalogs.tables.fields import described, description_of

# Readers of ECSV split it into lines before they look at quotation marks.
_LINE_BREAK = "[\n\v\f\r\x1c-\x1e\x85\u2028\u2029]"


def write(path: Path, schema: pa.Schema, batches: Batches, notes: dict[str, Any]) -> None:
    schema = pa.schema(map(_on_one_line, schema))
    header = ["%ECSV 1.0", "---", *write_header(schema, notes, delimiter=",")]
    alone = len(schema) == 1
    written = pa.schema(
        [f.with_type(pa.string()) if alone or f.type == pa.bool_() else f for f in schema]
    )
    with path.open("wb") as file:
        file.write("".join(f"# {line}\n" for line in header).encode())
        with pyarrow.csv.CSVWriter(file, written) as writer:
            for batch in batches():
                columns = list(map(_cells, batch.columns))
                if alone:  # A missing value would be a blank line, which readers skip.
                    columns = [columns[0].cast(pa.string()).fill_null("")]
                writer.write_batch(pa.record_batch(columns, schema=written))


def _on_one_line(field: pa.Field) -> pa.Field:
    about = {key: _escaped(text) for key, text in description_of(field).items()}
    return described(_escaped(field.name), field.type, **about)


def _escaped(text: str) -> str:
    return re.sub(_LINE_BREAK, lambda found: to_ascii(found[0]), text)


def _cells(values: pa.Array) -> pa.Array:
    if is_text(values.type) and pc.match_substring_regex(values, _LINE_BREAK).true_count:
        return pa.array([text and _escaped(text) for text in values.to_pylist()], pa.string())
    return pc.if_else(values, "True", "False") if values.type == pa.bool_() else values
