"""Reading a user's list of IDs, from plain lines or from a column of any table."""

import logging
import re
from collections.abc import Callable, Collection, Iterator
from itertools import product
from pathlib import Path

import pyarrow as pa

from lupi_catalogs.errors import CatalogError, reading
from lupi_catalogs.formats.opening import open_table, plain_lines
from lupi_catalogs.formats.text.layout import is_comment
from lupi_catalogs.tables.ids import exact_ids
from lupi_catalogs.tables.table import Table, read_whole

logger = logging.getLogger(__name__)

_PADDING = ' \t\r\n\u00a0\u200b\ufeff,;|"='
_TOP_LINES = 1000

Entry = tuple[str, str]  # Where an ID is, for messages, and its text, which may be empty.


def read_entries(
    path: Path,
    column: str | None,
    usual_names: Collection[str],
    id_columns: Callable[[Table], list[str]],
    meant_as_id: str,
) -> tuple[list[Entry], pa.Table]:
    """Give an entry for each row of a list, and the list's own columns.

    A text file is a table if a header has one of the `usual_names`, and otherwise has one ID a
    line, from the first that matches `meant_as_id`. A table's IDs are in `column`, or else in its
    `id_columns`.
    """
    with reading(str(path)):
        plain = None if column else plain_lines(path)
        lines = [re.sub(r"\s#.*", "", line).strip() for line in plain or ()]
        entries, own = _one_a_line(path, lines, usual_names, meant_as_id), pa.table({})
        if not entries:
            table = open_table(path)
            names = table.resolve([column]) if column else id_columns(table)
            if re.search(r"\d{12}", names[0]):
                raise CatalogError(f"{path} has no header: {names[0]!r} is not a column's name")
            own = read_whole(table, table.columns)
            entries = list(_cells(path, own.select(names)))
    if not any(text for _, text in entries):
        raise CatalogError(f"{path} holds no IDs")
    if blank := sum(not text for _, text in entries):
        logger.warning(f"Rows of {path} with no {names[0]}, and so skipped: {blank:,}.")
    return entries, own


def bare_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _one_a_line(
    path: Path, lines: list[str], usual_names: Collection[str], meant_as_id: str
) -> list[Entry]:
    """Give the lines below any titles, or none if they are the rows of a table."""
    usual, top = set(map(bare_name, usual_names)), list(filter(None, lines[:_TOP_LINES]))
    for (place, line), separator in product(enumerate(top), [*",;|\t", None]):
        cells = line.lstrip("#").split(separator)
        if len(cells) > 1 and usual.intersection(map(bare_name, cells)):
            rows = [row for row in top[place + 1 :] if not is_comment(row)]
            if any(len(row.split(separator)) == len(cells) for row in rows[:3]):
                return []
    entries: list[Entry] = []
    for number, line in enumerate(lines, start=1):
        text = line.strip(_PADDING)
        is_title = not entries and (bare_name(text) in usual or not re.search(meant_as_id, text))
        if text and not is_title and not is_comment(text):
            entries.append((f"{path}, line {number}", text))
    return entries


def _cells(path: Path, rows: pa.Table) -> Iterator[Entry]:
    try:
        columns = [exact_ids(rows[name], name).to_pylist() for name in rows.column_names]
    except CatalogError as error:
        # One rounded ID makes floats of a whole text column, so find the line that has it.
        for number, line in enumerate(plain_lines(path) or (), start=1):
            if found := re.search(r"\d[.,]\d+[eE]\+?1[5-9]|\d{16,}\.\d*", line):
                raise CatalogError(f"{path}, line {number} ({found[0]}): {error}") from None
        raise CatalogError(f"{path}: {error}") from None
    for row, cells in enumerate(zip(*columns, strict=True), start=1):
        texts = ["" if cell is None else str(cell).strip(_PADDING) for cell in cells]
        yield f"{path}, row {row}", "-".join(texts) if any(texts) else ""
