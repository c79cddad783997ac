"""Telling the lines at the top of a text table apart: titles, names, units, rules and data."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from lupi_catalogs.recipe.units import parsed_unit
from lupi_catalogs.tables.cells import NO_NUMBER

# A number in any convention, or a sexagesimal angle.
_VALUE = re.compile(
    r"[-+\u2212]?((\d+([.,]\d*)?|[.,]\d+)([eEdD][-+]?\d+)?|\d+([: ]\d\d?){1,2}(\.\d*)?|inf)"
)
_PROSE_WORD = re.compile("and|are|by|for|from|in|is|my|of|on|our|the|these|this|was|were|with|=|:")
_UNITS_OUTSIDE_ASTROPY = re.compile(
    r"[-#.]*|none|unitless|dex|mags?|abmag|ab|vega|degrees?|arcsecs?|pixels?|msun|lsun|counts?"
    r"|[hd]+:m+:s+|j2000|\[.*\]|\(.*\)",
    re.IGNORECASE,
)
_TYPE = re.compile(r"(?i:int(eger)?\d*|float\d*|double|long|str(ing)?|char|real)|\d*[NS]")
_FIRST_NAMES = ("id", "objid", "name")
_NUMERIC_SHARE = 0.8
_MOST_HEADER_ROWS = 20


class Row(NamedTuple):
    """The cells of a row, and the number of the line on which it ends."""

    line: int
    cells: list[str]


@dataclass(frozen=True)
class SplitRows:
    """A file's first rows as one separator splits them, their commonest width, and comments."""

    rows: list[Row]
    width: int
    separator: str
    comments: list[Row]

    @cached_property
    def first_filled(self) -> int:
        """The index of the first row below the titles, which are narrow or mostly blank."""
        fewest = min(self.width, max(2, self.width / 3))
        for place, (_, cells) in enumerate(self.rows):
            if len(cells) == self.width and (sum(map(bool, cells)) >= fewest or all(cells[1:])):
                return place
        return 0

    @cached_property
    def numeric(self) -> list[int]:
        """The columns that hold numbers in the later rows, where no header can be."""
        full = [cells for _, cells in self.rows if len(cells) == self.width and not is_rule(cells)]
        later = full[max(len(full) // 2, min(2, len(full) - 1)) :][-200:]
        numeric = []
        for place, column in enumerate(zip(*later, strict=True)):
            known = [cell for cell in column if cell not in NO_NUMBER]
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
        """Whether a row has no words in the numeric columns, or failing those, looks like data."""
        return not self._words(row) if self.numeric else self._is_like_those_below(row)

    def preamble(self, start: int) -> list[Row]:
        """Give the rows from `start` that are not yet data: names, units and rules."""
        following = self.rows[start : start + _MOST_HEADER_ROWS]
        if len(following) > 1 and self._is_ruled_off(following[0]):
            return following[:2]
        if following and is_rule(following[0].cells):
            return following[:1]
        return list(takewhile(lambda row: self.is_units(row) or self._like_names(row), following))

    def is_units(self, row: Row) -> bool:
        """Whether a row below the names gives units or types, by its place or by its words."""
        return (self.separator != " " and self._is_ruled_off(row)) or self.spells_units(row)

    def spells_units(self, row: Row) -> bool:
        """Whether a row's own words are units or types. A column of text has no unit."""
        numeric = set(self.numeric)
        above_text = [cell for place, cell in enumerate(row.cells) if place not in numeric]
        known = [row.cells[place] for place in self.numeric if row.cells[place:]]
        return (
            len(row.cells) == self.width
            and self._words(row) > 0
            and not any(map(is_value, known))
            and all(_UNITS_OUTSIDE_ASTROPY.fullmatch(c) or _TYPE.fullmatch(c) for c in above_text)
            and 3 * sum(map(_is_unit, filter(None, known))) >= 2 * sum(map(bool, known))
        )

    def _is_like_those_below(self, row: Row) -> bool:
        """Whether a cell recurs in its column, digits aside, as classes and designations do."""
        below = [
            cells
            for line, cells in self.rows
            if line > row.line and len(cells) == len(row.cells) and cells != row.cells
        ]
        if not below or row.cells[0].lower() in _FIRST_NAMES:
            return False
        for cell, column in zip(row.cells, zip(*below, strict=True), strict=True):
            form, *forms = (re.sub(r"[-+]?\d+", "0", text) for text in (cell, *column))
            if cell and form in forms:
                return True
        return False

    def _is_ruled_off(self, row: Row) -> bool:
        """VizieR puts units, then a rule of dashes, under the names."""
        below = next((other.cells for other in self.rows if other.line > row.line), [])
        return is_rule(below) and max(map(len, below)) > 2 and not any(map(is_value, row.cells))

    def _like_names(self, row: Row) -> bool:
        """Whether a row has words in most of the numeric columns, as a header does.

        A single word is taken for a stray value, unless spaces separate the cells.
        """
        words = self._words(row)
        enough = words > 1 or self.separator == " "
        named = len(row.cells) == self.width and not re.search(r"(^| )[<>~]", " ".join(row.cells))
        return named and enough and 2 * words > len(self.numeric)

    def _words(self, row: Row) -> int:
        """Count the words that a row has in the columns of numbers."""
        cells = [row.cells[place] for place in self.numeric if place < len(row.cells)]
        return sum(not is_value(cell) and cell not in NO_NUMBER for cell in cells)


def is_value(cell: str) -> bool:
    """Whether a cell is a number or an angle."""
    return len(cell) < 400 and bool(_VALUE.fullmatch(cell))


def is_rule(cells: list[str]) -> bool:
    """Whether a row is only dashes, drawn under a header."""
    return all(re.fullmatch(r":?(-*|=*):?", cell) for cell in cells) and any(cells)


def is_prose(cells: list[str]) -> bool:
    """Whether the words of a line read as a title or a remark."""
    words = [cell.lower() for cell in cells]
    # One such word may be a column, as in "id mx my".
    like_names = words[0] in _FIRST_NAMES or any("_" in word for word in words)
    prose_words = sum(bool(_PROSE_WORD.fullmatch(word)) for word in words)
    return prose_words > (1 if like_names else 0) or words[0].endswith(":")


def bare_units(cells: list[str]) -> list[str]:
    """Give a row's units without brackets, and blank where a cell says that there is none."""
    # MAST gives a position the types "ra" and "dec".
    if all(_TYPE.fullmatch(cell) or cell in ("ra", "dec") for cell in cells):
        return []
    units = [cell[1:-1] if re.fullmatch(r"\[.*\]|\(.*\)", cell) else cell for cell in cells]
    return ["" if re.fullmatch(r"[-#.]*|(?i:none|unitless)", unit) else unit for unit in units]


def _is_unit(cell: str) -> bool:
    if _UNITS_OUTSIDE_ASTROPY.fullmatch(cell) or _TYPE.fullmatch(cell):
        return True
    try:
        return not is_value(cell) and len(cell) <= 40 and parsed_unit(cell) is not None
    except ValueError:
        return False
