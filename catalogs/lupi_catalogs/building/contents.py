"""Writing catalog.parquet, and summing up its rows for the manifest."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lupi_catalogs.formats.parquet.files import open_parquet
from lupi_catalogs.tables.parquet import CATALOG_FILE, noted_roles, with_roles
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
    classes: Counter[str] = Counter()
    with open_parquet(str(file)) as parquet:
        schema, rows = parquet.schema_arrow, parquet.metadata.num_rows
        roles = noted_roles(schema, str(file)) or Roles()
        # A hash for each column's values and one for its nulls, so that batch sizes do not matter.
        hashes = {name: (hashlib.sha256(name.encode()), hashlib.sha256()) for name in schema.names}
        for batch in parquet.iter_batches(use_threads=False):
            for name, (values, nulls) in hashes.items():
                values.update(_value_bytes(batch[name].drop_null()))
                nulls.update(batch[name].is_null().to_numpy(zero_copy_only=False).tobytes())
            if roles.label:
                for item in pc.value_counts(batch[roles.label].drop_null()).to_pylist():
                    classes[str(item["values"])] += item["counts"]
    whole = hashlib.sha256(b"".join(part.digest() for pair in hashes.values() for part in pair))
    return {
        "simulated": roles.simulated,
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


def _value_bytes(array: pa.Array) -> bytes:
    if pa.types.is_integer(array.type) or pa.types.is_floating(array.type):
        values = array.to_numpy()
        return bytes(values.astype(values.dtype.newbyteorder("<")).tobytes())
    if pa.types.is_temporal(array.type):
        array = array.cast(pa.string())
    return "".join(f"{value!r}\n" for value in array.to_pylist()).encode()
