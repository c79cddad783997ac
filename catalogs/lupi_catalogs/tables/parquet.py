"""The note in a Parquet file that makes it a catalogue: its format, and its columns' roles."""

import json

import pyarrow as pa

from lupi_catalogs.errors import CatalogError
from lupi_catalogs.tables.table import Roles

FORMAT_VERSION = 2
CATALOG_FILE = "catalog.parquet"
_NOTE = b"lupi_catalog"


def with_roles(schema: pa.Schema, roles: Roles) -> pa.Schema:
    """Note the roles in the file itself, so that a copy of it still says "simulated".

    Parameters
    ----------
    schema : pyarrow.Schema
        Of the table to be written.
    roles : Roles
        The part that each column plays.

    Returns
    -------
    pyarrow.Schema
    """
    note = {"format_version": FORMAT_VERSION, **roles.model_dump()}
    return schema.with_metadata({_NOTE: json.dumps(note)})


def require_known_format(version: int, source: object) -> None:
    if version > FORMAT_VERSION:
        raise CatalogError(
            f"{source} has catalogue format {version}, and this lupi reads up to "
            f"{FORMAT_VERSION}; upgrade lupi"
        )


def noted_roles(schema: pa.Schema, source: str) -> Roles | None:
    if _NOTE not in (schema.metadata or {}):
        return None
    note = json.loads(schema.metadata[_NOTE])
    require_known_format(note["format_version"], source)
    if note["format_version"] == 1:
        from lupi_catalogs.sdss.roles import from_format_1

        return from_format_1(Roles.model_validate(note), schema)
    return Roles.model_validate(note)
