"""FITS, ECSV and VOTable, through astropy."""

import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import astropy.table
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from astropy.io import fits

from lupi_catalogs.errors import CatalogError
from lupi_catalogs.tables.streams import encoding_of, open_bytes, open_text
from lupi_catalogs.tables.table import Table, described

_FITS_BLOCK = 2880
_MAX_BATCH_BYTES = 32 << 20


class LoadedTable(Table):
    """A format that can only be read whole."""

    def __init__(self, path: Path, read: Callable[[Path], Any]) -> None:
        self._rows = _to_arrow(_quietly(read, path))
        super().__init__(str(path), self._rows.schema.names)

    @property
    def schema(self) -> pa.Schema:
        return self._rows.schema

    def _read(self, columns: list[str], batch_rows: int) -> Iterator[pa.RecordBatch]:
        yield self._rows.select(columns)


class FitsTable(Table):
    """A binary table read a block of rows at a time, since astropy unpacks gzip whole."""

    def __init__(self, path: Path, header: Any, start: int) -> None:
        self._path, self._header, self._start = path, header, start
        self._schema = _to_arrow(self._decode(bytes(header["NAXIS1"]))).schema
        super().__init__(str(path), self._schema.names)

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    def _read(self, columns: list[str], batch_rows: int) -> Iterator[pa.RecordBatch]:
        row_bytes, rows = self._header["NAXIS1"], self._header["NAXIS2"]
        step = max(1, _MAX_BATCH_BYTES // row_bytes)
        stems = {*columns, *(name.rpartition("[")[0] for name in columns)}
        with open_bytes(self._path) as stream:
            stream.seek(self._start)
            for done in range(0, rows, step):
                size = min(step, rows - done) * row_bytes
                if len(data := stream.read(size)) < size:
                    raise CatalogError(f"{self._path} is cut short: it should have {rows:,} rows")
                block = self._decode(data)
                block.keep_columns(stems.intersection(block.colnames))
                yield _to_arrow(block).select(columns)

    def _decode(self, data: bytes) -> Any:
        header = self._header.copy()
        header["NAXIS2"] = len(data) // header["NAXIS1"]
        whole = header.tostring().encode() + data + bytes(-len(data) % _FITS_BLOCK)
        return _quietly(lambda: _read_hdu(fits.BinTableHDU.fromstring(whole, uint=True)))


def open_fits(path: Path) -> Table:
    """Open the first table in the file."""
    with warnings.catch_warnings(action="ignore"), fits.open(path) as hdus:
        hdu = next((h for h in hdus if isinstance(h, fits.BinTableHDU | fits.TableHDU)), None)
        if hdu is None:
            raise CatalogError(f"{path} is a FITS file with no table in it, or is cut short")
        if isinstance(hdu, fits.TableHDU) or hdu.header["PCOUNT"]:
            return LoadedTable(path, lambda _: _read_hdu(hdu))
        return FitsTable(path, hdu.header, hdu.fileinfo()["datLoc"])


def read_ecsv(path: Path) -> Any:
    with open_text(path, encoding_of(path)) as stream:
        return astropy.table.Table.read(stream.read().splitlines(), format="ascii.ecsv")


def read_votable(path: Path) -> Any:
    with open_bytes(path) as stream:
        return astropy.table.Table.read(
            stream, format="votable", table_id=0, use_names_over_ids=True
        )


def _read_hdu(hdu: Any) -> Any:
    table = astropy.table.Table.read(hdu, format="fits", unit_parse_strict="silent")
    for number, column in enumerate(table.itercols(), start=1):
        if description := hdu.header.get(f"TCOMM{number}"):
            column.info.description = description
    return table


def _quietly(read: Callable[..., Any], *arguments: Any) -> Any:
    """Astropy warns of every unit and keyword that bends a standard; none changes a value."""
    with warnings.catch_warnings(action="ignore"):
        return read(*arguments)


def _to_arrow(table: Any) -> pa.RecordBatch:
    """Convert, making `name[0]`, `name[1]`, ... of an array column."""
    fields, arrays = [], []
    for name, column in table.columns.items():
        if not isinstance(column, astropy.table.Column):
            continue  # Times and coordinates that astropy rebuilt as objects.
        values, mask = np.asarray(column), np.ma.getmaskarray(column)
        if values.dtype.kind in "cV" or any(
            np.ndim(cell) for cell in values[:1] if values.ndim < 2
        ):
            continue  # Complex numbers and arrays of varying length.
        unit, description = str(column.info.unit or ""), column.info.description or ""
        for index in np.ndindex(values.shape[1:]):
            array = _to_array(values[:, *index], mask[:, *index])
            suffix = f"[{','.join(map(str, index))}]" if index else ""
            fields.append(described(name + suffix, array.type, unit, description))
            arrays.append(array)
    return pa.record_batch(arrays, schema=pa.schema(fields))


def _to_array(values: Any, mask: Any) -> pa.Array:
    if values.dtype.kind in "SUO":
        text = np.char.decode(values, errors="replace") if values.dtype.kind == "S" else values
        cells = pc.utf8_trim_whitespace(pa.array(text.astype(str), pa.string(), mask=mask))
        return pc.if_else(pc.equal(cells, ""), None, cells)
    # FITS is big-endian, which Arrow refuses.
    return pa.array(values.astype(values.dtype.newbyteorder("=")), mask=mask)
