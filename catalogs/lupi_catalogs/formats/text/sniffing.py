"""Telling the formats of text apart: plain separated text, or one that astropy reads."""

import fnmatch
import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath

from lupi_catalogs.errors import CatalogError
from lupi_catalogs.formats.streams import File, Text
from lupi_catalogs.formats.text.layout import is_comment
from lupi_catalogs.formats.text.reader import TextTable
from lupi_catalogs.tables.options import ReadOptions
from lupi_catalogs.tables.table import Table, choose_table

_SEPARATORS = {"text": None, "csv": None, "tsv": "\t"}
_BYTE_BY_BYTE = re.compile(r"\s*Byte-by-byte Description of file:?(.*)", re.IGNORECASE)
# How the start of a file in each of astropy's formats looks.
_SIGNS = {
    "ecsv": r"\A\s*# %ECSV",
    "cds": r"(?i)^ *Byte-by-byte Description of file",
    # Names between bars, above types between bars or above rows with no bars.
    "ipac": r"\A(?:(?:\\.*| *)\n)*\|.*\| *\n"
    r"(?:(?:\|[- ]*(?:char|date|double|float|int|long|real)[- ]*)+\||(?:\|.*\n){,3}\n*[^|\n]+$)",
    "daophot": r"\A(?:#.*\n)*?#N .*\n#U .*\n#F ",
    "aastex": r"^[ \t]*\\startdata",
    "latex": r"^[ \t]*\\begin\{tabular\}",
    "rst": r"\A *=+(?: +=+)+ *\n.*\n *=+(?: +=+)+ *\n",
    "tdat": r"\A(?:#.*\n)*<HEADER>",
}
# VizieR writes "#Table<tab>name:" above each table, and SkyServer "#Table1".
_TABLE_MARK = re.compile(r"#Table(?:\d+|\t+(.*?):?)[\s,;]*$")
_TOP_CHARACTERS = 200_000


def open_text(file: File, wanted: str | None, options: ReadOptions) -> Table:
    """Open a text file in the format that is named, or else in the one that it shows."""
    text = Text.of(file, options.encoding)
    sample, form, description = text.sample(), options.format, []
    if form in (None, "cds", "mrt"):
        description = _readme_section(file)
    if not (form or options.separator or options.header_line):
        form = "cds" if description else _shown_format(file, sample)
    if form is None or form in _SEPARATORS:
        separator = options.separator or _SEPARATORS[form or "text"]
        options = options.model_copy(update={"separator": separator})
        return TextTable(_section(text, sample, wanted), options)

    from lupi_catalogs.formats.text.astropy_reader import open_ascii

    return open_ascii(text, form, wanted, options, description)


def unformatted_lines(file: File) -> Iterator[str] | None:
    """Give the lines of a text file, unless it shows a sign of one of astropy's formats."""
    text = Text.of(file)
    return None if _readme_section(file) or _shown_format(file, text.sample()) else text.lines()


def _shown_format(file: File, sample: list[str]) -> str | None:
    top = "".join(sample)[:_TOP_CHARACTERS]
    if re.match(r"\s*<(html|!doctype html)", top, re.IGNORECASE):
        raise CatalogError(
            f"{file.name} is a web page, not a table; was the download refused? "
            "If the page holds the table, add --format html"
        )
    if re.match(r'\s*(\[\s*)?\{\s*"[^"]*"\s*:', top):
        raise CatalogError(f"{file.name} is JSON; save the table as CSV, FITS or VOTable")
    form = next((form for form, sign in _SIGNS.items() if re.search(sign, top, re.M)), None)
    if form == "cds" and file.path.name.lower().startswith("readme"):
        raise CatalogError(f"{file.name} is a ReadMe; name one of the data files beside it")
    return form or ("sextractor" if _numbers_its_columns(sample) else None)


def _numbers_its_columns(sample: list[str]) -> bool:
    """Whether comments such as `# 1 NUMBER` name the columns, with rows directly below."""
    first = next((i for i, x in enumerate(sample) if x.strip() and not is_comment(x)), 0)
    found = [re.match(r"#\s*(\d+)\s+[A-Za-z_]\w*(\s|$)", line) for line in sample[:first]]
    numbers, cells = [int(match[1]) for match in found if match], sample[first:][:1]
    return (
        len(numbers) > 1
        and numbers[0] == 1
        and numbers == sorted(set(numbers))
        and numbers[-1] <= len(cells[0].split())
        and bool(re.search(r"(^|\s)[-+.]?\d", cells[0]))
    )


def _readme_section(file: File) -> list[str]:
    """Give the lines that describe a file in the CDS ReadMe beside it, if there are any."""
    path = PurePosixPath(file.member or file.path.name)
    if file.member:
        readme = replace(file, member=str(path.with_name("ReadMe")))
        with zipfile.ZipFile(file.path) as archive:
            exists = readme.member in archive.namelist()
    else:
        readme = File(file.path.with_name("ReadMe"), str(file.path.with_name("ReadMe")))
        exists = readme.path.is_file()
    # A ReadMe is ASCII by the standard, and any byte is a character of Latin-1.
    lines = Text(readme, "latin-1").sample() if exists else []
    name = re.sub(r"(\.\d+)?(\.(gz|bz2|xz|zst))?$", "", path.name)  # CDS numbers a file's parts.
    for start, line in enumerate(lines):
        patterns = re.split(r"[,\s]+", found[1]) if (found := _BYTE_BY_BYTE.match(line)) else []
        if any(fnmatch.fnmatchcase(name, pattern.removesuffix(".gz")) for pattern in patterns):
            rules = [i for i in range(start, len(lines)) if lines[i].startswith(("-----", "====="))]
            return lines[start : rules[2] + 1] if len(rules) > 2 else []
    return []


def _section(text: Text, sample: list[str], wanted: str | None) -> Text:
    """Narrow a file that holds several marked tables to one of them."""
    tables: list[tuple[int, str]] = []
    if any(line.startswith("#Table") for line in sample):
        mark: tuple[int, str] | None = (0, "")
        for number, line in enumerate(text.lines()):
            if line.startswith("#"):
                if found := _TABLE_MARK.match(line):
                    mark = (number, found[1] or "")
            elif mark and line.strip():
                tables.append(mark)
                mark = None
    # What stands above the first mark is a title.
    tables = [table for table in tables if table[0] or _TABLE_MARK.match(sample[0])] or [(0, "")]
    chosen = choose_table(text.file.path, dict(enumerate(name for _, name in tables)), wanted)
    stop = tables[chosen + 1][0] if chosen + 1 < len(tables) else None
    return replace(text, start=tables[chosen][0] if chosen else 0, stop=stop)
