"""Decoding the columns of a FITS table.

Astropy turns a null logical into False, applies TNULL after scaling and fails on the nulls of
ASCII tables, so the bytes are decoded here.

References
----------
The FITS Standard, version 4.0 (2018), sections 7.2 and 7.3.
"""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lupi_catalogs.formats.frames.reader import to_array
from lupi_catalogs.formats.unpacking import Shape

_NUMBERS = {"B": "u1", "I": ">i2", "J": ">i4", "K": ">i8", "E": ">f4", "D": ">f8"}
_BYTES = {"L": 1, "A": 1, "B": 1, "I": 2, "J": 4, "K": 8, "E": 4, "D": 8, "C": 8, "M": 16}
_BYTES |= {"P": 8, "Q": 16}
# Astropy's default fill value, 999999, as each unsigned type holds it.
_ASTROPY_NULLS = {2: 16959, 4: 999999, 8: 999999}


@dataclass(frozen=True)
class FitsColumn:
    """A column's place in a row, and how its bytes are to be read."""

    name: str
    code: str  # the letter of TFORM
    offset: int
    size: int  # in bytes
    shape: Shape = ()
    width: int = 0  # of each string, or of an ASCII table's field
    decimals: int | None = None  # None in a binary table
    null: Any = None
    scale: float = 1
    zero: float = 0

    @property
    def readable(self) -> bool:
        """False for complex numbers, arrays of varying length and columns of no size."""
        return self.code not in "CMPQ" and self.size > 0

    def decode(self, cells: Any) -> pa.Array:
        """Decode bytes of shape (n_rows, size)."""
        count = math.prod(self.shape)
        if self.code == "X":
            values = np.unpackbits(cells, axis=1)[:, :count].astype(bool)
            mask = np.zeros_like(values)
        elif self.code == "L":
            values, mask = cells[:, :count] == ord("T"), ~np.isin(cells[:, :count], list(b"TF"))
        elif self.code == "A":
            values = self._text(cells[:, : count * self.width])
            mask = self._is_null(values) if self.decimals is not None else values == b""
        elif self.decimals is not None:
            values, mask = self._scaled(*self._written_numbers(self._text(cells)))
        else:
            raw = np.ascontiguousarray(cells[:, : count * _BYTES[self.code]])
            values, mask = self._stored_numbers(raw.view(_NUMBERS[self.code]))
        shape = (len(cells), count) if self.shape else (len(cells),)
        return to_array(values.reshape(shape), mask.reshape(shape))

    def _text(self, cells: Any) -> Any:
        """A string ends at its first zero byte."""
        characters = cells.reshape(-1, self.width)
        ended = np.logical_or.accumulate(characters == 0, axis=1)
        return np.where(ended, 0, characters).astype(np.uint8).view(f"S{self.width}").ravel()

    def _is_null(self, text: Any) -> Any:
        stated = b"" if self.null is None else str(self.null).strip().encode()
        return np.isin(np.strings.strip(text), [b"", stated])

    def _written_numbers(self, text: Any) -> tuple[Any, Any]:
        # Fortran fills a field with stars when a number does not fit it.
        mask = self._is_null(text) | np.strings.startswith(text, b"*")
        cells = pa.array(np.where(mask, b"0", text)).cast(pa.string())
        cells = pc.utf8_ltrim(pc.replace_substring(cells, " ", ""), "+")
        if self.code == "I":
            dtype = "int16" if self.width <= 4 else "int32" if self.width <= 9 else "int64"
            return cells.cast(dtype).to_numpy(), mask
        cells = pc.replace_substring_regex(cells, r"([\d.])(?:[dD]([-+]?)|([-+]))", r"\1E\2\3")
        values = cells.cast(pa.float64()).to_numpy()
        # With no decimal point, the last digits are the fraction.
        pointed = np.asarray(pc.match_substring(cells, "."))
        values = np.where(pointed, values, values / 10.0 ** (self.decimals or 0))
        return values, mask | np.isnan(values)

    def _stored_numbers(self, raw: Any) -> tuple[Any, Any]:
        if raw.dtype.kind == "f":
            return self._scaled(raw, np.isnan(raw))
        size, null = raw.dtype.itemsize, self.null if isinstance(self.null, int) else None
        mask = np.zeros(raw.shape, bool) if null is None else raw == null
        if self.scale == 1 and self.zero == (2 ** (8 * size - 1) if size > 1 else -128):
            unsigned = raw.astype(f"u{size}") ^ (1 << 8 * size - 1)
            # Against the standard, astropy states the null of an unsigned column after TZERO.
            if (
                size > 1
                and null is not None
                and (null == _ASTROPY_NULLS[size] or null >= self.zero)
            ):
                mask = unsigned == null
            return unsigned if size > 1 else unsigned.view("i1"), mask
        return self._scaled(raw, mask)

    def _scaled(self, values: Any, mask: Any) -> tuple[Any, Any]:
        if (self.scale, self.zero) == (1, 0):
            return values, mask
        if values.dtype.itemsize == 8 and values.dtype.kind == "i" and self.scale == 1:
            return values + self.zero, mask  # A whole offset leaves IDs exact.
        return values.astype(np.float64) * self.scale + self.zero, mask


def fits_columns(header: Any) -> list[FitsColumn]:
    columns, offset = [], 0
    for number in range(1, header["TFIELDS"] + 1):
        form = str(header[f"TFORM{number}"]).strip().upper()
        common = {
            "name": str(header.get(f"TTYPE{number}") or f"column_{number}"),
            "null": header.get(f"TNULL{number}"),
            "scale": header.get(f"TSCAL{number}") or 1,
            "zero": header.get(f"TZERO{number}") or 0,
        }
        if header["XTENSION"] == "TABLE":
            code, width, decimals = _parts(r"([AIFED])(\d+)\.?(\d*)", form, number)
            start, size = header[f"TBCOL{number}"] - 1, int(width)
            place = {"offset": start, "size": size, "width": size, "decimals": int(decimals or 0)}
        else:
            digits, code = _parts(r"(\d*)([LXABIJKEDCMPQ])", form, number)
            repeat = int(digits or 1)
            size = -(-repeat // 8) if code == "X" else repeat * _BYTES[code]
            axes = [int(n) for n in re.findall(r"\d+", str(header.get(f"TDIM{number}", "")))]
            if not (axes and 0 < math.prod(axes) <= repeat):
                axes = [repeat] if repeat != 1 or code in "AX" else []
            length = axes.pop(0) if code == "A" else 0
            place = {"offset": offset, "size": size, "width": length, "shape": tuple(axes[::-1])}
            offset += size
        columns.append(FitsColumn(code=code, **common, **place))
        if columns[-1].offset + size > header["NAXIS1"]:
            raise ValueError(f"column {number} lies beyond the end of a row")
    return columns


def _parts(pattern: str, form: str, number: int) -> tuple[str, ...]:
    if not (found := re.match(pattern, form)):
        raise ValueError(f"TFORM{number} is {form!r}, which is not a FITS format")
    return found.groups()
