"""A worksheet of an xlsx file, read as the text that it would be saved as."""

import csv
import io
import warnings
import zipfile
from dataclasses import replace
from datetime import timedelta
from typing import Any

from lupi_catalogs.errors import CatalogError
from lupi_catalogs.formats.streams import File, Text
from lupi_catalogs.formats.text.reader import TextTable
from lupi_catalogs.tables.limits import check_unpacked
from lupi_catalogs.tables.options import ReadOptions
from lupi_catalogs.tables.table import Table, choose_table


def open_xlsx(file: File, wanted: str | None, options: ReadOptions) -> Table:
    """Open the first sheet that has anything in it, or the one with a given number or name."""
    import openpyxl

    with zipfile.ZipFile(file.path) as archive:
        check_unpacked(sum(member.file_size for member in archive.infolist()), file.name)
    with warnings.catch_warnings(action="ignore"), file.path.open("rb") as stream:
        sheets = openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets
        for sheet in sheets:
            sheet.reset_dimensions()  # Many programs state them wrongly.
        names = {n: s.title for n, s in enumerate(sheets) if any(map(any, s.values))}
        chosen = choose_table(file.path, names, wanted)
        rows, width, has_gaps = [], 0, False
        for values in sheets[chosen].values:
            has_gaps |= None in values
            cells = list(map(_text, values))
            while cells and not cells[-1]:
                cells.pop()
            rows.append(cells)
            width = max(width, len(cells))
            check_unpacked(8 * width * len(rows), file.name)
        if has_gaps:
            formulas = openpyxl.load_workbook(stream, read_only=True).worksheets[chosen]
            formulas.reset_dimensions()
            _require_calculated(file.name, sheets[chosen], formulas)
    while rows and not rows[-1]:
        rows.pop()
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerows(cells + [""] * (width - len(cells)) for cells in rows)
    saved = Text(replace(file, content=text.getvalue().encode()), "utf-8")
    return TextTable(saved, options.model_copy(update={"separator": "\t"}))


def _text(value: Any) -> str:
    if isinstance(value, timedelta):  # A spreadsheet takes the angle 41:16:09 for a duration.
        minutes, seconds = divmod(abs(value).total_seconds(), 60)
        sign = "-" if value < timedelta(0) else ""
        return f"{sign}{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
    return "" if value is None else " ".join(str(value).splitlines())


def _require_calculated(name: str, results: Any, formulas: Any) -> None:
    """A script can write a formula, but only a spreadsheet program stores its result."""
    for result_row, formula_row in zip(results.rows, formulas.rows, strict=True):
        for result, cell in zip(result_row, formula_row, strict=True):
            # A result that is empty text has another type.
            if cell.data_type == "f" and result.value is None and result.data_type == "n":
                raise CatalogError(
                    f"{name} has a formula in {cell.coordinate} that was never calculated; "
                    "open the file in a spreadsheet program and save it"
                )
