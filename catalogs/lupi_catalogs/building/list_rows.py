"""`id_list.parquet`, which links each row of a list of IDs to its galaxy in the catalogue."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lupi_catalogs.building.folder import refuse_to_replace
from lupi_catalogs.tables.parquet import with_roles
from lupi_catalogs.tables.table import Roles, described

LIST_FILE = "id_list.parquet"
_NOTE = b"lupi_id_list"


def require_replaceable_list(folder: Path) -> None:
    """Refuse to replace a file of that name that no build wrote."""
    if (folder / LIST_FILE).exists() and not _is_ours(folder / LIST_FILE):
        refuse_to_replace(folder / LIST_FILE)


def remove_list(folder: Path) -> None:
    """Remove an earlier build's list, which would not fit the next catalogue."""
    if _is_ours(folder / LIST_FILE):
        (folder / LIST_FILE).unlink()


def write_list(folder: Path, rows: pa.Table, found: pa.Table, simulated: bool) -> None:
    """Write each row of a list with its galaxy's `dr7objid`, which is null if there is none.

    `rows` is from `read_list`, and `found` has the columns `requested` and `dr7objid`.
    """
    galaxies = found["dr7objid"].take(pc.index_in(rows["requested"], found["requested"]))
    about = "The galaxy's DR7 objID, by which the catalogue is keyed"
    rows = rows.add_column(0, described("dr7objid", pa.int64(), "", about), galaxies)
    noted = with_roles(rows.schema, Roles(id="dr7objid", simulated=simulated)).metadata
    partial = folder / f".{LIST_FILE}.lupi-partial"
    pq.write_table(rows.replace_schema_metadata(noted | {_NOTE: "1"}), partial)
    partial.replace(folder / LIST_FILE)


def _is_ours(file: Path) -> bool:
    try:
        return file.is_file() and _NOTE in (pq.read_schema(file).metadata or {})
    except (pa.ArrowException, OSError):
        return False
