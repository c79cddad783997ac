"""Writing catalog.parquet, and summing up its rows for the manifest."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lupi_catalogs.formats.parquet.files import open_parquet
from lupi_catalogs.formats.parquet.reader import ParquetTable
from lupi_catalogs.tables.parquet import CATALOG_FILE, with_roles
from lupi_catalogs.tables.table import Roles

# A label column with more values than this holds no classes worth listing.
_MOST_CLASSES = 1000


def write_rows(
    folder: Path, schema: pa.Schema, roles: Roles, batches: Iterable[pa.RecordBatch]
) -> dict[str, Any]:
    """Write the catalogue's table, and give the manifest's entries about it as it reads back."""
    schema = with_roles(schema, roles)
    repeating = [field.name for field in schema if not pa.types.is_floating(field.type)]
    file = folder / CATALOG_FILE
    with pq.ParquetWriter(file, schema, compression="zstd", use_dictionary=repeating) as writer:
        for batch in batches:
            if batch.num_rows:
                writer.write_batch(batch)
    return summarise(file)


def summarise(file: Path) -> dict[str, Any]:
    """Sum up the columns as they are stored, so that no change to the reader moves a hash."""
    table = ParquetTable(str(file))
    label = table.roles.label if table.roles else None
    with open_parquet(str(file)) as parquet:
        schema = parquet.schema_arrow
    # A hash for each column's values and one for its nulls: batch sizes then make no difference.
    hashes = {name: (hashlib.sha256(name.encode()), hashlib.sha256()) for name in schema.names}
    classes: Counter[str] = Counter()
    rows = 0
    for batch in _stored_batches(file):
        rows += batch.num_rows
        for name, (values, nulls) in hashes.items():
            values.update(_value_bytes(batch[name].drop_null()))
            nulls.update(batch[name].is_null().to_numpy(zero_copy_only=False).tobytes())
        if label:
            for item in pc.value_counts(batch[label].drop_null()).to_pylist():
                classes[str(item["values"])] += item["counts"]
    whole = hashlib.sha256(b"".join(part.digest() for pair in hashes.values() for part in pair))
    return {
        "simulated": table.simulated,
        "rows": rows,
        "content_hash": whole.hexdigest(),
        "columns": {field.name: str(field.type) for field in schema},
        "classes": dict(sorted(classes.items())) if len(classes) <= _MOST_CLASSES else {},
    }


def by_column(counts: Counter[tuple[str, str]]) -> dict[str, dict[str, int]]:
    """Arrange the counts of `clean_numbers` for the manifest, without what was missing already."""
    nested: dict[str, dict[str, int]] = {}
    for (column, cause), count in sorted(counts.items()):
        if cause != "missing":
            nested.setdefault(column, {})[cause] = count
    return nested


def _stored_batches(file: Path) -> Iterator[pa.RecordBatch]:
    with open_parquet(str(file)) as parquet:
        yield from parquet.iter_batches(use_threads=False)


def _value_bytes(array: pa.Array) -> bytes:
    if pa.types.is_integer(array.type) or pa.types.is_floating(array.type):
        values = array.to_numpy()
        return bytes(values.astype(values.dtype.newbyteorder("<")).tobytes())
    if pa.types.is_temporal(array.type):
        array = array.cast(pa.string())
    return "".join(f"{value!r}\n" for value in array.to_pylist()).encode()
