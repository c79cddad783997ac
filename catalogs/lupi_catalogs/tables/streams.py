"""Opening a file whatever it is compressed with and, for text, however it is encoded."""

import bz2
import codecs
import gzip
import io
import lzma
import zipfile
from pathlib import Path
from typing import IO, cast

from lupi_catalogs.errors import CatalogError


def open_bytes(path: Path) -> IO[bytes]:
    """Open a file by its content, since browsers unpack downloads and keep their names."""
    with path.open("rb") as file:
        magic = file.read(6)
    if magic.startswith(b"\x1f\x8b"):
        return cast(IO[bytes], gzip.open(path))
    if magic.startswith(b"BZh"):
        return bz2.open(path)
    if magic.startswith(b"\xfd7zXZ"):
        return lzma.open(path)
    if magic.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(path) as archive:
            members = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
            if len(members) != 1:
                raise CatalogError(
                    f"{path} is a spreadsheet or a zip of several files; save the table as CSV"
                )
            return archive.open(members[0])
    return path.open("rb")


def encoding_of(path: Path) -> str:
    with open_bytes(path) as stream:
        chunk = stream.read(1 << 20)
        if chunk.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return "utf-16"
        if b"\0" in chunk:
            raise CatalogError(f"{path} is not Parquet, FITS, ECSV, VOTable or text")
        decoder = codecs.getincrementaldecoder("utf-8")()
        try:
            while chunk:
                decoder.decode(chunk)
                chunk = stream.read(1 << 20)
        except UnicodeDecodeError:
            return "cp1252"
    return "utf-8-sig"


def open_text(path: Path, encoding: str) -> IO[str]:
    return io.TextIOWrapper(open_bytes(path), encoding)
