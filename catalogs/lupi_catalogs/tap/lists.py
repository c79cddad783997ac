"""Reading a user's list of IDs or of positions."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa

from lupi_catalogs.building.joining import in_known_units
from lupi_catalogs.errors import CatalogError, reading
from lupi_catalogs.formats.opening import is_plain_text, open_table, plain_file
from lupi_catalogs.formats.streams import Text
from lupi_catalogs.formats.text.layout import is_comment
from lupi_catalogs.recipe.cleaning import Floats
from lupi_catalogs.tables.angles import Positions
from lupi_catalogs.tables.ids import exact_ids
from lupi_catalogs.tables.names import find_column
from lupi_catalogs.tables.table import read_whole
from lupi_catalogs.tap.settings import QuerySettings

_PADDING = ' \t\r\n\u00a0\u200b\ufeff,;"='


def read_ids(path: Path, column: str, integers: bool) -> tuple[pa.Array, pa.Table]:
    """Give each row's ID, of the service's kind or null, and the list's own columns."""
    own = pa.table({})
    with reading(str(path)):
        if (cells := _bare_lines(path, column, integers)) is None:
            table = open_table(path)
            alone = len(table.columns) == 1
            if not (name := table.columns[0] if alone else find_column(column, table.columns)):
                raise CatalogError(f"{path} has no column {column}; name its IDs with --id-column")
            own = read_whole(table, table.columns)
            cells = own[name]
    texts = [(t or "").strip() for t in exact_ids(cells, column).cast(pa.string()).to_pylist()]
    if not any(texts):
        raise CatalogError(f"{path} holds no IDs")
    if not integers:
        return pa.array([text or None for text in texts], pa.string()), own
    for text in filter(None, texts):
        if not re.fullmatch(r"[-+]?[0-9]{1,19}", text) or abs(int(text)) >= 2**63:
            raise CatalogError(f"{path} holds {text[:60]!r}, but the IDs are 64-bit integers")
    return exact_ids(pa.array([int(t) if t else None for t in texts], pa.int64()), column), own


def _bare_lines(path: Path, column: str, integers: bool) -> pa.Array | None:
    """Give the lines of a file of one ID a line, or None if it is a table with a header."""
    if not is_plain_text(path):
        return None
    lines = [re.sub(r"\s#.*", "", x).strip(_PADDING) for x in Text.of(plain_file(path)).lines()]
    ids = [line for line in lines if line and not is_comment(line)]
    if ids and ids[0].lower() == column.lower():
        ids = ids[1:]
    elif (ids and not re.fullmatch(r"[-+\d.eE]+" if integers else r"[^,;|\t]+", ids[0])) or (
        ids and column.lower() in ids[0].lower().split()
    ):
        return None
    return pa.array(ids, pa.string())


def read_positions(path: Path, settings: QuerySettings) -> tuple[Floats, pa.Table]:
    """Give each row's unit vector in ICRS, NaN if it has none, and the list's own columns."""
    table, columns = open_table(path), settings.list_position
    if not (names := table.resolve(columns) if columns else table.position):
        raise CatalogError(f"{path} has no ra and dec; name its columns with --list-position")
    own = read_whole(table, table.columns)
    if not len(own):
        raise CatalogError(f"{path} holds no positions")
    stated = Positions(table, list(names), settings.cleaning)
    return np.vstack([*in_known_units([stated], settings.position_unit)[0].unit_vectors()]), own
