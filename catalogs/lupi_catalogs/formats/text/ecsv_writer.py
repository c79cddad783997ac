"""Astropy's Enhanced CSV: a YAML header above plain CSV."""

from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from lupi_catalogs.formats.astropy_header import write_header
from lupi_catalogs.formats.plain_columns import Batches, cast, plain_schema


def write(path: Path, schema: pa.Schema, batches: Batches, notes: dict[str, Any]) -> None:
    """Write the header, and then the rows a batch at a time."""
    schema = plain_schema(schema)
    header = ["%ECSV 1.0", "---", *write_header(schema, notes, delimiter=",")]
    alone = len(schema) == 1
    written = pa.schema(
        [f.with_type(pa.string()) if alone or f.type == pa.bool_() else f for f in schema]
    )
    with path.open("wb") as file:
        file.write("".join(f"# {line}\n" for line in header).encode())
        with pyarrow.csv.CSVWriter(file, written) as writer:
            for batch in cast(batches(), schema):
                columns = [
                    pc.if_else(c, "True", "False") if c.type == pa.bool_() else c
                    for c in batch.columns
                ]
                if alone:  # A missing value would be a blank line, which readers skip.
                    columns = [columns[0].cast(pa.string()).fill_null("")]
                writer.write_batch(pa.record_batch(columns, schema=written))
