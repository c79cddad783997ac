"""The files that lead from a catalogue back to the list of objects that was asked for."""

import csv
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from lupi_catalogs.settings import IDS_FILE, LIST_FILE, NOT_FOUND_FILE
from lupi_catalogs.tables.parquet import CATALOG_FILE, with_roles
from lupi_catalogs.tables.table import Roles


def write_ids(draft: Path, column: str, requested: Iterable[object] | None = None) -> None:
    """Write the IDs that were asked for, or else those of the drafted table."""
    if requested is None:
        requested = pq.read_table(draft / CATALOG_FILE, columns=[column])[0].unique().to_pylist()
    (draft / IDS_FILE).write_text("".join(f"{each}\n" for each in requested), "utf-8")


def write_not_found(draft: Path, heading: str, reasons: Iterable[tuple[object, str]]) -> None:
    with (draft / NOT_FOUND_FILE).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([(heading, "reason"), *reasons])


def write_list(draft: Path, found: pa.Table, own: pa.Table, simulated: bool = False) -> None:
    """Write what was `found` for each row of a list, its ID first, and the list's `own` columns."""
    rows = found.add_column(1, "list_row", pa.array(range(len(found)), pa.int64()))
    for field, values in zip(own.schema, own.columns, strict=True):
        name = field.name
        while name.lower() in map(str.lower, rows.column_names):
            name += "_list"
        rows = rows.append_column(field.with_name(name), values)
    noted = with_roles(rows.schema, Roles(id=rows.column_names[0], simulated=simulated)).metadata
    pq.write_table(rows.replace_schema_metadata(noted), draft / LIST_FILE)
