"""FITS tables, read a block of rows at a time, even when compressed."""

import logging
import math
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import IO, Any

import numpy as np
import pyarrow as pa
from astropy.io import fits

from lupi_catalogs.errors import CatalogError
from lupi_catalogs.formats.astropy_header import FITS_BEGIN, FITS_END, read_header
from lupi_catalogs.formats.fits.columns import FitsColumn, fits_columns
from lupi_catalogs.formats.frames.reader import StoredTable
from lupi_catalogs.formats.streams import File
from lupi_catalogs.tables.fields import described, description_of
from lupi_catalogs.tables.limits import MAX_FITS_HEADER_BYTES, MAX_PIXELS, check_unpacked, runs_of
from lupi_catalogs.tables.positions import find_position
from lupi_catalogs.tables.sky_frames import frame_of, with_frame
from lupi_catalogs.tables.table import Table, choose_table, warn_left_out

logger = logging.getLogger(__name__)

_BLOCK, _CARD = 2880, 80
_TABLES = ("BINTABLE", "TABLE", "A3DTABLE")


class FitsTable(StoredTable):
    """One binary or ASCII table of a FITS file, whose data begin at byte `start`."""

    def __init__(self, file: File, header: Any, start: int) -> None:
        self._file, self._start = file, start
        self._rows, self._row_bytes = header["NAXIS2"], header["NAXIS1"]
        columns = fits_columns(header)
        # In "colfits", as TOPCAT and IDL write it, one row holds each whole column as an array.
        lengths = {column.shape[:1] for column in columns}
        self._by_column = self._rows == 1 and len(lengths) == 1 and max(lengths) > (1,)
        self._by_column &= all(column.readable and column.code != "X" for column in columns)
        if self._by_column:
            self._rows = rows = columns[0].shape[0]
            columns = [replace(c, shape=c.shape[1:], size=c.size // rows) for c in columns]
            self._row_bytes //= rows
        check_unpacked(self._row_bytes, f"one row of {file.name}")

        noted, fields = _astropy_notes(header), []
        self._columns: dict[str, FitsColumn] = {}
        for number, column in enumerate(columns, start=1):
            if column.readable and math.prod(column.shape) <= MAX_PIXELS:
                about = noted.get(column.name, {})
                unit, description, ucd = (
                    str(header.get(f"{key}{number}") or "") for key in ("TUNIT", "TCOMM", "TUCD")
                )
                kind = column.decode(np.zeros((0, column.size), np.uint8)).type
                description, ucd = about.get("description", description), about.get("ucd", ucd)
                fields.append(described(column.name, kind, unit, description, ucd))
                self._columns[column.name] = column
        warn_left_out(file.name, [c.name for c in columns if c.name not in self._columns])
        shapes = {name: column.shape for name, column in self._columns.items()}
        stored = _with_stated_frame(pa.schema(fields), header)
        super().__init__(stored, self._decoded, file.name, [str(file.path)], shapes)
        self.read_notes(header.get("HISTORY"))

    def _decoded(self, names: list[str]) -> Iterator[pa.Table]:
        needed = [self._columns[name] for name in names]
        with self._file.open() as stream:
            for rows in runs_of(self._rows, self._row_bytes, self.source):
                if self._by_column:
                    cells = [self._bytes(stream, c.offset, rows, c.size) for c in needed]
                else:
                    block = self._bytes(stream, 0, rows, self._row_bytes)
                    cells = [block[:, c.offset : c.offset + c.size] for c in needed]
                yield pa.table({c.name: c.decode(x) for c, x in zip(needed, cells, strict=True)})

    def _bytes(self, stream: IO[bytes], offset: int, rows: slice, size: int) -> Any:
        stream.seek(self._start + offset + rows.start * size)
        count = rows.stop - rows.start
        if len(data := stream.read(count * size)) < count * size:
            raise CatalogError(f"{self.source} is cut short: it should have {self._rows:,} rows")
        return np.frombuffer(data, np.uint8).reshape(count, size)


def open_fits(file: File, wanted: str | None) -> Table:
    """Open the first table in a file, or the one with a given HDU number or EXTNAME."""
    # Astropy warns of every keyword that bends the standard; none changes a value.
    with warnings.catch_warnings(action="ignore"):
        with file.open() as stream:
            units = dict(enumerate(_header_units(stream, file.name)))
        names = {
            number: str(header.get("EXTNAME", ""))
            for number, (header, _) in units.items()
            if header.get("XTENSION") in _TABLES
            # Compressed images, and SExtractor's copies of image headers, are stored as tables.
            and not header.get("ZIMAGE")
            and (wanted or header.get("EXTNAME") != "LDAC_IMHEAD")
        }
        if not names:
            raise CatalogError(f"{file.name} is a FITS file with no table in it, or is cut short")
        header, start = units[choose_table(file.path, names, wanted)]
        if header.get("ZTABLE"):
            raise CatalogError(f"{file.name} is a tile-compressed table; unpack it with funpack")
        return FitsTable(file, header, start)


def _header_units(stream: IO[bytes], name: str) -> Iterator[tuple[Any, int]]:
    """Yield each header, with the place where its data begin."""
    place, blocks_left = 0, MAX_FITS_HEADER_BYTES // _BLOCK
    has_table = False
    while (block := stream.read(_BLOCK)).startswith(b"XTENSION" if place else b"SIMPLE"):
        blocks = [block]
        while not any(block.startswith(b"END     ", at) for at in range(0, _BLOCK, _CARD)):
            if not (block := stream.read(_BLOCK)):
                if has_table:
                    logger.warning(f"{name} is cut short in a header, so a table may be missing.")
                return
            blocks.append(block)
            if len(blocks) > blocks_left:
                break
        if (blocks_left := blocks_left - len(blocks)) < 0:
            raise CatalogError(
                f"{name} has more than the limit of {MAX_FITS_HEADER_BYTES >> 20} MB of headers"
            )
        header = fits.Header.fromstring(b"".join(blocks).decode("ascii", "replace"))
        place += len(blocks) * _BLOCK
        has_table |= header.get("XTENSION") in _TABLES
        yield header, place
        axes = [header[f"NAXIS{axis + 1}"] for axis in range(header["NAXIS"])]
        cells = (math.prod(axes) if axes else 0) + header.get("PCOUNT", 0)
        size = abs(header["BITPIX"]) // 8 * header.get("GCOUNT", 1) * cells
        place += max(0, size + -size % _BLOCK)
        stream.seek(place)


def _with_stated_frame(schema: pa.Schema, header: Any) -> pa.Schema:
    frame = frame_of(header.get("RADESYS") or header.get("RADECSYS"), header.get("EQUINOX"))
    for name in (frame and find_position(schema)) or ():
        about = description_of(field := schema.field(name))
        about["description"] = with_frame(about.get("description"), frame)
        schema = schema.set(schema.get_field_index(name), described(name, field.type, **about))
    return schema


def _astropy_notes(header: Any) -> dict[str, dict[str, str]]:
    """Read the descriptions that astropy keeps in comments, where a backslash joins two cards."""
    comments = list(header.get("COMMENT", []))
    if FITS_BEGIN not in comments or FITS_END not in comments:
        return {}
    cards = comments[comments.index(FITS_BEGIN) + 1 : comments.index(FITS_END)]
    return read_header("".join(card[:70] if card[70:] == "\\" else f"{card}\n" for card in cards))
