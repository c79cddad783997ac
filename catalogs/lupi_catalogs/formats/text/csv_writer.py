"""CSV that is safe to open in a spreadsheet."""

from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from lupi_catalogs.formats.plain_columns import Batches
from lupi_catalogs.tables.arrow_types import is_text

_FORMULA = r"^[-+=@\t\r]"
# A lone sign, a number or a sexagesimal angle can call nothing.
_HARMLESS = r"^[-+]([\d.]*|\d[\d.: dhms]*|[\d.]+[eE][-+]?\d+)$"


def write(path: Path, schema: pa.Schema, batches: Batches, notes: dict[str, Any]) -> None:
    names = _defused(pa.array(schema.names, pa.string())).to_pylist()
    written = pa.schema(zip(names, schema.types, strict=True))
    with pyarrow.csv.CSVWriter(str(path), written) as writer:
        for batch in batches():
            columns = [_defused(c) if is_text(c.type) else c for c in batch.columns]
            writer.write_batch(pa.record_batch(columns, names))


def _defused(text: pa.Array) -> pa.Array:
    """Put a quote mark before text that a spreadsheet would run as a formula."""
    risky = pc.match_substring_regex(text, _FORMULA)
    if not risky.true_count:
        return text
    risky = pc.and_not(risky, pc.match_substring_regex(text, _HARMLESS))
    return pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text)
