"""Telling a table's format from its first bytes."""

import os
from pathlib import Path
from typing import Any

from lupi_catalogs.errors import CatalogError
from lupi_catalogs.tables.memory import open_object
from lupi_catalogs.tables.options import ReadOptions
from lupi_catalogs.tables.parquet import ParquetTable
from lupi_catalogs.tables.streams import open_bytes
from lupi_catalogs.tables.table import Table, reading
from lupi_catalogs.tables.text import TextTable


def open_table(path: Any, options: ReadOptions | None = None) -> Table:
    """Open a file, a folder of Parquet files, a catalogue folder or an fsspec URL of Parquet.

    A file may be Parquet, FITS, ECSV, VOTable, or text separated by commas, tabs, semicolons,
    bars or spaces. All but Parquet may be compressed.
    """
    if isinstance(path, Table):
        return path
    if not isinstance(path, str | os.PathLike):
        return open_object(path)
    with reading(str(path)):
        if "://" in str(path):
            return ParquetTable(str(path))
        path = Path(path).expanduser()
        if not path.exists():
            raise CatalogError(f"{path} does not exist")
        return ParquetTable(str(path)) if path.is_dir() else _with_file(path)


def is_plain_text(path: Path) -> bool:
    return path.is_file() and _format_of(path) == "text"


def _with_file(path: Path) -> Table:
    table = _open_file(path)
    table.files = [str(path)]
    return table


def _open_file(path: Path) -> Table:
    form = _format_of(path)
    if form == "parquet":
        return ParquetTable(str(path))
    if form == "text":
        return TextTable(path)

    from lupi_catalogs.tables import astronomical

    if form == "fits":
        return astronomical.open_fits(path)
    read = astronomical.read_ecsv if form == "ecsv" else astronomical.read_votable
    return astronomical.LoadedTable(path, read)


def _format_of(path: Path) -> str:
    with open_bytes(path) as stream:
        start = stream.read(4096)
    if start.startswith(b"PAR1\x15") or path.suffix.lower() == ".parquet":
        return "parquet"
    if start.startswith(b"SIMPLE  ="):
        return "fits"
    text = start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n").lower()
    if text.startswith(b"# %ecsv"):
        return "ecsv"
    if text.startswith((b"<html", b"<!doctype html")):
        raise CatalogError(f"{path} is a web page, not a table; was the download refused?")
    return "votable" if text.startswith((b"<?xml", b"<votable")) else "text"
