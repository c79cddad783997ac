"""CSV, TSV and space-separated text, as people save it."""

import csv
import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property, reduce
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from lupi_catalogs.errors import CatalogError, reading
from lupi_catalogs.formats.streams import BLOCK_CHARACTERS, Text
from lupi_catalogs.formats.text.header import is_value
from lupi_catalogs.formats.text.layout import find_layout, is_comment, ragged, split_rows
from lupi_catalogs.tables.cells import TypeEvidence, parse, tidy
from lupi_catalogs.tables.fields import described
from lupi_catalogs.tables.id_columns import names_objects
from lupi_catalogs.tables.options import ReadOptions
from lupi_catalogs.tables.table import Table

logger = logging.getLogger(__name__)

# VizieR's note below the rows.
_CUT_SHORT = re.compile(r"#INFO.*(truncated result|QUERY_STATUS\W+OVERFLOW)")
_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average|median):?", re.IGNORECASE)


class TextTable(Table):
    """Types come from a first pass over the whole file, so no late row can contradict them."""

    def __init__(self, text: Text, options: ReadOptions) -> None:
        self._layout = find_layout(text, options)
        self._body = replace(text, start=self._layout.lines_before_data)
        self._commented_out: set[int] = set()
        self._run_together: set[int] = set()
        self._skips_empty_rows = self._cut_short = False
        names = self._layout.names
        self._names = [name or f"column_{i + 1}" for i, name in enumerate(names)]
        # A trailing separator on each line adds no column.
        last_named = max(i for i, name in enumerate(names) if name)
        super().__init__(text.file.name, self._names[: last_named + 1], [str(text.file.path)])

    @cached_property
    def schema(self) -> pa.Schema:
        evidence = {name: TypeEvidence() for name in self.columns}
        id_nulls = {name: 0 for name in self.columns if names_objects(pa.field(name, pa.null()))}
        unnamed: set[str] = set()
        empty_rows = headers = 0
        last_row: list[str | None] = []
        with reading(self.source):
            for block, filled in self._blocks():
                empty_rows += filled.false_count
                headers += self._count_headers(block)
                if filled.true_count:
                    last = pc.indices_nonzero(filled)[-1].as_py()
                    last_row = [cells[last].as_py() for cells in block.columns]
                for name, seen in evidence.items():
                    seen.see(block[name])
                id_nulls = {name: n + block[name].null_count for name, n in id_nulls.items()}
                extra = self._names[len(self.columns) :]
                unnamed.update(name for name in extra if block[name].null_count < len(block))
        # A row of empty cells may be a galaxy with no values, and is kept so that later rows keep
        # their numbers. Where every other row has an ID, it is only a gap in a spreadsheet.
        self._skips_empty_rows = empty_rows > 0 and empty_rows in id_nulls.values()
        if self._skips_empty_rows:
            logger.warning(f"Empty rows of {self.source} skipped, with no ID: {empty_rows:,}.")
        if unnamed:
            logger.warning(f"The last columns of {self.source} have no names, and are left out.")
        self._warn_of_doubtful_rows(headers, next(filter(None, last_row), ""))
        # 1,234 alone is ambiguous, and stays text unless the file shows its convention.
        decimal_comma = any(seen.proves_decimal_comma for seen in evidence.values()) or (
            self._layout.separator == ";"
            and all(seen.integer or not seen.point_number for seen in evidence.values())
        )
        pointed = [name for name, seen in evidence.items() if seen.has_points]
        if decimal_comma and pointed:
            logger.warning(
                f"{self.source} has decimal commas, but column {pointed[0]} has points. "
                "They are read as decimal points, not as marks for thousands."
            )
        units = dict(zip(self._names, self._layout.units, strict=False))
        return pa.schema(
            described(name, seen.kind(decimal_comma), units.get(name, ""))
            for name, seen in evidence.items()
        )

    def _count_headers(self, block: pa.RecordBatch) -> int:
        """Count the rows that are only column names, in any order."""
        names = pa.array([*self.columns, None], pa.string())
        named = pc.is_in(block[self.columns[-1]], names[:-1])
        if not named.true_count or len(self.columns) == 1:
            return 0
        for cells in block.columns:
            named = pc.and_(named, pc.is_in(cells, names))
        return int(named.true_count)

    def _warn_of_doubtful_rows(self, headers: int, last_row_begins: str) -> None:
        if self._commented_out:
            logger.warning(
                f"Rows of {self.source} skipped because they begin with #: "
                f"{len(self._commented_out):,}, from line {min(self._commented_out)}."
            )
        if self._cut_short:
            logger.warning(
                f"The server cut {self.source} short (it notes a truncated result); "
                "ask for more rows, or query in parts."
            )
        if self._run_together:
            logger.warning(
                f"{self.source}, line {min(self._run_together)}: a quotation mark joins lines that "
                "look like rows into one cell. If it is a ditto mark or arcseconds, remove it."
            )
        if headers:
            logger.warning(
                f"Rows of {self.source} that repeat the header, as when files are run together: "
                f"{headers:,}. They are read as rows, which makes every column text; remove them."
            )
        if _SUMMARY.fullmatch(last_row_begins):
            logger.warning(
                f"The last row of {self.source} begins with {last_row_begins!r}, and is read like "
                "the others. If it sums them up, remove it."
            )

    def _read(self, columns: list[str], batch_rows: int) -> Iterator[pa.RecordBatch]:
        schema = pa.schema([self.schema.field(name) for name in columns])
        for block, filled in self._blocks():
            rows = block.filter(filled) if self._skips_empty_rows else block
            arrays = [parse(rows[f.name], f.type, f.type == pa.float64()) for f in schema]
            yield pa.record_batch(arrays, schema=schema)

    def _blocks(self) -> Iterator[tuple[pa.RecordBatch, pa.Array]]:
        """Yield every column as text, and which rows have anything in them."""
        line = self._body.start
        for lines in self._body.blocks():
            block = self._split_fast("".join(lines))
            if block is None:
                # A quoted cell may span blocks, so the slow reader takes all the rest.
                yield from self._split_carefully(line)
                return
            line += len(lines)
            yield self._tidy(block)

    def _split_fast(self, text: str) -> list[pa.Array] | None:
        """Split with Arrow, or give None if the text is anything but one full row a line."""
        separator = self._layout.separator
        marked = ("#" in text or "`" in text) and any(map(is_comment, text.split("\n")))
        if separator == " " or marked or ' "' in text:
            return None
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(text.encode()),
                pyarrow.csv.ReadOptions(column_names=self._names, use_threads=False),
                pyarrow.csv.ParseOptions(delimiter=separator),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(self._names, pa.string())),
            )
        except pa.ArrowInvalid:
            return None
        if '"' in text and any(pc.any(pc.match_substring(c, "\n")).as_py() for c in table.columns):
            return None
        return [column.combine_chunks() for column in table.columns]

    def _split_carefully(self, lines_read: int) -> Iterator[tuple[pa.RecordBatch, pa.Array]]:
        """Split with Python's `csv`, which is slower but knows on which line it is."""
        rows = self._checked_rows(lines_read)
        while first := next(rows, None):
            size = max(1, BLOCK_CHARACTERS // (8 * len(first) + sum(map(len, first))))
            block = [first, *islice(rows, min(size, 16_384))]
            yield self._tidy([pa.array(cells, pa.string()) for cells in zip(*block, strict=True)])

    def _checked_rows(self, line: int) -> Iterator[list[str]]:
        separator, width = self._layout.separator, len(self._names)
        lines = self._uncommented(replace(self._body, start=line).lines(), line)
        try:
            for row in split_rows(lines, separator, line, strict=True):
                line = row.line
                if len(row.cells) == width:
                    yield row.cells
                elif any(row.cells):
                    raise ragged(self.source, row, width, separator)
        except csv.Error as error:
            raise CatalogError(
                f"{self.source}, line {line + 1}: a quotation mark is not closed where its cell "
                f"ends, or the cell is too long ({error})"
            ) from error

    def _uncommented(self, lines: Iterable[str], lines_read: int) -> Iterator[str]:
        """Blank the comments, and note lines that might be rows but begin with # or are quoted."""
        quoted, previous = False, ""
        for number, line in enumerate(lines, start=lines_read + 1):
            if quoted and self._is_like_a_row(previous) and self._is_like_a_row(line):
                self._run_together.add(number - 1)
            if not quoted and is_comment(line):
                if self._is_like_a_row(line.lstrip("# ")):
                    self._commented_out.add(number)
                self._cut_short |= bool(_CUT_SHORT.match(line))
                line = "\n"
            elif '"' in line:
                quoted = _ends_in_quotes(line, quoted, self._layout.separator)
            yield (previous := line)

    def _is_like_a_row(self, line: str) -> bool:
        if self._layout.separator != " ":
            return line.count(self._layout.separator) == len(self._names) - 1 > 0
        cells = line.split()
        return len(cells) == len(self._names) > 1 and any(map(is_value, cells))

    def _tidy(self, columns: list[pa.Array]) -> tuple[pa.RecordBatch, pa.Array]:
        filled = reduce(pc.or_, (pc.not_equal(pc.utf8_trim_whitespace(c), "") for c in columns))
        return pa.record_batch([tidy(cells) for cells in columns], self._names), filled


def _ends_in_quotes(line: str, begins_in_quotes: bool, separator: str) -> bool:
    """Whether a quoted cell runs on to the next line, where a # then begins no comment."""
    if line.count('"') % 2 == 0:
        return begins_in_quotes
    # A quotation mark in the middle of a cell, as in 3.5", opens nothing.
    return not begins_in_quotes and any(c.lstrip().startswith('"') for c in line.split(separator))
