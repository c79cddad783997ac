"""Checked replies kept on disk, so that nothing is fetched twice."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset
import pyarrow.parquet as pq

from lupi_catalogs.outputs.checksums import checksum

PAGES_FOLDER = ".pages"
_DIGITS = 16
_PAGE_NAME = re.compile(rf"-?\d+-[0-9a-f]{{{_DIGITS}}}\.parquet")


@dataclass(frozen=True)
class Pages:
    """Parquet files with rows for some galaxies, to be joined on the column `key`."""

    files: list[Path]
    schema: pa.Schema
    key: str

    def read(self) -> pa.Table:
        return pyarrow.dataset.dataset(self.files, schema=self.schema).to_table(use_threads=False)


class PageStore:
    """The pages of one query on one server.

    A page is named by a number and its own checksum, so one left half written by a kill, a full
    disk or a power cut is recognised, deleted and fetched again.
    """

    def __init__(self, root: Path, *identity: object) -> None:
        self._folder = root / _digest(repr(identity).encode())
        self._folder.mkdir(parents=True, exist_ok=True)
        self.files: list[Path] = []
        for file in sorted(self._folder.iterdir()):
            if not _PAGE_NAME.fullmatch(file.name):
                continue
            if file.stem.endswith(checksum(file)[:_DIGITS]):
                self.files.append(file)
            else:
                file.unlink()

    def numbered(self, number: int) -> Path | None:
        return next((file for file in self.files if file.name.startswith(f"{number}-")), None)

    def save(self, number: int, rows: pa.Table) -> Path:
        buffer = pa.BufferOutputStream()
        pq.write_table(
            rows, buffer, use_dictionary=False, write_statistics=False, store_schema=False
        )
        content = buffer.getvalue().to_pybytes()
        file = self._folder / f"{number}-{_digest(content)}.parquet"
        file.write_bytes(content)
        self.files.append(file)
        return file


def first_of_each(rows: pa.Table, key: str) -> pa.Table:
    """Keep the first row for each value of a column, in order."""
    return rows.take(pc.index_in(rows[key].unique(), rows[key]))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:_DIGITS]
