"""Text and tables as LaTeX that needs no package, and in which no name can act as a command."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import groupby

from lupi_flows.report.tables.table import Table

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
_ROWS_ON_A_PAGE, _CHARACTERS_ACROSS = 45, 110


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
    header, body = [column.title for column in table.columns], table.as_text()
    parts: list[str] = []
    for places in _column_blocks([header, *body]):
        alignment = "".join("r" if table.columns[place].style else "l" for place in places)
        for start in range(0, len(body), _ROWS_ON_A_PAGE):
            titles, *rows = (
                " & ".join(_cell(row[p], bool(table.columns[p].style) and n > 0) for p in places)
                + r" \\"
                for n, row in enumerate([header, *body[start : start + _ROWS_ON_A_PAGE]])
            )
            caption = escaped(f"{note} {'Continued.' if parts else table.caption}")
            label = "" if parts else f"\\label{{tab:lupi-{table.name.replace('_', '-')}}}"
            lines = [
                r"\begin{table*}",
                r"\centering\footnotesize",
                f"\\caption{{{caption}}}{label}",
                f"\\begin{{tabular}}{{{alignment}}}",
                *(r"\hline", titles, r"\hline", *rows, r"\hline"),
                r"\end{tabular}",
                r"\end{table*}",
            ]
            parts.append("\n".join(lines) + "\n")
    # LaTeX can keep only so many floats waiting.
    return ("\\clearpage\n" if len(parts) > 4 else "\n").join(parts)


def _cell(text: str, is_number: bool) -> str:
    return (
        re.sub(r"(?<!e)-", "$-$", text).replace("\N{EN DASH}", "--") if is_number else escaped(text)
    )


def _column_blocks(rows: list[list[str]]) -> Iterator[list[int]]:
    """Divide the columns among tables that each fit across a page, and repeat the first."""
    widths = [2 + max(map(len, column)) for column in zip(*rows, strict=True)]
    block = [0]
    for place in range(1, len(widths)):
        if len(block) > 1 and sum(widths[p] for p in (*block, place)) > _CHARACTERS_ACROSS:
            yield block
            block = [0]
        block.append(place)
    yield block
