"""Reading a user's list of IDs or of positions."""

import re
from pathlib import Path

import pyarrow as pa

from lupi_catalogs.building.id_lists import read_entries
from lupi_catalogs.building.joining import in_known_units
from lupi_catalogs.errors import CatalogError
from lupi_catalogs.formats.opening import open_table
from lupi_catalogs.recipe.cleaning import Floats
from lupi_catalogs.tables.angles import Positions
from lupi_catalogs.tables.ids import FLOAT_ADVICE, FLOAT_ID, exact_ids
from lupi_catalogs.tables.names import find_column
from lupi_catalogs.tables.table import Table, read_whole
from lupi_catalogs.tap.settings import QuerySettings

# A line with no letters, or with part of an ID, is no title: a mistyped first ID must be refused.
_MEANT_AS_INTEGER = r"^[-+]?\d[\d\W]*$|\d{6}|\d[eE]\+?1\d\b"
_MEANT_AS_NAME = r"^[^,;|\t]+$"


def read_ids(path: Path, column: str | None, key: str, integers: bool) -> tuple[pa.Array, pa.Table]:
    """Give each row's ID, of the service's kind or null, and the list's own columns."""

    def id_columns(table: Table) -> list[str]:
        if not (name := find_column(key, table.columns)) and len(table.columns) > 1:
            raise CatalogError(f"{path} has no column {key}; name its IDs with --id-column")
        return [name or table.columns[0]]

    meant = _MEANT_AS_INTEGER if integers else _MEANT_AS_NAME
    entries, own = read_entries(path, column, [key], id_columns, meant)
    if not integers:
        return exact_ids(pa.array([text or None for _, text in entries], pa.string()), key), own
    for place, text in entries:
        if re.match(FLOAT_ID, text):
            raise CatalogError(f"{place}: the ID {text} {FLOAT_ADVICE}")
        if text and not (re.fullmatch(r"[-+]?[0-9]{1,19}", text) and abs(int(text)) < 2**63):
            raise CatalogError(
                f"{place}: {text[:60]!r} is not a 64-bit integer, as {key} is; "
                "give one ID a line, or name a table's column with --id-column"
            )
    return exact_ids(pa.array([int(t) if t else None for _, t in entries], pa.int64()), key), own


def read_positions(path: Path, settings: QuerySettings) -> tuple[Floats, pa.Table]:
    """Give each row's unit vector in ICRS, NaN if it has none, and the list's own columns."""
    table, columns = open_table(path), settings.list_position
    if not (names := table.resolve(columns) if columns else table.position):
        raise CatalogError(f"{path} has no ra and dec; name its columns with --list-position")
    own = read_whole(table, table.columns)
    if not len(own):
        raise CatalogError(f"{path} holds no positions")
    stated = Positions(table, list(names), settings.cleaning)
    return in_known_units([stated], settings.position_unit)[0].all_vectors(), own
