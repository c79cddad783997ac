"""Reading a list of SDSS identifiers, from plain lines or from a column of any table."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from lupi_catalogs.errors import CatalogError, reading
from lupi_catalogs.formats.opening import is_plain_text, open_table, plain_file
from lupi_catalogs.formats.streams import Text
from lupi_catalogs.formats.text.layout import is_comment
from lupi_catalogs.sdss.columns.identifiers import (
    look_rounded,
    names_a_spectrum,
    recognise,
    spec_obj_id,
)
from lupi_catalogs.sdss.settings import IdKind
from lupi_catalogs.tables.ids import FLOAT_ADVICE, FLOAT_ID, exact_ids
from lupi_catalogs.tables.table import Table, read_whole

logger = logging.getLogger(__name__)

ID_KINDS = ("dr7objid", "dr8objid", "specobjid")
_ID_NAMES = ("dr7objid", "objid", "dr8objid", "bestobjid", "specobjid", "id")
_TRIPLE_NAMES = (("plate", "plateid"), ("mjd",), ("fiber", "fiberid", "fibre"))
_PADDING = " \t\r\n\u00a0\u200b\ufeff,;|\"'="
_TRIPLE = re.compile(r"(?:spec-)?(\d{1,5})[-\s,;|/_\"]+(\d{5})[-\s,;|/_\"]+(\d{1,4})(?:\.fits)?")
# A line with no letters, or with part of an ID, is no title: a mistyped first ID must be refused.
_MEANT_AS_ID = re.compile(r"^\d[\d\W]*$|\d{12}|\d[eE]\+?1\d\b|\b5\d{4}[-\s,;|]+\d|\d[-,;|]5\d{4}\b")

Entry = tuple[str, str]  # Where in the file an ID is, and its text, which may be empty.


class IdList(NamedTuple):
    """A list of IDs.

    Attributes
    ----------
    ids : pyarrow.Table
        A row for each distinct ID: `requested` as text, and its value in the column of its kind.
        A spectrum's ID beyond 63 bits, which no DR7 plate has, gets no value.
    requested : pyarrow.Array
        The ID of every row of the list, or null.
    own : pyarrow.Table
        The list's own columns.
    """

    ids: pa.Table
    requested: pa.Array
    own: pa.Table


def read_list(path: Path, kind: IdKind = "auto", column: str | None = None) -> IdList:
    """Read the IDs of a list, and keep its rows."""
    own = pa.table({})
    with reading(str(path)):
        entries = None if column or not is_plain_text(path) else _plain_lines(path)
        if entries is None:
            table = open_table(path)
            entries, own = list(_table_cells(table, column)), read_whole(table, table.columns)
    meanings = [text and _interpret(text, kind, f"{path}, {place}") for place, text in entries]
    found = dict(meaning for meaning in meanings if not isinstance(meaning, str))
    if not found:
        raise CatalogError(f"{path} holds no IDs")
    ids = {
        name: pa.array(
            [value if its == name and value < 2**63 else None for its, value in found.values()],
            pa.int64(),
        )
        for name in ID_KINDS
    }
    for values in (ids["dr7objid"], ids["dr8objid"]):
        if look_rounded(values):
            raise CatalogError(
                f"every objID in {path} is a round number, such as {values.drop_null()[0]}, "
                f"so the list {FLOAT_ADVICE}"
            )
    requested = pa.array([meaning[0] if meaning else None for meaning in meanings], pa.string())
    return IdList(pa.table({"requested": list(found), **ids}), requested, own)


def _plain_lines(path: Path) -> list[Entry] | None:
    """Give the lines below any titles and header, or None if the file is a table with a header."""
    entries: list[Entry] = []
    heading, titles = "", 0
    for number, line in enumerate(Text.of(plain_file(path)).lines(), start=1):
        text = re.sub(r"\s#.*", "", line).strip(_PADDING)
        if not text or (is_comment(text) and entries):
            continue
        if is_comment(text) or not (entries or _MEANT_AS_ID.search(text)):
            heading = text
            titles += not is_comment(text)
        elif not entries and _heads_columns(heading, line.strip()):
            return None
        else:
            entries.append((f"line {number}", text))
    # Several lines with no ID may be a table of misspelt IDs, whose reader can name the first.
    return entries if entries or titles < 2 else None


def _heads_columns(heading: str, first_line: str) -> bool:
    """Whether a heading names several columns, which may come in any order, or is only a title."""
    separators = set(re.sub(r"\s#.*", "", first_line).strip()).intersection(",;|\t ")
    if _TRIPLE.fullmatch(first_line) and "mjd" not in heading.lower():
        return False
    return not separators.isdisjoint(heading)


def _table_cells(table: Table, column: str | None) -> Iterator[Entry]:
    names = table.resolve([column]) if column else _id_columns(table)
    if _MEANT_AS_ID.search(names[0]):
        raise CatalogError(f"{table.source} has no header: {names[0]!r} is not a column's name")
    row = without_id = 0
    for batch in table.batches(names):
        for cells in zip(*(_exact(batch[name], name, table) for name in names), strict=True):
            row += 1
            texts = ["" if cell is None else str(cell).strip(_PADDING) for cell in cells]
            without_id += not any(texts)
            yield f"row {row}", "-".join(texts) if any(texts) else ""
    if without_id:
        logger.warning(
            f"Rows of {table.source} with no {names[0]}, and so skipped: {without_id:,}."
        )


def _exact(array: pa.Array, name: str, table: Table) -> list[object]:
    try:
        return list(exact_ids(array, name).to_pylist())
    except CatalogError as error:
        raise CatalogError(f"{table.source}{_spoiled_line(table)}: {error}") from None


def _spoiled_line(table: Table) -> str:
    """One rounded ID makes floats of a whole text column, so find the line that has it."""
    path = Path(table.source)
    if is_plain_text(path):
        for number, line in enumerate(Text.of(plain_file(path)).lines(), start=1):
            if found := re.search(r"\d[.,]\d+[eE]\+?1[5-9]|\d{16,}\.\d*", line):
                return f", line {number} ({found[0]})"
    return ""


def _id_columns(table: Table) -> list[str]:
    spelling = {re.sub(r"[\W_]", "", name.lower()): name for name in table.columns}
    named = [spelling[name] for name in _ID_NAMES if name in spelling]
    triple = [next((spelling[n] for n in names if n in spelling), "") for names in _TRIPLE_NAMES]
    # A bare "id" is often only a row number.
    if all(triple) and named in ([], [spelling.get("id")]):
        return triple
    if named or len(table.columns) == 1:
        return (named or table.columns)[:1]
    raise CatalogError(
        f"{table.source} has no column named objid, dr7objid, specobjid, or plate, mjd and fiber; "
        f"name one of {', '.join(table.columns[:30])} with --id-column"
    )


def _interpret(text: str, kind: IdKind, place: str) -> tuple[str, tuple[str, int]]:
    """Give the ID as it is written back, with its kind and value."""
    if triple := _TRIPLE.fullmatch(text):
        plate, mjd, fiber = map(int, triple.groups())
        if not names_a_spectrum(plate, mjd, fiber):
            raise CatalogError(f"{place}: {text} is not a plate, an MJD and a fibre, in that order")
        return f"{plate}-{mjd}-{fiber}", ("specobjid", spec_obj_id(plate, mjd, fiber))
    if re.match(FLOAT_ID, text):
        raise CatalogError(f"{place}: the ID {text} {FLOAT_ADVICE}")
    if not re.fullmatch(r"[0-9]{1,20}", text) or int(text) >= 2**64:
        raise CatalogError(
            f"{place}: {text[:60]!r} is not an objID, a specObjID or plate-MJD-fiber; "
            "give one ID a line, or a table with a header"
        )
    number = int(text)
    if meaning := recognise(number) if kind == "auto" else (kind, number):
        return str(number), meaning
    raise CatalogError(
        f"{place}: {text} has the layout of no SDSS objID or specObjID; "
        "if it is one, say which with --id-kind"
    )
