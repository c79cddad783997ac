"""Asking a TAP service through pyvo, page by page, with nothing silently lost."""

import logging
import re
import shutil
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import astropy.table
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyvo.dal import DALQueryError, TAPService

from lupi_catalogs.archives.pages import PageStore
from lupi_catalogs.archives.retries import Retry, require_rows, retried
from lupi_catalogs.errors import CatalogError
from lupi_catalogs.formats.frames.reader import to_arrow
from lupi_catalogs.settings import Progress
from lupi_catalogs.tables.ids import exact_ids
from lupi_catalogs.tables.names import resolve_column
from lupi_catalogs.tap import adql
from lupi_catalogs.tap.session import Session, TooSlow
from lupi_catalogs.tap.settings import QuerySettings

logger = logging.getLogger(__name__)

_GEOMETRY = "ivo://ivoa.net/std/TAPRegExt#features-adqlgeo"
_TIMED_OUT = re.compile(r"time ?out|timed out|took too long|time limit", re.IGNORECASE)
_LONGEST_JOB = 86_400.0

Upload = dict[str, list[Any]]
Check = Callable[[pa.Table], pa.Table]


class Columns(NamedTuple):
    """Some columns as a statement lists them and as they come back; `key` holds the IDs."""

    sql: str
    schema: pa.Schema
    key: str


class Client:
    def __init__(self, settings: QuerySettings, pages: Path, progress: Progress) -> None:
        self.session, self.progress = Session(settings.service, settings.timeout), progress
        self.table, self.key = adql.table(settings.table), adql.column(settings.id)
        self.sql: dict[str, str] = {}
        self.pages_fetched = self.without_id = 0
        self.uploads = self.geometry = self._jobs = False
        self._settings, self._pages = settings, pages / "unfinished-query"
        self._tap = TAPService(self.session.url, session=self.session)

    def read_capabilities(self) -> None:
        # Without them, batches and boxes give the same rows.
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            self.uploads = any("inline" in way.ivo_id for way in self._tap.upload_methods)
            language = self._tap.get_tap_capability().get_adql()
            self.geometry = bool(language.get_feature(_GEOMETRY, "CONTAINS"))

    def probe(self, names: Sequence[str]) -> Columns:
        """Ask for one row of the IDs and the named columns, or of all columns if none is named."""
        others = [c for c in map(adql.column, names) if c.lower() != self.key.lower()]
        sql = ", ".join(dict.fromkeys([self.key, *others])) if names else "*"
        schema = self._ask(f"SELECT TOP 1 {sql} FROM {self.table}").schema
        key = resolve_column(self._settings.id.strip('"'), schema.names, self._settings.table)
        return Columns(sql, schema, key)

    def fetch(
        self, columns: Columns, condition: str = "", upload: Upload | None = None, tables: str = ""
    ) -> list[Path]:
        """Save the rows that meet a condition and the user's, in pages that rise by ID.

        A reply may be cut short with no sign, so the pages go on until they reach the service's
        own count.
        """
        # The line break ends any comment in the user's condition.
        both = [f"({each}\n)" for each in (condition, self._settings.where) if each]
        rest = f"FROM {tables or self.table} WHERE {' AND '.join(both) or '1 = 1'}"
        counting = f"SELECT COUNT(*) AS n, COUNT({self.key}) AS n_ids {rest}"
        every, total = self._ask(counting, upload, require_rows).to_pylist()[0].values()
        self.without_id += every - total
        select = f"SELECT TOP {self._settings.page_rows} {columns.sql} {rest} AND {self.key}"
        shown = select.replace(condition, "{list}") if condition and not upload else select
        self.sql.setdefault(columns.sql, f"{shown} > {{last}} ORDER BY {self.key}")
        store = PageStore(self._pages, self.session.url, columns.sql, rest, upload, total)
        files: list[Path] = []
        done, after = 0, "IS NOT NULL"
        while done < total:
            if not (file := store.numbered(done)):
                check = partial(_whole_objects, columns=columns, remaining=total - done)
                rows = self._ask(f"{select} {after} ORDER BY {self.key}", upload, check)
                file = store.save(done, rows)
                self.pages_fetched += 1
            ids = exact_ids(pq.read_table(file, columns=[columns.key])[0], columns.key)
            files.append(file)
            done, after = done + len(ids), f"> {adql.literal(ids[-1].as_py())}"
            if not condition:
                self.progress("Rows", done, total)
        return files

    def forget_pages(self) -> None:
        shutil.rmtree(self._pages, ignore_errors=True)

    def _ask(self, query: str, upload: Upload | None = None, check: Check = pa.table) -> pa.Table:
        def once() -> pa.Table:
            try:
                return check(self._run(query, upload))
            except TooSlow:
                if self._jobs:
                    raise
                logger.info("The query is slow, so it is submitted as a job.")
                self._jobs = True
                return once()

        return retried(once, self.session.url, self._settings.retries, self._settings.retry_wait)

    def _run(self, query: str, upload: Upload | None) -> pa.Table:
        options = {
            "maxrec": self._settings.page_rows,
            "uploads": upload and {adql.UPLOAD: astropy.table.Table(upload)},
        }
        try:
            with warnings.catch_warnings(action="ignore"):
                if self._jobs:
                    found = self._tap.run_async(query, timeout=_LONGEST_JOB, **options)
                else:
                    found = self._tap.run_sync(query, **options)
                return to_arrow(found.to_table(), self._settings.table)[0]
        except Exception as error:  # pyvo wraps some faults of a reply, and lets others through.
            raise self._plain(error) from None

    def _plain(self, error: BaseException) -> Exception:
        if isinstance(error.__context__, Retry | CatalogError):
            error = error.__context__
        text = " ".join(str(error).split())
        text = (text.replace(self.session.token, "***") if self.session.token else text)[:400]
        if isinstance(error, Retry | CatalogError):
            return type(error)(text)
        if not isinstance(error, DALQueryError):
            return Retry(f"the reply is cut off, or is no VOTable ({text})")
        if _TIMED_OUT.search(text) and not self._jobs:
            return TooSlow(text)
        return CatalogError(f"the query was refused: {text}")


def _whole_objects(rows: pa.Table, columns: Columns, remaining: int) -> pa.Table:
    """Leave the last ID's rows to the next page, since there may be more of them."""
    _, schema, key = columns
    if rows.column_names != schema.names:
        raise Retry("the reply does not have the columns asked for")
    if len(rows) > remaining:
        raise CatalogError("more rows came than the service counted; run it again")
    if 0 < len(rows) < remaining:
        rows = rows.filter(pc.not_equal(rows[key], rows[key][-1]))
    if not len(rows):
        raise Retry(
            f"the pages ended {remaining:,} rows short of the service's count. Has the table just "
            f"changed, or does one value of {key} fill a page?"
        )
    return rows.cast(schema)
