"""Parquet, with the header from which astropy reads units and descriptions."""

from base64 import b64encode
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lupi_catalogs.formats.astropy_header import PARQUET_KEY, write_header
from lupi_catalogs.formats.plain_columns import Batches, Extent, cast
from lupi_catalogs.tables.arrow_types import is_text

_SAMPLE_ROWS = 2048


def write(path: Path, schema: pa.Schema, batches: Batches, notes: dict[str, Any]) -> None:
    write_batches(path, schema, batches(), notes=notes)


def write_batches(
    path: Path,
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    statistics: bool = False,
    notes: dict[str, Any] | None = None,
) -> None:
    """Write in one pass, spending time on dictionaries and compression only where they pay.

    With `notes`, the file also gets astropy's header.
    """
    filled = filter(len, cast(batches, schema))
    # With no rows there is still a row group, by which HATS knows that a partition exists.
    first = next(filled, pa.RecordBatch.from_pylist([], schema))
    repetitive = [name for name in schema.names if _repeats(first[name])]
    codecs = {f.name: "none" if pa.types.is_floating(f.type) else "snappy" for f in schema}
    with pq.ParquetWriter(
        path, schema, use_dictionary=repetitive, compression=codecs, write_statistics=statistics
    ) as writer:
        # A missing value reaches astropy as "None".
        texts = {f.name: Extent(width=4) for f in schema if is_text(f.type) and notes is not None}
        for batch in chain([first], filled):
            writer.write_batch(batch)
            for name, extent in texts.items():
                extent.see(batch[name])
        if notes is not None:
            header = {f"table::len::{n}".encode(): str(each.width) for n, each in texts.items()}
            header[PARQUET_KEY] = "\n".join(write_header(schema, notes))
            # Arrow's readers take the header from their own copy of the schema.
            own = b64encode(schema.with_metadata(header).serialize())
            writer.add_key_value_metadata({**header, b"ARROW:schema": own})


def _repeats(values: pa.Array) -> bool:
    countable = is_text(values.type) or pa.types.is_integer(values.type)
    return bool(countable and 4 * pc.count_distinct(values[:_SAMPLE_ROWS]).as_py() < _SAMPLE_ROWS)
