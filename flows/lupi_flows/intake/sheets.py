"""Reading the sheets that `suggest` wrote and a user filled in."""

import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lupi_catalogs import CatalogError, Recipe, exact_ids, open_table
from lupi_catalogs.tables.ids import joined_key, key_columns
from lupi_catalogs.tables.names import find_column
from lupi_catalogs.tables.table import read_whole
from lupi_flows.errors import LupiError
from lupi_flows.intake.recipes import ROW

ANSWER, DRAWN, AMONG = "answer", "drawn", "among"
# How a row came to be listed. The last two depend on the model, and so are no sample of the table.
RANDOM, SCARCE, DOUBT, FIND = "random", "scarce", "doubt", "find"

_NO_ANSWER = ("", "?", "nan")
_SPREADSHEET_DIGITS = 15


class Entry(NamedTuple):
    """An answered line of a sheet."""

    sheet: str
    key: str | int  # the ID as `comparable` gives it, or else the number of the table's row
    answer: str
    chosen: bool  # by the model
    among: int  # the unlabelled rows that it was drawn from, or 0
    cells: dict[str, Any]


def entries_of(sheet: Any, recipe: Recipe) -> Iterator[Entry]:
    """Yield a sheet's answers. Without the table's ID column, its column `row` places them."""
    if isinstance(sheet, str | os.PathLike) and os.fspath(sheet).lower().endswith(".html"):
        raise LupiError(f"{sheet} is the page; press Save on it, and give the CSV file it saves")
    table = open_table(sheet)
    rows, name = read_whole(table, table.columns), table.source
    answer, drawn, among, number = (
        find_column(n, table.columns) for n in (ANSWER, DRAWN, AMONG, ROW)
    )
    parts = key_columns(recipe.id, table.columns) if recipe.id else []
    key = [find_column(f"input_{n}", table.columns) or find_column(n, table.columns) for n in parts]
    id = recipe.id if all(key) else None
    if answer is None or not (id or number):
        lacking = ANSWER if answer is None else recipe.id or ROW
        raise LupiError(f"{name} has no column {lacking}; it has {', '.join(table.columns[:30])}")
    texts = [_unescaped(cell or "") for cell in rows[answer].cast(pa.string()).to_pylist()]
    if all(text.lower() in _NO_ANSWER for text in texts):
        raise LupiError(f"{name} has no answers; put each in its column {answer}")
    remedy = f", or delete that column and {ROW} will place the answers" if number else ""
    keys = _ids(rows.select(key), id, name, remedy) if id else _numbers(rows[number], name)
    for own, text, cells in zip(keys, texts, rows.to_pylist(), strict=True):
        if text.lower() in _NO_ANSWER:
            continue
        if own is None:
            raise LupiError(f"{name} has the answer {text!r} on a line with no {id or number}")
        way = str(cells.get(drawn) or RANDOM).strip().lower()  # a row of the user's own has none
        if way not in (RANDOM, SCARCE, DOUBT, FIND):
            raise LupiError(
                f"{name} has {way!r} in its column {drawn}; leave that as lupi wrote it"
            )
        # A spreadsheet may group the thousands.
        count = int(re.sub(r"[.,]0{1,2}$|\D", "", str(cells.get(among))) or 0)
        yield Entry(name, own, text, way in (DOUBT, FIND), count, cells)


def comparable(id: Any) -> str:
    """Spell an ID so that a spreadsheet's dropping of leading zeros does not change it."""
    return re.sub(r"^0+(?=\d+$)", "", _unescaped(str(id)))


def _unescaped(cell: str) -> str:
    """Drop the quote mark that keeps a spreadsheet from reading a cell as a formula or number."""
    return re.sub(r"^'(?=[-+=@\d])", "", cell.strip())


def _ids(key: pa.Table, id: str, sheet: str, remedy: str) -> list[str | None]:
    try:
        exact = joined_key(key, []) if key.num_columns > 1 else exact_ids(key[0], id)
        ids = [None if n in (None, "") else comparable(n) for n in exact.tolist()]
        lost = "".join(n[_SPREADSHEET_DIGITS:] for n in ids if n and n.isdigit())
        if len(lost) < 3 or lost.strip("0"):
            return ids
    except CatalogError:
        pass
    raise LupiError(
        f"the IDs in {sheet} were rounded, as a spreadsheet does to long numbers; copy the column "
        f"{id} again as text{remedy}"
    )


def _numbers(column: pa.ChunkedArray, sheet: str) -> list[int | None]:
    try:
        values = column.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        raise LupiError(f"the column {ROW} of {sheet} must hold row numbers") from None
    return [None if np.isnan(value) else int(value) for value in values]
