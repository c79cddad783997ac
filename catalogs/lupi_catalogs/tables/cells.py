"""Turning cells of text into numbers, without ever rounding an integer."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

MISSING = frozenset(
    {"", "null", "NULL", "Null", "nan", "NaN", "NAN", "NA", "N/A", "n/a", "#N/A", "<NA>", "\\N"}
    | {"-", "--", "---", "...", "\u2026", "\u2013", "\u2014", "\u2212", "INDEF"}
)
# Python's None is missing among numbers and flags. Among words it may be a class.
_NONE = pa.array(["None", "none", "NONE"])
NO_NUMBER = MISSING.union(_NONE.to_pylist())
_MISSING = pa.array(sorted(MISSING))
# 1.25D+03. Without a point or a signed exponent it could be a name, such as 12D3.
_FORTRAN = r"^([-+]?\d*\.\d*)[dD]([-+]?\d+)$|^([-+]?\d+)[dD]([-+]\d+)$"
_INTEGER = r"^[-+\x{2212}]?\d+$"
# What a float would spoil: a long ID, or a name such as 1E0657.
_BEYOND_FLOAT = r"^(-?\d{16,20}(\.0*)?|\d+[eE]\d{4})$"
_COMMA_NUMBER = r"^[-+\x{2212}]?(\d*,?\d+([eE][-+]?\d+)?|(?i:inf|infinity))$"
_THOUSANDS = r"^[-+\x{2212}]?[1-9]\d{0,2}(,\d{3})?$|^[^,]*$"


def tidy(cells: pa.Array) -> pa.Array:
    """Trim the cells, and make null those that say "no value"."""
    return _without(pc.utf8_trim_whitespace(cells), _MISSING)


def _without(cells: pa.Array, words: pa.Array) -> pa.Array:
    found = pc.is_in(cells, words.cast(cells.type))
    return pc.if_else(found, None, cells) if found.true_count else cells


def parse(cells: pa.Array, kind: pa.DataType, decimal_comma: bool = False) -> pa.Array:
    """Convert tidy cells, or raise `pyarrow.ArrowInvalid`."""
    if decimal_comma:
        cells = pc.replace_substring(cells, ",", ".")
    try:
        return cells.cast(kind)
    except pa.ArrowInvalid:
        # Typeset tables have a true minus sign, and Arrow's integers take no plus sign.
        cells = pc.utf8_ltrim(pc.replace_substring(_without(cells, _NONE), "\u2212", "-"), "+")
        return pc.replace_substring_regex(cells, _FORTRAN, r"\1\3e\2\4").cast(kind)


def parses(cells: pa.Array, kind: pa.DataType) -> bool:
    try:
        # Failing is slow, so let a column of words fail on its first cells.
        parse(cells[:16], kind)
        parse(cells, kind)
    except pa.ArrowInvalid:
        return False
    return True


def all_match(cells: pa.Array, pattern: str) -> bool:
    return all(
        pc.all(pc.match_substring_regex(part, pattern), min_count=0).as_py()
        for part in (cells[:16], cells)
    )


@dataclass
class TypeEvidence:
    """What every tidy cell of a column seen so far could be."""

    flag: bool = True
    integer: bool = True
    signed: bool = True
    unsigned: bool = True
    zero_padded: bool = False
    point_number: bool = True
    comma_number: bool = True
    could_be_thousands: bool = True
    beyond_float: bool = False

    def see(self, cells: pa.Array) -> None:
        if self.flag or self.point_number or self.comma_number:
            cells = _without(cells, _NONE)
        self.flag = self.flag and all_match(cells, "^(?i:true|false)$")
        self.integer = self.integer and all_match(cells, _INTEGER)
        if self.integer:
            self.signed = self.signed and parses(cells, pa.int64())
            self.unsigned = self.unsigned and parses(cells, pa.uint64())
            # The degrees of a declination, -00, would lose their sign as an integer.
            padded = pc.match_substring_regex(cells, r"^(0\d|[-\x{2212}]00+$)")
            self.zero_padded |= bool(padded.true_count)
            self._see_large(cells, pc.greater(pc.binary_length(cells), 15))
            return
        if self.point_number:
            try:
                parse(cells[:16], pa.float64())  # Words fail soon, as in `parses`.
                self._see_large(cells, pc.greater(pc.abs(parse(cells, pa.float64())), 1e15))
            except pa.ArrowInvalid:
                self.point_number = False
        self.comma_number = self.comma_number and all_match(cells, _COMMA_NUMBER)
        if self.comma_number:
            self.could_be_thousands = self.could_be_thousands and all_match(cells, _THOUSANDS)

    def _see_large(self, cells: pa.Array, large: pa.Array) -> None:
        if large.true_count and not self.beyond_float:
            found = pc.match_substring_regex(cells.filter(large), _BEYOND_FLOAT)
            self.beyond_float = bool(found.true_count)

    @property
    def has_points(self) -> bool:
        return self.point_number and not self.integer and not self.comma_number

    @property
    def proves_decimal_comma(self) -> bool:
        return self.comma_number and not self.could_be_thousands

    def kind(self, decimal_comma: bool) -> pa.DataType:
        if self.integer:
            # 007 is a name, and an integer too long for 64 bits is exact only as text.
            if self.zero_padded or not (self.signed or self.unsigned):
                return pa.string()
            return pa.int64() if self.signed else pa.uint64()
        if (self.point_number or (self.comma_number and decimal_comma)) and not self.beyond_float:
            return pa.float64()
        return pa.bool_() if self.flag else pa.string()


def typed(cells: pa.Array) -> pa.Array:
    """Give a whole column of tidy cells the type that it would have in CSV."""
    evidence = TypeEvidence()
    evidence.see(cells)
    return parse(cells, evidence.kind(decimal_comma=False))
