"""Telling what the entries of a list of SDSS identifiers mean."""

import re
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from lupi_catalogs.building.id_lists import bare_name, read_entries
from lupi_catalogs.errors import CatalogError
from lupi_catalogs.sdss.columns.identifiers import (
    names_a_spectrum,
    recognise,
    spec_obj_id,
)
from lupi_catalogs.sdss.settings import IdKind
from lupi_catalogs.tables.ids import FLOAT_ADVICE, FLOAT_ID, exact_ids
from lupi_catalogs.tables.table import Table

ID_KINDS = ("dr7objid", "dr8objid", "specobjid")
_ID_NAMES = ("dr7objid", "objid", "dr8objid", "bestobjid", "specobjid", "id")
_TRIPLE_NAMES = (("plate", "plateid"), ("mjd",), ("fiber", "fiberid", "fibre"))
_TRIPLE = re.compile(r"(?:spec-)?(\d{1,5})[-\s,;|/_\"]+(\d{5})[-\s,;|/_\"]+(\d{1,4})(?:\.fits)?")
# A line with no letters, or with part of an ID, is no title: a mistyped first ID must be refused.
_MEANT_AS_ID = r"^\d[\d\W]*$|\d{12}|\d[eE]\+?1\d\b|\b5\d{4}[-\s,;|]+\d|\d[-,;|]5\d{4}\b"


class IdList(NamedTuple):
    # Each distinct ID as the text `requested`, with its value in the column of its kind. A
    # spectrum's ID beyond 63 bits, which no DR7 plate has, gets no value.
    ids: pa.Table
    requested: pa.Array  # for every row of the list, or null
    own: pa.Table  # the list's own columns


def read_list(path: Path, kind: IdKind = "auto", column: str | None = None) -> IdList:
    entries, own = read_entries(path, column, [*_ID_NAMES, "mjd"], _id_columns, _MEANT_AS_ID)
    meanings = [_interpret(text.strip("'"), kind, at) if text else None for at, text in entries]
    found = dict(filter(None, meanings))
    ids = {
        name: pa.array(
            [value if its == name and value < 2**63 else None for its, value in found.values()],
            pa.int64(),
        )
        for name in ID_KINDS
    }
    for name in ("dr7objid", "dr8objid"):
        exact_ids(ids[name], f"{name} of {path}")  # refuses those that were all rounded
    requested = pa.array([meaning[0] if meaning else None for meaning in meanings], pa.string())
    return IdList(pa.table({"requested": list(found), **ids}), requested, own)


def _id_columns(table: Table) -> list[str]:
    spelling = {bare_name(name): name for name in table.columns}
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
            "give one ID a line, or name a table's column with --id-column"
        )
    number = int(text)
    if meaning := recognise(number) if kind == "auto" else (kind, number):
        return str(number), meaning
    raise CatalogError(
        f"{place}: {text} has the layout of no SDSS objID or specObjID; "
        "if it is one, say which with --id-kind"
    )
