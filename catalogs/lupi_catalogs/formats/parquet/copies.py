"""Putting a table where workers can read it for themselves."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from lupi_catalogs.formats.parquet.reader import ParquetTable
from lupi_catalogs.outputs.checksums import checksum
from lupi_catalogs.tables.table import Table


def as_parquet(table: Table, columns: Sequence[str], folder: Path) -> ParquetTable:
    """Give a Parquet table as it is. Of any other, copy some columns into a folder."""
    if isinstance(table, ParquetTable):
        return table
    schema, copy = pa.schema(map(table.schema.field, columns)), folder / "input.parquet"
    with pq.ParquetWriter(copy, schema, use_dictionary=False, compression="none") as writer:
        for batch in table.batches(columns):
            writer.write_batch(batch.cast(schema))
    # A piece's key follows its file's name and time of change, so an equal earlier copy stays.
    named = folder / f"input-{checksum(copy)}.parquet"
    return ParquetTable(str(named if named.exists() else copy.replace(named)))
