"""Text and tables as LaTeX that needs no package, and in which no name can act as a command."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import groupby

from lupi_core.evaluation.intervals import Interval
from lupi_flows.report.tables.table import Cell, Column, Table

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)


def _greek_letter(name: str) -> str:
    case = "SMALL" if name.islower() else "CAPITAL"
    return unicodedata.lookup(f"GREEK {case} LETTER {name.upper().replace('LAMBDA', 'LAMDA')}")


_COMMANDS = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    # In braces, these are neither an optional argument nor half of a ligature.
    **{mark: f"{{{mark}}}" for mark in "[]*"},
    **{_greek_letter(name): f"\\ensuremath{{\\{name}}}" for name in _GREEK.split()},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "\N{EN DASH}": "--",
}
# What pdfLaTeX can set in its default font encoding: ASCII, and most of Latin-1.
_SET_BY_ANY_ENGINE = re.compile("[ -~°±µÀ-ÏÑ-Ýß-ïñ-ýÿ]")
_ROWS_ON_A_PAGE, _CHARACTERS_ACROSS, _NUMBER_WIDTH = 40, 118, 9


def escaped(text: str) -> str:
    """Make text safe for LaTeX. Where pdfLaTeX lacks a script, it prints the code points."""
    line = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    parts = []
    for known, run in groupby(line, lambda c: c in _COMMANDS or bool(_SET_BY_ANY_ENGINE.match(c))):
        letters = "".join(run)
        if known:
            parts += [_COMMANDS.get(c, c) for c in re.sub("-(?=-)", "-\0", letters)]
        else:
            points = " ".join(f"U+{ord(c):04X}" for c in letters)
            parts.append(f"\\ifdefined\\Uchar{{}}{letters}\\else({points})\\fi{{}}")
    return "".join(parts).replace("\0", "{}")


def as_latex(table: Table, note: str = "") -> str:
    """Set a table, in as many parts as it takes to fit on pages. `note` opens each caption."""
    parts: list[str] = []
    for places in _column_blocks(table):
        columns = [table.columns[place] for place in places]
        titles = " & ".join(escaped(column.title) for column in columns)
        rows = [" & ".join(_cell(table.columns[p], row[p]) for p in places) for row in table.rows]
        for start in range(0, len(rows), _ROWS_ON_A_PAGE):
            caption = escaped(f"{note} {'Continued.' if parts else table.caption}")
            label = "" if parts else f"\\label{{tab:lupi-{table.name.replace('_', '-')}}}"
            lines = [
                r"\begin{table*}",
                r"\centering\footnotesize\renewcommand{\arraystretch}{1.3}",
                f"\\caption{{{caption}}}{label}",
                f"\\begin{{tabular}}{{{''.join('r' if c.style else 'l' for c in columns)}}}",
                *(r"\hline", rf"{titles} \\", r"\hline"),
                *(rf"{row} \\" for row in rows[start : start + _ROWS_ON_A_PAGE]),
                *(r"\hline", r"\end{tabular}", r"\end{table*}"),
            ]
            parts.append("\n".join(lines) + "\n")
    # LaTeX can keep only so many floats waiting.
    return ("\\clearpage\n" if len(parts) > 4 else "\n").join(parts)


def _cell(column: Column, cell: Cell) -> str:
    if not column.style or cell is None:
        return escaped(column.text(cell))
    if isinstance(cell, Interval) and cell.low is not None and cell.high is not None:
        above, below = (
            column.text(abs(end - cell.mean)).lstrip("+") for end in (cell.high, cell.low)
        )
        return f"${column.text(cell.mean)}^{{+{above}}}_{{-{below}}}$"
    number = re.sub(r"e\+?(-?)0*(\d+)", r"\\times10^{\1\2}", column.text(cell))
    return f"${number.replace(',', '{,}')}$"


def _column_blocks(table: Table) -> Iterator[list[int]]:
    """Divide the columns among tables that each fit across a page, and repeat the keys."""
    widths = []
    for column, cells in zip(table.columns, zip(*table.rows, strict=True), strict=True):
        longest = _NUMBER_WIDTH if column.style else max(len(column.text(c)) for c in cells)
        widths.append(3 + max(longest, len(column.title)))
    keys = list(range(table.keys))
    block: list[int] = []
    for place in range(table.keys, len(widths)):
        if block and sum(widths[p] for p in (*keys, *block, place)) > _CHARACTERS_ACROSS:
            yield keys + block
            block = []
        block.append(place)
    yield keys + block
