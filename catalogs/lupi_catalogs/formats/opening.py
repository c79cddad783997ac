"""Opening any table, with its format told from its first bytes."""

import logging
import os
import re
import shutil
import tempfile
import weakref
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from lupi_catalogs.errors import CatalogError, reading
from lupi_catalogs.formats.frames.reader import open_object
from lupi_catalogs.formats.parquet.reader import ParquetTable
from lupi_catalogs.formats.storage import locate, stamp
from lupi_catalogs.formats.streams import File
from lupi_catalogs.formats.text.sniffing import open_text, unformatted_lines
from lupi_catalogs.tables.options import ReadOptions
from lupi_catalogs.tables.table import Table, choose_table
from lupi_catalogs.urls import redact

logger = logging.getLogger(__name__)

_SIGNATURES = {
    b"PAR1\x15": "parquet",
    b"SIMPLE  =": "fits",
    b"\x93NUMPY": "npy",
    b"\x89HDF\r\n": "hdf5",
    b"PK\x03\x04": "zip",
}
_TYPED = ("parquet", "fits", "votable", "npy", "hdf5")
_CHOICE = re.compile(r"(.+)\[(.+)\]")
_NOT_A_TABLE = re.compile(r"(^|/)(__MACOSX/|\.|readme[^/]*$)|/$", re.IGNORECASE)


def open_table(path: Any, options: ReadOptions | None = None) -> Table:
    """Open a table, without reading its rows where the format allows.

    Parameters
    ----------
    path : str, path, DataFrame, astropy Table, Arrow table or Table
        A file of Parquet, FITS, VOTable, ECSV, text, NumPy records, HDF5 or xlsx; a folder of
        Parquet files; a catalogue of lupi's or of HATS; a URL; or a table or lazy frame of
        Python's. `file[N]` or `file[NAME]` chooses among the tables of one file.
    options : ReadOptions, optional
        What the file does not say about itself.

    Returns
    -------
    Table
        Missing values are nulls, and an array column is `name[0]`, `name[1]`, ...

    Raises
    ------
    CatalogError
        If the table cannot be read, or its layout is in doubt.

    Examples
    --------
    >>> import pyarrow as pa
    >>> open_table(pa.table({"id": [1], "mag": [[17.2, 16.5]]})).columns
    ['id', 'mag[0]', 'mag[1]']
    """
    if isinstance(path, Table):
        return path
    if not isinstance(path, str | os.PathLike):
        return open_object(path)
    name, options = os.fspath(path), options or ReadOptions()
    if name.lower().startswith(("http://", "https://")):
        name = "%20".join(name.split())  # A space would end the URL, and expose what follows it.
    with reading(name):
        if name.startswith(("file://", "local://")):
            name = locate(name)[1]
        if "://" in name:
            return _open_url(name, options)
        file, wanted = _locate(name)
        if file.path.is_dir():
            return _open_as("parquet", file, wanted, options)
        return _open_file(file, wanted, options, str(file.path.absolute()))


def _open_file(file: File, wanted: str | None, options: ReadOptions, origin: str) -> Table:
    before, found = stamp(origin), _format_of(file)
    if found == "zip":
        file, wanted = _member(file, wanted)
        found = _format_of(file)
    table = _open_as(options.format or found, file, wanted, options)
    table._stamps = {origin: before}
    return table


def _open_url(name: str, options: ReadOptions) -> Table:
    """Read Parquet where it is, if the server can give parts of it. Download anything else."""
    url, wanted = split.groups() if (split := _CHOICE.fullmatch(name)) else (name, None)
    storage, path = locate(url)
    if not storage.isfile(path) or (
        storage.info(path).get("has_ranges", True) and storage.cat_file(path, 0, 4) == b"PAR1"
    ):
        return _open_as("parquet", File(Path(), url), wanted, options)
    before, folder = stamp(url), tempfile.TemporaryDirectory(prefix="lupi-")
    copy = File(Path(folder.name, PurePosixPath(redact(url)).name), redact(name))
    with storage.open(path) as remote, copy.path.open("wb") as local:
        shutil.copyfileobj(remote, local, 32 << 20)
    table = _open_file(copy, wanted, options, str(copy.path))
    table.source, table.files, table._stamps = copy.name, [url], {url: before}
    weakref.finalize(table, folder.cleanup)
    return table


def plain_lines(path: Path) -> Iterator[str] | None:
    """Give the lines of a text file, or of a zip's one file, unless it shows a format."""
    if not path.is_file():
        return None
    if _format_of(file := File(path, str(path))) == "zip":
        file = _member(file, None)[0]
    return unformatted_lines(file) if _format_of(file) == "text" else None


def _open_as(form: str, file: File, wanted: str | None, options: ReadOptions) -> Table:
    """Readers are imported on use, since astropy and the others are slow to load."""
    if form in _TYPED and (unused := options.model_dump(exclude={"format"}, exclude_none=True)):
        flags = " and ".join(f"--{name.replace('_', '-')}" for name in unused)
        logger.warning(f"{redact(file.name)} describes itself, so {flags} made no difference.")
    if form in ("parquet", "npy") and wanted is not None:
        raise CatalogError(f"{file.name} holds one table; leave out [{wanted}]")
    if form == "parquet":
        if file.member:
            raise CatalogError(f"{file.name} holds Parquet, which is compressed already; unzip it")
        return ParquetTable(file.name if file.path == Path() else str(file.path))
    if form == "fits":
        from lupi_catalogs.formats.fits.reader import open_fits

        return open_fits(file, wanted)
    if form == "votable":
        from lupi_catalogs.formats.votable.reader import open_votable

        return open_votable(file, wanted)
    if form == "npy":
        from lupi_catalogs.formats.records import open_npy

        return open_npy(file)
    if form == "hdf5":
        from lupi_catalogs.formats.records import open_hdf5

        return open_hdf5(file, wanted)
    if form == "xlsx":
        from lupi_catalogs.formats.spreadsheet import open_xlsx

        return open_xlsx(file, wanted, options)
    return open_text(file, wanted, options)


def _locate(name: str) -> tuple[File, str | None]:
    """Split `file[N]`, unless a file has that very name."""
    path = Path(name).expanduser()
    if path.exists():
        return File(path, str(path)), None
    if (split := _CHOICE.fullmatch(str(path))) and Path(split[1]).exists():
        return File(Path(split[1]), str(path)), split[2]
    raise CatalogError(f"{path} does not exist")


def _format_of(file: File) -> str:
    if not file.path.is_file():
        raise CatalogError(f"{file.name} is a pipe or a device; save the table in a file")
    with file.open() as stream:
        start = stream.read(4096)
    if not start:
        raise CatalogError(f"{file.name} holds no table: it is empty")
    form = next((form for magic, form in _SIGNATURES.items() if start.startswith(magic)), None)
    if form == "zip" and not file.member:
        with zipfile.ZipFile(file.path) as archive:
            return "xlsx" if "xl/workbook.xml" in archive.namelist() else "zip"
    if form == "zip" or start.startswith(b"\xd0\xcf\x11\xe0"):
        raise CatalogError(f"{file.name} is a zip in a zip or an old spreadsheet; save it as CSV")
    if form or file.path.suffix.lower() == ".parquet":
        return form or "parquet"
    text = start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n").lower()
    if text.startswith(b"# %ecsv"):
        return "ecsv"
    return "votable" if text.startswith((b"<?xml", b"<votable")) else "text"


def _member(file: File, wanted: str | None) -> tuple[File, str | None]:
    """Find the table in a zip. `[NAME]` chooses a member only where there are several."""
    with zipfile.ZipFile(file.path) as archive:
        members = [name for name in archive.namelist() if not _NOT_A_TABLE.search(name)]
    if len(members) == 1 and wanted not in (members[0], PurePosixPath(members[0]).name):
        return replace(file, member=members[0]), wanted
    if "mimetype" in members:
        raise CatalogError(f"{file.name} is an OpenDocument file; save the table as CSV or xlsx")
    if members and wanted is None:
        raise CatalogError(
            f"{file.name} is a zip of {len(members):,} files; unzip it, or choose one, as in "
            f"'{file.name}[{members[0]}]'"
        )
    names = [name if name == wanted else PurePosixPath(name).name for name in members]
    chosen = choose_table(file.path, dict(enumerate(names)), wanted)
    return replace(file, member=members[chosen]), None
