"""Finding the separator and the header of a text table, below any titles and comments."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from lupi_catalogs.errors import CatalogError
from lupi_catalogs.tables.streams import encoding_of, open_text

# Commas come late because they are also decimal marks, and spaces because they are everywhere.
_SEPARATORS = "\t;|, "
_SAMPLE_LINES = 2000
_NUMBER = re.compile(r"[-+\u2212]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")

Row = tuple[int, list[str]]  # The number of the line on which a row ends, and its cells.


@dataclass(frozen=True)
class Layout:
    encoding: str
    separator: str
    names: list[str]
    lines_before_data: int


def split_rows(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[Row]:
    """Yield the rows that are not blank."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    for cells in reader:
        if any(cell.strip() for cell in cells):
            yield reader.line_num, [cell.strip() for cell in cells]


def is_comment(line: str) -> bool:
    # Spreadsheets write a failed formula as #N/A or #VALUE!, also in the first column.
    return line.lstrip().startswith(("#", "```")) and not re.match(r"#(N/A|[A-Z/0]+[!?])", line)


def ragged(path: Path, line: int, cells: int, columns: int) -> CatalogError:
    return CatalogError(f"{path}, line {line}: {cells} cells, but the header has {columns}")


def find_layout(path: Path) -> Layout:
    encoding = encoding_of(path)
    with open_text(path, encoding) as stream:
        lines = list(islice(stream, _SAMPLE_LINES))
    if lines and re.match(r'"?sep=.', lines[0]):
        lines[0] = "\n"
    separator, rows, width = _choose_separator(["\n" if is_comment(x) else x for x in lines])
    if not rows:
        raise CatalogError(f"{path} holds no table: it is empty or all comments")

    # A spreadsheet pads its title rows to the table's width with empty cells.
    filled = [i for i, (_, cells) in enumerate(rows) if _fills(cells, width)]
    first = filled[0] if filled else 0
    line, names = rows[first]
    following = rows[first + 1 : first + 3]
    if _is_data(names, following[0][1] if following else names):
        for comment in reversed([text for text in lines[: line - 1] if is_comment(text)]):
            for _, cells in split_rows([comment.lstrip("# ")], separator):
                if len(cells) == width:
                    return Layout(encoding, separator, cells, line - 1)
        if first:
            raise ragged(path, line, width, len(rows[first - 1][1]))
        raise CatalogError(f"{path} has no header: line {line} holds values, not column names")
    # VizieR puts units, then a rule of dashes, under the names.
    rules = [n for n, cells in following if all(re.fullmatch("-{3,}|-*", c) for c in cells)]
    return Layout(encoding, separator, names, rules[0] if rules else line)


def _choose_separator(lines: list[str]) -> tuple[str, list[Row], int]:
    """Take the first separator that splits most lines, and the commonest number of cells."""
    for separator in _SEPARATORS:
        rows = list(split_rows(lines, separator))
        widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
        if 2 * widths.total() > len(rows) or (widths.total() > 1 and len(rows[-1][1]) > 1):
            return separator, rows, widths.most_common(1)[0][0]
    return ",", list(split_rows(lines, ",")), 1


def _fills(cells: list[str], width: int) -> bool:
    return len(cells) == width and sum(map(bool, cells)) >= min(width, max(2, width / 3))


def _is_data(cells: list[str], below: list[str]) -> bool:
    """Names may be numbers, such as wavelengths, but not above every column of numbers."""
    numbers = [bool(_NUMBER.fullmatch(cell)) for cell in cells]
    return any(numbers) and all(
        number or cell.lower() in ("", "nan", "null", "na")
        for cell, number, under in zip(cells, numbers, below, strict=False)
        if _NUMBER.fullmatch(under)
    )
