"""Finding the separator and the header of a text table, below any titles and comments."""

import csv
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice, takewhile
from typing import NamedTuple

from lupi_catalogs.errors import CatalogError
from lupi_catalogs.formats.streams import Text
from lupi_catalogs.formats.text.header import (
    Row,
    SplitRows,
    bare_units,
    is_prose,
    is_rule,
    is_value,
)
from lupi_catalogs.tables.limits import check_columns
from lupi_catalogs.tables.options import ReadOptions

logger = logging.getLogger(__name__)

# Commas come late because they are also decimal marks, and spaces because they are everywhere.
_SEPARATORS = "\t;|, "
_SAMPLE_ROWS = 2000
_MOST_TITLES = 20
_MOST_COMMENTS = 200
_SAMPLE_CHARACTERS = 200_000


class Layout(NamedTuple):
    separator: str
    names: list[str]
    lines_before_data: int
    units: list[str]


def split_rows(
    lines: Iterable[str], separator: str, before: int = 0, strict: bool = False
) -> Iterator[Row]:
    """Yield each row, numbered as if `before` lines came first. A blank line has no cells."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    for cells in reader:
        yield Row(before + reader.line_num, [cell.strip() for cell in cells])


def is_comment(line: str) -> bool:
    """Whether a line begins with #, other than as a spreadsheet's #N/A or #VALUE!."""
    return line.lstrip().startswith(("#", "```")) and not re.match(r"#(N/A|[A-Z/0]+[!?])", line)


def ragged(name: str, row: Row, columns: int, separator: str) -> CatalogError:
    hint = "; if the columns are aligned, add --format fixed_width" if separator == " " else ""
    return CatalogError(
        f"{name}, line {row.line}: {len(row.cells)} cells, but the header has {columns}{hint}"
    )


def find_layout(text: Text, options: ReadOptions) -> Layout:
    """Work out a layout from the first lines, or refuse if it is in doubt."""
    name, lines = text.file.name, text.sample()
    separator = options.separator
    if lines and (stated := re.match(r'"?sep=(.)', lines[0])):
        lines[0], separator = "\n", separator or stated[1]
    comments = _top_comments(lines, text.start)
    body = ["\n" if is_comment(line) else line for line in lines]
    if options.header_line:
        if not 0 <= (place := options.header_line - text.start - 1) < len(lines):
            raise CatalogError(f"{name} has no line {options.header_line} that could be a header")
        body[: place + 1] = [*["\n"] * place, _uncommented(lines[place])]
        if not body[place].strip():
            raise CatalogError(f"{name}, line {options.header_line} is blank, not a header")
    if not any(line.strip() for line in body):
        raise CatalogError(f"{name} holds no table: it is empty or all comments")

    def split(separator: str) -> SplitRows:
        rows = _first_rows(body, separator, text.start)
        widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
        splits = 2 * widths.total() > len(rows) or (widths.total() > 1 and len(rows[-1].cells) > 1)
        commented = [
            row
            for line, comment in comments[-_MOST_COMMENTS:]
            for row in _first_rows([_uncommented(comment)], separator, line - 1)
        ]
        return SplitRows(rows, widths.most_common(1)[0][0] if splits else 1, separator, commented)

    rows = split(separator) if separator else _best_split(name, list(map(split, _SEPARATORS)))
    if not rows.rows:
        raise CatalogError(f"{name} holds no table: its cells are all empty")
    check_columns(rows.width, name)
    header, below = _find_header(name, rows, options)
    names = options.names or header.cells
    if len(names) != rows.width and (options.names or len(rows.rows) > 1):
        if options.names:
            raise CatalogError(f"{name} has {rows.width} columns, but --names has {len(names)}")
        row = next(row for row in rows.rows[1:] if len(row.cells) != len(names))
        raise ragged(name, row, len(names), rows.separator)
    for row in below:
        if is_rule(row.cells) and max(map(len, row.cells)) < 3:
            logger.warning(f"{name}, line {row.line} is only dashes, and is not taken as a row.")
        elif all(re.fullmatch(r"[NS]?|(?i:none)", cell) for cell in row.cells):
            logger.warning(f"{name}, line {row.line} is taken for types or units, not as a row.")
    units = [row.cells for row in below if not is_rule(row.cells) and rows.is_units(row)]
    last_line = max(row.line for row in [header, *below])
    return Layout(rows.separator, names, last_line, bare_units(units[0]) if units else [])


def _top_comments(lines: list[str], before: int) -> list[tuple[int, str]]:
    """Give the comments near the top, any of which may be the header, with their line numbers."""
    comments, rows = [], 0
    for number, line in enumerate(lines, start=before + 1):
        if is_comment(line):
            comments.append((number, line))
        elif (rows := rows + bool(line.strip())) > _MOST_TITLES:
            break
    return comments


def _first_rows(lines: list[str], separator: str, before: int) -> list[Row]:
    rows, characters = [], 0
    filled = (row for row in split_rows(lines, separator, before) if any(row.cells))
    try:
        for row in islice(filled, _SAMPLE_ROWS):
            rows.append(row)
            characters += sum(map(len, row.cells))
            if characters > _SAMPLE_CHARACTERS and len(rows) > 50:
                break
    except csv.Error:
        pass  # An overlong cell: a wrong separator, or a fault that the reader will name.
    return rows


def _best_split(name: str, splits: list[SplitRows]) -> SplitRows:
    """Prefer the separator that gives columns of numbers, then the one with a header that fits."""

    def merit(rows: SplitRows) -> tuple[bool, bool]:
        found = bool(rows.numeric), rows.header_fits
        # Spaces also split names, notes and sexagesimal angles, so they need both.
        return found if rows.separator != " " or all(found) else (False, False)

    candidates = [rows for rows in splits if rows.width > 1]
    if not candidates:
        return splits[_SEPARATORS.index(",")]
    best = max(candidates, key=merit)
    rivals = [r for r in candidates if r is not best and r.separator != " " and all(merit(r))]
    if rivals:
        logger.warning(
            f"{name} is split at {best.separator!r}, but {rivals[0].separator!r} fits too; "
            "choose with --separator."
        )
    return best


def _find_header(name: str, rows: SplitRows, options: ReadOptions) -> tuple[Row, list[Row]]:
    """Give the row of names, and the rows of units and rules that go with it."""
    if options.header_line:
        below = takewhile(lambda row: is_rule(row.cells) or rows.is_units(row), rows.preamble(1))
        return rows.rows[0], list(below)
    first = rows.first_filled
    top = rows.rows[first]
    if options.names:
        if skipped := rows.preamble(first):
            logger.warning(f"{name}, line {top.line} looks like a header; --names replaces it.")
        return Row(skipped[-1].line if skipped else top.line - 1, []), []
    above = [] if rows.is_data(top) else [top, *rows.preamble(first + 1)]

    def could_name(row: Row) -> bool:
        return not (is_rule(row.cells) or (rows.separator == " " and is_prose(row.cells)))

    heads = [row for row in above if could_name(row)]
    data = next((row for row in rows.rows[first:] if rows.is_data(row)), top)
    commented = [
        row
        for row in rows.comments
        if row.line < data.line and len(row.cells) == rows.width and not rows.is_data(row)
    ]
    if not heads or (len(heads) == 1 and commented and rows.spells_units(heads[0])):
        heads = [row for row in commented if could_name(row)]
        above = sorted([*commented, *above])
    candidates = heads[:1] + [row for row in heads[1:] if not rows.is_units(row)]
    units_above = len(candidates) == 2 and rows.spells_units(candidates[0])
    units = [candidates.pop(0)] if units_above else []
    if len(candidates) > 1:
        lines = " or ".join(f"line {r.line} ({' '.join(r.cells)[:40]})" for r in candidates[-3:])
        raise CatalogError(f"{name} is ambiguous: its header could be {lines}; give --header-line")
    if not candidates:
        raise _no_header(name, rows, data)
    header = candidates[0]
    prose = [row for row in above if not could_name(row) and not is_rule(row.cells)]
    if prose or units or 2 * sum(map(is_value, header.cells)) > rows.width:
        logger.warning(
            f"{name}: line {header.line} is taken as the header ({', '.join(header.cells)[:60]}). "
            "If it is not, give --header-line or --names."
        )
    return header, units + [row for row in above if row.line > header.line]


def _no_header(name: str, rows: SplitRows, data: Row) -> CatalogError:
    before = [row for row in rows.rows if row.line < data.line]
    # A line of about the right width is more likely a header with a name missing than a title.
    cells = before[-1].cells if before else []
    near = 0 < abs(len(cells) - rows.width) <= 1 + rows.width // 10
    if near and len(cells) > 1 and not is_prose(cells):
        return ragged(name, data, len(cells), rows.separator)
    return CatalogError(
        f"{name} has no header: line {data.line} holds values, not column names; "
        f"name its {rows.width} columns with --names, or give --header-line"
    )


def _uncommented(line: str) -> str:
    return line.lstrip().lstrip("#").lstrip(" \t") if is_comment(line) else line
