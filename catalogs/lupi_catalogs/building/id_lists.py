"""Reading a user's list of IDs, from plain lines or from a column of any table."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import pyarrow as pa

from lupi_catalogs.errors import CatalogError, reading
from lupi_catalogs.formats.opening import open_table, plain_lines
from lupi_catalogs.formats.text.layout import is_comment
from lupi_catalogs.tables.ids import exact_ids
from lupi_catalogs.tables.table import Table, read_whole

logger = logging.getLogger(__name__)

_PADDING = ' \t\r\n\u00a0\u200b\ufeff,;|"='

Entry = tuple[str, str]  # Where an ID is, for messages, and its text, which may be empty.


def read_entries(
    path: Path,
    column: str | None,
    id_columns: Callable[[Table], list[str]],
    meant_as_id: re.Pattern[str],
    is_title: Callable[[str, str], bool],
) -> tuple[list[Entry], pa.Table]:
    """Give an entry for each row of a list, and the list's own columns.

    A table's IDs are in `column`, or else in its `id_columns`. Plain lines begin at the first that
    is `meant_as_id`. If that has separators, as does the line above, the file is a table, unless
    `is_title` says otherwise of those two lines.
    """
    with reading(str(path)):
        lines = None if column else plain_lines(path)
        entries = None if lines is None else _below_titles(path, lines, meant_as_id, is_title)
        own = pa.table({})
        if entries is None:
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


def _below_titles(
    path: Path,
    lines: Iterable[str],
    meant_as_id: re.Pattern[str],
    is_title: Callable[[str, str], bool],
) -> list[Entry] | None:
    entries: list[Entry] = []
    heading, titles = "", 0
    for number, line in enumerate(lines, start=1):
        line = re.sub(r"\s#.*", "", line).strip()
        if not (text := line.strip(_PADDING)) or (is_comment(text) and entries):
            continue
        if is_comment(text) or not (entries or meant_as_id.search(text)):
            heading = text
            titles += not is_comment(text)
        elif entries or not {*line} & {*heading} & {*",;|\t "} or is_title(heading, line):
            entries.append((f"{path}, line {number}", text))
        else:
            return None
    # Several lines with no ID may be a table of misspelt IDs, whose reader can name the first.
    return entries if entries or titles < 2 else None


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
