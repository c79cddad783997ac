"""The contract that every table format meets: chosen columns in, batches out."""

import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import pyarrow as pa
from pydantic import BaseModel

from lupi_catalogs.errors import CatalogError, changed, reading
from lupi_catalogs.formats.hats.reader import Hats
from lupi_catalogs.formats.parquet.files import Piece
from lupi_catalogs.formats.storage import for_each, stamp
from lupi_catalogs.tables.limits import BATCH_ROWS, check_columns, rows_at_once
from lupi_catalogs.tables.names import require_distinct, resolve_columns
from lupi_catalogs.tables.positions import find_position
from lupi_catalogs.urls import redact

logger = logging.getLogger(__name__)

ROLES_NOTE = "lupi_roles"


class Roles(BaseModel, frozen=True, ser_json_inf_nan="constants"):
    """What a catalogue's columns are for. An imported catalogue may leave any of them out.

    Attributes
    ----------
    id, label, magnitude : str or None
        The columns of IDs, of classes, and to plot scores against.
    features, privileged : list of str
        Columns that prediction needs, and columns for training only.
    privileged_candidates : list of str
        Those from which a tuned study selects its privileged columns.
    simulated : bool
        Whether the rows are simulated.
    votes : dict of str to str
        The column of each class's votes. If there are any, they are learned in place of `label`.
    vote_count : str or None
        The column of the number of votes.
    fair : str or None
        A condition that picks a fair sample of the votes, if the whole table is not one.
    mags : dict of str to str
        The column of each band's magnitude and that of its error, in order of wavelength.
    ranges : dict of str to (float, float)
        The lowest and highest valid value of some columns.
    derive : dict of str to str
        SQL expressions that make the features of a table that has only the raw columns.
    sources : list of str
        The surveys to cite.
    caution : str or None
        Why scores on `label` flatter a model, if only the easy rows have one.
    """

    id: str | None = None
    label: str | None = None
    features: list[str] = []
    privileged: list[str] = []
    privileged_candidates: list[str] = []
    magnitude: str | None = None
    simulated: bool = False
    votes: dict[str, str] = {}
    vote_count: str | None = None
    fair: str | None = None
    mags: dict[str, str] = {}
    ranges: dict[str, tuple[float, float]] = {}
    derive: dict[str, str] = {}
    sources: list[str] = []
    caution: str | None = None


class Table(ABC):
    """A table on disk or in memory. `open_table` makes one.

    Attributes
    ----------
    source : str
        The table's name in messages, without any secret of a URL.
    columns : list of str
        The column names, in order.
    schema : pyarrow.Schema
        Their types, with `unit`, `description` and `ucd` in a field's metadata where known.
    files : list of str
        The local paths or URLs that it reads; empty for a table in memory.
    parquet_files : list of str or None
        The same, if they are Parquet.
    roles : Roles or None
        What the columns are for, in one of lupi's catalogues. HATS may give an `id`.
    hats : Hats or None
        The properties and partitions of a HATS catalogue.
    """

    schema: pa.Schema
    parquet_files: list[str] | None = None
    roles: Roles | None = None
    hats: Hats | None = None

    def __init__(self, source: str, columns: Sequence[str], files: Sequence[str] = ()) -> None:
        check_columns(len(columns), source)
        require_distinct(columns, source)
        self.source = redact(source)
        self.columns = list(columns)
        self.files = list(files)
        self._stamps: dict[str, str | None] = {}  # of each file, from before it was first read

    @abstractmethod
    def _read(self, columns: list[str], batch_rows: int) -> Iterator[pa.RecordBatch]:
        """Yield the columns, spelled as in the file, in batches of about `batch_rows`."""

    @property
    def simulated(self) -> bool:
        """Whether the rows come from the sandbox."""
        return self.roles is not None and self.roles.simulated

    def read_notes(self, header: object) -> None:
        """Take from a file's header, in any format, that lupi wrote it about simulated rows."""
        text = str(header)
        if "lupi_version" in text and re.search(r"simulated\W+true", text, re.IGNORECASE):
            self.roles = (self.roles or Roles()).model_copy(update={"simulated": True})

    @property
    def position(self) -> tuple[str, str] | None:
        """The columns of right ascension and declination, if the table has them."""
        return find_position(self.schema)

    def pieces(self, rows: int) -> list[Piece] | None:
        """Divide a Parquet or HATS table into parts that workers can read for themselves.

        Each has about `rows` rows, or is one HATS partition. Other formats give None.
        """
        return None

    def within(self, bounds: Iterable[tuple[str, float, float]]) -> "Table":
        """Give the table, free to leave blank any row with a column outside its `View.bounds`."""
        return self

    def resolve(self, names: Iterable[str]) -> list[str]:
        """Give the table's own spelling of each name, whatever its letter case."""
        return resolve_columns(names, self.columns, self.source)

    def batches(
        self, columns: Iterable[str], batch_rows: int = BATCH_ROWS
    ) -> Iterator[pa.RecordBatch]:
        """Yield the columns in file order, at most `batch_rows` rows and 32 MB at a time."""
        names = list(dict.fromkeys(self.resolve(columns)))
        batch_rows = rows_at_once(len(names), batch_rows)
        with self.unchanged(), reading(self.source):
            for batch in self._read(names, batch_rows):
                for start in range(0, batch.num_rows, batch_rows):
                    yield batch.slice(start, batch_rows)

    def require_unchanged(self) -> None:
        """Refuse to go on if a file of the table is not as it was when the table was opened."""
        for file, now in zip(self._stamps, for_each(stamp, self._stamps), strict=True):
            if now != self._stamps[file]:
                raise changed(file)

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Check the files after a block, even one that failed, since a change may be the cause."""
        try:
            yield
        except Exception:
            self.require_unchanged()
            raise
        self.require_unchanged()


def read_whole(table: Table, columns: Iterable[str]) -> pa.Table:
    schema = pa.schema(map(table.schema.field, dict.fromkeys(columns)))
    return pa.Table.from_batches(table.batches(schema.names), schema).combine_chunks()


def choose_table(path: object, names: Mapping[int, str], wanted: str | None) -> int:
    """Give the number of the table that `file[N]` or `file[NAME]` asks for, or else the first."""
    if not names:
        raise CatalogError(f"{path} has no table in it, or is cut short")
    listed = ", ".join(f"[{n}] {name}".strip() for n, name in list(names.items())[:20])
    if wanted is None:
        if len(names) > 1:
            logger.warning(
                f"{path} holds {len(names)} tables ({listed}), and only the first is read; "
                f"choose one by number or name, as in '{path}[{list(names)[1]}]'."
            )
        return next(iter(names))
    found = [number for number in names if str(number) == wanted.strip()] or [
        number for number, name in names.items() if name.lower() == wanted.strip().lower()
    ]
    if len(found) != 1:
        raise CatalogError(
            f"{path} has {'more than one' if found else 'no'} table [{wanted}]; it has {listed}"
        )
    return found[0]


def warn_left_out(source: str, names: Sequence[str]) -> None:
    if names:
        logger.warning(
            f"Columns of {source} left out, since they hold arrays of varying or great length, "
            f"complex numbers or objects: {', '.join(names)}."
        )
