"""Telling the lines at the top of a text table apart: titles, names, units, rules and data."""

import re
import warnings
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from lupi_catalogs.tables.cells import MISSING

# A number in any convention, or a sexagesimal angle.
_VALUE = re.compile(
    r"[-+\u2212]?((\d+([.,]\d*)?|[.,]\d+)([eEdD][-+]?\d+)?|\d+([: ]\d\d?){1,2}(\.\d*)?|inf)"
)
_PROSE_WORDS = frozenset(
    [
        "and",
        "are",
        "by",
        "for",
        "from",
        "in",
        "is",
        "my",
        "of",
        "on",
        "our",
        "the",
        "these",
        "this",
        "was",
        "were",
        "with",
        "=",
        ":",
    ]
)
_UNITS_OUTSIDE_ASTROPY = re.compile(
    r"[-#.]*|none|unitless|dex|mags?|abmag|ab|vega|degrees?|arcsecs?|pixels?|msun|lsun|counts?"
    r"|[hd]+:m+:s+|j2000|\[.*\]|\(.*\)",
    re.IGNORECASE,
)
_TYPE = re.compile(r"(?i:int(eger)?\d*|float\d*|double|long|str(ing)?|char|real)|\d*[NS]")
_NUMERIC_SHARE = 0.8
_MOST_HEADER_ROWS = 20


class Row(NamedTuple):
    """The cells of a row, and the number of the line on which it ends."""

    line: int
    cells: list[str]


@dataclass(frozen=True)
class Rows:
    """A file's first rows as one separator splits them, their commonest width, and comments."""

    rows: list[Row]
    width: int
    separator: str
    comments: list[Row]

    @cached_property
    def first_filled(self) -> int:
        """The place of the first row that is no title, which a spreadsheet pads with blanks."""
        fewest = min(self.width, max(2, self.width / 3))
        for place, (_, cells) in enumerate(self.rows):
            if len(cells) == self.width and sum(map(bool, cells)) >= fewest:
                return place
        return 0

    @cached_property
    def numeric(self) -> list[int]:
        """The columns that hold numbers in the later rows, where no header can be."""
        full = [cells for _, cells in self.rows if len(cells) == self.width and not is_rule(cells)]
        later = full[max(len(full) // 2, min(2, len(full) - 1)) :][-200:]
        numeric = []
        for place, column in enumerate(zip(*later, strict=True)):
            known = [cell for cell in column if cell not in MISSING]
            if known and sum(map(is_value, known)) >= _NUMERIC_SHARE * len(known):
                numeric.append(place)
        return numeric

    @property
    def header_fits(self) -> bool:
        """Whether a row of names as wide as the table stands above the data."""
        top = self.rows[self.first_filled]
        if self.is_data(top):
            return any(len(comment.cells) == self.width for comment in self.comments)
        if self.separator == " " and re.search("[,;|]", "".join(top.cells)):
            return False
        return bool(self.numeric) or self.first_filled == 0

    def is_data(self, row: Row) -> bool:
        """Names may be numbers, such as wavelengths, but not above every column of numbers."""
        return bool(self.numeric) and not self._words(row)

    def preamble(self, start: int) -> list[Row]:
        """Give the rows from `start` that are not yet data."""
        following = self.rows[start : start + _MOST_HEADER_ROWS]
        # VizieR puts units, then a rule of dashes, under the names.
        for count, row in enumerate(following[:2], start=1):
            if is_rule(row.cells) and not any(map(is_value, following[0].cells)):
                return following[:count]

        def is_wordy(row: Row) -> bool:
            words = self._words(row)
            return 2 * words > len(self.numeric) or (
                words > 0 and not any(map(is_value, row.cells))
            )

        return list(takewhile(lambda r: len(r.cells) == self.width and is_wordy(r), following))

    def _words(self, row: Row) -> int:
        """Count the words that a row has in the columns of numbers."""
        cells = [row.cells[place] for place in self.numeric if place < len(row.cells)]
        return sum(not is_value(cell) and cell not in MISSING for cell in cells)


def is_value(cell: str) -> bool:
    """Whether a cell is a number or an angle."""
    return len(cell) < 400 and bool(_VALUE.fullmatch(cell))


def is_rule(cells: list[str]) -> bool:
    """Whether a row is only dashes, drawn under a header."""
    return all(re.fullmatch(r":?(-*|=*):?", cell) for cell in cells) and any(cells)


def is_prose(cells: list[str]) -> bool:
    """Whether the words of a line read as a title or a remark."""
    return not _PROSE_WORDS.isdisjoint(map(str.lower, cells)) or cells[0].endswith(":")


def is_units(cells: list[str]) -> bool:
    """Whether at least two thirds of a row's cells are units, types or blank."""
    known = [cell for cell in cells if cell]
    return 3 * sum(map(_is_unit, known)) >= 2 * len(known)


def bare_units(cells: list[str]) -> list[str]:
    """Give a row's units without brackets, and blank where a cell says that there is none."""
    if all(map(_TYPE.fullmatch, cells)):
        return []
    units = [cell[1:-1] if re.fullmatch(r"\[.*\]|\(.*\)", cell) else cell for cell in cells]
    return ["" if re.fullmatch(r"[-#.]*|(?i:none|unitless)", unit) else unit for unit in units]


def _is_unit(cell: str) -> bool:
    if _UNITS_OUTSIDE_ASTROPY.fullmatch(cell) or _TYPE.fullmatch(cell):
        return True
    if is_value(cell) or len(cell) > 40:
        return False
    from astropy import units

    with warnings.catch_warnings(action="ignore"):
        return any(
            not isinstance(
                units.Unit(cell, format=f, parse_strict="silent"), units.UnrecognizedUnit
            )
            for f in ("generic", "cds")
        )
