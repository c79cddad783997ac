"""The text formats of `astropy.io.ascii`: ECSV, MRT, CDS, IPAC, SExtractor, fixed width, ..."""

import logging
import re
import warnings
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from astropy.io import ascii
from astropy.table import MaskedColumn

from lupi_catalogs.errors import CatalogError
from lupi_catalogs.formats.frames.reader import (
    from_astropy,
    from_chunks,
    in_memory,
    to_arrow,
)
from lupi_catalogs.formats.streams import Text
from lupi_catalogs.formats.text.layout import is_comment, split_rows
from lupi_catalogs.tables.cells import tidy, typed
from lupi_catalogs.tables.limits import check_columns, check_unpacked
from lupi_catalogs.tables.options import ReadOptions
from lupi_catalogs.tables.sky_frames import stated_frame, with_frame
from lupi_catalogs.tables.table import Table

logger = logging.getLogger(__name__)

# These state each column's type, so "NA" or "-" in a column of text is text.
_TYPED = ("cds", "mrt", "ipac", "daophot", "rdb", "tdat", "qdp", "mesa")
_OURS = ("parquet", "fits", "votable", "text", "tsv", "npy", "hdf5", "xlsx")
_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_RULE = re.compile(r"[-=+| ]*[-=]{2}[-=+| ]*")


def _ecsv_chunks(text: Text) -> Iterator[Any]:
    """Have astropy read a block of rows at a time, under the same header."""
    name, blocks = text.file.name, text.blocks()
    top, end = [], None
    for block in blocks:
        top += block
        check_columns(sum(line.startswith("# - ") for line in top), name)
        end = next((i for i, x in enumerate(top) if x.strip() and x.lstrip()[0] != "#"), None)
        if end is not None:
            break
        check_unpacked(16 * sum(map(len, top)), f"the header of {name}")
    header = top[: (end or len(top)) + 1]
    missing: list[tuple[str, ...]] = [("", "0")]

    def parsed(rows: list[str]) -> Any:
        lines = [line[:-1] for line in header + _with_hash_quoted(header, rows)]
        try:
            return _read(lines, "ecsv", fill_values=missing)
        except ValueError:
            # The standard writes a missing value as "", but Gaia's bulk files have null.
            missing.append(("null", "0"))
            return _read(lines, "ecsv", fill_values=missing)

    rows: list[str] = []
    for block in chain([top[len(header) :]], blocks):
        rows += block
        # A quoted cell may run on into the next block.
        if sum(line.count('"') for line in rows) % 2 == 0:
            yield parsed(rows)
            rows = []
        check_unpacked(16 * sum(map(len, rows)), f"a quoted cell of {name}")
    if rows:
        yield parsed(rows)


def _with_hash_quoted(header: list[str], rows: list[str]) -> list[str]:
    """Astropy writes a first cell such as #2 bare, and would read its row back as a comment."""
    columns = [line for line in header if re.match(r"# - \{?name:", line)]
    if not any(line[0] == "#" for line in rows) or not columns:
        return rows
    separator = "," if any(re.match(r"# delimiter: '?,", line) for line in header) else " "
    first_type = re.search(r"datatype: +(\w+)", "".join(header))

    def quoted(line: str) -> str:
        is_row = line[0] == "#" and len(next(split_rows([line], separator)).cells) == len(columns)
        return re.sub(rf'^(#[^\s"][^"\n{separator}]*)', r'"\1"', line) if is_row else line

    return list(map(quoted, rows)) if first_type and first_type[1] == "string" else rows


def open_ascii(
    text: Text, form: str, wanted: str | None, options: ReadOptions, description: list[str]
) -> Table:
    """Read one of astropy's formats. `description` is the file's part of a CDS ReadMe."""
    file = text.file
    if form not in ascii.core.FORMAT_CLASSES:
        known = ", ".join(sorted({*_OURS, *ascii.core.FORMAT_CLASSES}))
        raise CatalogError(f"there is no format {form!r}; choose from {known}")
    if wanted is not None:
        raise CatalogError(f"lupi reads only the first table of {form}; leave out [{wanted}]")
    if form == "ecsv":
        return from_chunks(file, partial(_ecsv_chunks, text))
    file.require_small()
    form = form.removeprefix("fast_")
    lines = [line[:-1] for line in text.lines()][(options.header_line or 1) - 1 :]
    # Check the width before astropy builds every column. CDS's columns may have no separator.
    if form not in ("cds", "mrt", "html"):
        cells = (len(re.findall(r"[^\s,;|&]+", line)) for line in lines[:100] if line[:1] != "#")
        check_columns(max(cells, default=0), file.name)
    keywords: dict[str, Any] = {"names": options.names, "delimiter": options.separator}
    if form in ("cds", "mrt"):
        lines = [line.rstrip("\n") for line in description] + lines
        lines = _described_rows(lines, file.name)
    elif form in ("latex", "aastex"):
        _require_one_table(lines, file.name)
    elif form in ("fixed_width", "fixed_width_no_header") and not options.separator:
        lines = [x.expandtabs() for x in lines if x.strip() and not is_comment(x)]
        lines = [line for line in lines if not _RULE.fullmatch(line)]
        if not any("|" in line for line in lines[:1]):
            has_header = form == "fixed_width" and (not options.names or options.header_line)
            form = "fixed_width" if has_header else "fixed_width_no_header"
            keywords["col_starts"] = _column_starts(lines, bool(has_header))
    keywords = {name: value for name, value in keywords.items() if value is not None}
    if form == "ipac":
        _require_aligned(lines, file.name)
    if form in ("ipac", "cds", "mrt"):
        keywords["converters"] = {
            "*": [(_integers, ascii.IntType), *map(ascii.convert_numpy, (float, str))]
        }
    if form in _TYPED:
        table = _with_degrees(_read_typed(lines, form, **keywords))
        table.meta["top"] = lines[: _last_rule(lines)]
        return from_astropy(table, file.name, [str(file.path)])
    rows, _ = to_arrow(_read(lines, form, converters={"*": str}, **keywords), file.name)
    return in_memory(_typed(rows, latex=form in ("latex", "aastex")), file.name, [str(file.path)])


def _read(lines: list[str], form: str, **keywords: Any) -> Any:
    # Astropy warns of every unit that bends a standard; none changes a value.
    with warnings.catch_warnings(action="ignore"):
        return ascii.read(lines, format=form, guess=False, fast_reader=False, **keywords)


def _read_typed(lines: list[str], form: str, **keywords: Any) -> Any:
    """Astropy compares a stated null value as text, and so misses -9.990 where it is -9.99."""
    reader = ascii.get_reader(ascii.core.FORMAT_CLASSES[form], **keywords)
    with warnings.catch_warnings(action="ignore"):
        table = reader.read(lines)
    for null, _, *names in reader.data.fill_values:
        for name in set(names).intersection(table.colnames):
            if table[name].dtype.kind == "f" and re.fullmatch(_NUMBER, null):
                missing = np.ma.filled(table[name] == float(null), True)
                table[name] = MaskedColumn(table[name], mask=missing)
    if form in ("cds", "mrt"):
        _imply_decimals(table, reader.header.cols, lines[_last_rule(lines) + 1 :])
    return table


def _imply_decimals(table: Any, columns: list[Any], rows: list[str]) -> None:
    """In Fortran's F5.2, digits with no point that end at the field's edge are hundredths."""
    for column in columns:
        if stated := re.fullmatch(r"F\d+\.(\d+)", column.raw_type):
            cells = (row.ljust(column.end)[column.start : column.end] for row in rows)
            bare = np.array([bool(re.fullmatch(r" *[-+]?\d+", cell)) for cell in cells], bool)
            if bare.any():
                table[column.name][bare] /= 10 ** int(stated[1])


def _require_aligned(lines: list[str], name: str) -> None:
    """Astropy would drop whatever stands under one of IPAC's bars, such as an ID's first digit."""
    header = next((line for line in lines if line.startswith("|")), "")
    bars = [place for place, character in enumerate(header) if character == "|"]
    for number, line in enumerate(lines, start=1):
        if not line.startswith(("|", "\\")) and any(line[bar : bar + 1].strip() for bar in bars):
            raise CatalogError(
                f"{name}, line {number}: a value runs under a bar of the header, "
                "and IPAC's columns must lie between the bars"
            )


def _with_degrees(table: Any) -> Any:
    """Add `RAdeg` and `DEdeg` to a table that has each part of a position in its own column."""
    names = set(table.colnames)
    if not {"RAh", "RAm", "DE-", "DEd", "DEm"} <= names or names & {"RAdeg", "DEdeg"}:
        return table
    frame = stated_frame(table["RAh"].description or "")

    def total(whole: str, minutes: str, seconds: str) -> Any:
        parts: Any = [np.ma.array(table[name], float) for name in (whole, minutes)]
        last: Any = np.ma.filled(np.ma.array(table[seconds], float), 0) if seconds in names else 0
        return parts[0] + parts[1] / 60 + last / 3600

    sign = np.where(np.ma.filled(table["DE-"], "+").astype(str) == "-", -1, 1)
    for name, degrees, about in [
        ("RAdeg", 15 * total("RAh", "RAm", "RAs"), "Right ascension, from RAh, RAm and RAs"),
        ("DEdeg", sign * total("DEd", "DEm", "DEs"), "Declination, from DE-, DEd, DEm and DEs"),
    ]:
        table[name] = MaskedColumn(
            np.ma.getdata(degrees), mask=degrees.mask, description=with_frame(about, frame)
        )
        table[name].unit = "deg"
    return table


def _integers(cells: list[str]) -> Any:
    """Astropy knows only signed integers, which a specObjID can exceed."""
    numbers = list(map(int, cells))
    return np.array(numbers, np.uint64 if max(numbers, default=0) >= 2**63 else np.int64)


def _typed(rows: pa.Table, latex: bool) -> pa.Table:
    """Give cells of text the types that they would have in CSV, so that IDs stay exact."""
    for place, field in enumerate(rows.schema):
        cells = rows[place].combine_chunks().cast(pa.string())
        if latex:
            cells = pc.replace_substring_regex(cells, r"\$|\\(nodata|[lc]?dots|phn|phs)\b", "")
        values = typed(tidy(cells))
        rows = rows.set_column(place, field.with_type(values.type), values)
    return rows


def _column_starts(lines: list[str], has_header: bool) -> list[int]:
    """Find where columns start: after each gap that all lines share, if the header names one."""
    filled = np.zeros(max(map(len, lines)) + 1, bool)
    for line in lines:
        filled[: len(line)] |= np.frombuffer(line.encode("utf-32-le"), "<u4") != ord(" ")
    edges = np.flatnonzero(np.diff(filled, prepend=False)).reshape(-1, 2).tolist()
    starts = [start for start, stop in edges if not has_header or lines[0][start:stop].strip()]
    return [0, *starts[1:]]


def _last_rule(lines: list[str]) -> int:
    """Find the line that ends an MRT's description and notes."""
    return max((i for i, x in enumerate(lines) if x.startswith(("------", "======"))), default=0)


def _described_rows(lines: list[str], name: str) -> list[str]:
    """Check a table's width against its description, and drop blank lines that are no rows."""
    rule = _last_rule(lines)
    ends = re.findall(r"^ *(?:\d+ *-)? *(\d+) +\d*[AIFE]\d", "\n".join(lines[:rule]), re.MULTILINE)
    described = max(map(int, ends), default=0)
    longest = max((len(line.rstrip()) for line in lines[rule + 1 :]), default=0)
    if 0 < described < longest:
        logger.warning(
            f"{name} has rows of {longest} bytes, but its description covers only {described}; "
            "check that the two belong together."
        )
    rows = [line for line in lines[rule + 1 :] if line.strip() or len(line) == described]
    return lines[: rule + 1] + rows


def _require_one_table(lines: list[str], name: str) -> None:
    """Astropy would run from the first table's start to the last one's end."""
    starts = [line for line in lines if re.match(r"\s*\\(startdata|begin\{tabular\})", line)]
    if len(starts) > 1:
        raise CatalogError(
            f"{name} holds {len(starts)} LaTeX tables; save one in a file of its own"
        )
