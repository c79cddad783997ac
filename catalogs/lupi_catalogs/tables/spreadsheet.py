"""A worksheet of an xlsx file, read as the text that it would be saved as."""

import csv
import io
import warnings
import zipfile
from dataclasses import replace

from lupi_catalogs.tables.limits import check_unpacked
from lupi_catalogs.tables.options import ReadOptions
from lupi_catalogs.tables.streams import File, Text
from lupi_catalogs.tables.table import Table, choose_table, import_extra
from lupi_catalogs.tables.text import TextTable


def open_xlsx(file: File, wanted: str | None, options: ReadOptions) -> Table:
    """Open the first sheet that has anything in it, or the one with a given number or name."""
    openpyxl = import_extra("openpyxl", "xlsx", file.name)
    with zipfile.ZipFile(file.path) as archive:
        check_unpacked(sum(member.file_size for member in archive.infolist()), file.name)
    with warnings.catch_warnings(action="ignore"), file.path.open("rb") as stream:
        sheets = openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets
        for sheet in sheets:
            sheet.reset_dimensions()  # Many programs state them wrongly.
        names = {n: s.title for n, s in enumerate(sheets) if any(map(any, s.values))}
        rows, width = [], 0
        for values in sheets[choose_table(file.path, names, wanted)].values:
            cells = ["" if value is None else " ".join(str(value).splitlines()) for value in values]
            while cells and not cells[-1]:
                cells.pop()
            rows.append(cells)
            width = max(width, len(cells))
            check_unpacked(8 * width * len(rows), file.name)
    while rows and not rows[-1]:
        rows.pop()
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerows(cells + [""] * (width - len(cells)) for cells in rows)
    saved = Text(replace(file, content=text.getvalue().encode()), "utf-8")
    return TextTable(saved, options.model_copy(update={"separator": "\t"}))
