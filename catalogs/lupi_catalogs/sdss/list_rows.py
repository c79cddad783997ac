"""`id_list.parquet`, which links each row of a list of IDs to its galaxy in the catalogue."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lupi_catalogs.building.folder import LIST_FILE
from lupi_catalogs.tables.fields import described
from lupi_catalogs.tables.parquet import with_roles
from lupi_catalogs.tables.table import Roles


def write_list(folder: Path, rows: pa.Table, found: pa.Table, simulated: bool) -> None:
    """Write each row of a list with its galaxy's `dr7objid`, which is null if there is none.

    `rows` is from `read_list`, and `found` has the columns `requested` and `dr7objid`.
    """
    galaxies = found["dr7objid"].take(pc.index_in(rows["requested"], found["requested"]))
    about = "The galaxy's DR7 objID, by which the catalogue is keyed"
    rows = rows.add_column(0, described("dr7objid", pa.int64(), "", about), galaxies)
    noted = with_roles(rows.schema, Roles(id="dr7objid", simulated=simulated)).metadata
    pq.write_table(rows.replace_schema_metadata(noted), folder / LIST_FILE)
