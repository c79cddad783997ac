"""Parquet, with the header from which astropy reads units and descriptions."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lupi_catalogs.formats.astropy_header import PARQUET_KEY, write_header
from lupi_catalogs.formats.plain_columns import Batches, cast, survey
from lupi_catalogs.tables.arrow_types import is_text

_SAMPLE_ROWS = 2048


def write(path: Path, schema: pa.Schema, batches: Batches, notes: dict[str, Any]) -> None:
    """Write the rows, after a first pass for the widths of text, which astropy needs."""
    text = pa.schema([field for field in schema if is_text(field.type)])
    _, extents = survey(text, (batch.select(text.names) for batch in batches()))
    metadata = {
        # A missing value reaches astropy as "None".
        f"table::len::{name}".encode(): str(max(4, extent.width))
        for name, extent in zip(text.names, extents, strict=True)
    }
    metadata[PARQUET_KEY] = "\n".join(write_header(schema, notes))
    write_batches(path, schema.with_metadata(metadata), batches())


def write_batches(
    path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch], statistics: bool = False
) -> None:
    """Write in one pass, spending time on dictionaries and compression only where they pay."""
    filled = filter(len, cast(batches, schema))
    # With no rows there is still a row group, by which HATS knows that a partition exists.
    first = next(filled, pa.RecordBatch.from_pylist([], schema))
    repetitive = [name for name in schema.names if _repeats(first[name])]
    codecs = {f.name: "none" if pa.types.is_floating(f.type) else "snappy" for f in schema}
    with pq.ParquetWriter(
        path, schema, use_dictionary=repetitive, compression=codecs, write_statistics=statistics
    ) as writer:
        for batch in chain([first], filled):
            writer.write_batch(batch)


def _repeats(values: pa.Array) -> bool:
    countable = is_text(values.type) or pa.types.is_integer(values.type)
    return bool(countable and 4 * pc.count_distinct(values[:_SAMPLE_ROWS]).as_py() < _SAMPLE_ROWS)
