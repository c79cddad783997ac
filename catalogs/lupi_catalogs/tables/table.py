"""The contract that every table format meets: chosen columns in, batches out."""

import difflib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa
from pydantic import BaseModel

from lupi_catalogs.errors import CatalogError

BATCH_ROWS = 65_536


class Roles(BaseModel, frozen=True):
    """What a catalogue's columns are for. An imported catalogue may leave any of them out."""

    id: str | None = None
    label: str | None = None
    features: list[str] = []
    privileged: list[str] = []
    privileged_candidates: list[str] = []
    magnitude: str | None = None
    simulated: bool = False


class Table(ABC):
    """A table on disk. `open_table` makes one."""

    parquet_files: list[str] | None = None
    roles: Roles | None = None

    def __init__(self, source: str, columns: Sequence[str]) -> None:
        self.source = source
        self.columns = list(columns)
        if repeated := [name for name, count in Counter(columns).items() if count > 1]:
            raise CatalogError(f"{source} has more than one column named {repeated[0]!r}")

    @property
    @abstractmethod
    def schema(self) -> pa.Schema:
        """Column types, with `unit` and `description` in a field's metadata where known."""

    @abstractmethod
    def _read(self, columns: list[str], batch_rows: int) -> Iterator[pa.RecordBatch]:
        """Yield the columns, spelled as in the file, in batches of about `batch_rows`."""

    @property
    def simulated(self) -> bool:
        """Whether the rows come from the sandbox."""
        return self.roles is not None and self.roles.simulated

    def resolve(self, names: Iterable[str]) -> list[str]:
        """Give the table's own spelling of each name, whatever its letter case."""
        return [resolve_column(name, self.columns, self.source) for name in names]

    def batches(
        self, columns: Iterable[str], batch_rows: int = BATCH_ROWS
    ) -> Iterator[pa.RecordBatch]:
        """Yield the columns in file order, at most `batch_rows` rows at a time."""
        names = list(dict.fromkeys(self.resolve(columns)))
        with reading(self.source):
            for batch in self._read(names, batch_rows):
                for start in range(0, batch.num_rows, batch_rows):
                    yield batch.slice(start, batch_rows)


def read_whole(table: Table, columns: Sequence[str]) -> pa.Table:
    schema = pa.schema([table.schema.field(name) for name in dict.fromkeys(columns)])
    return pa.Table.from_batches(table.batches(columns), schema).combine_chunks()


def resolve_column(name: str, columns: Sequence[str], source: str) -> str:
    if found := find_column(name, columns):
        return found
    by_lower_case = {column.lower(): column for column in columns}
    near = [column for column in columns if column.lower().startswith(f"{name.lower()}[")]
    near += [by_lower_case[n] for n in difflib.get_close_matches(name.lower(), by_lower_case)]
    if near:
        hint = f"did you mean {' or '.join(dict.fromkeys(near))}?"
    else:
        hint = f"it has {', '.join(columns[:30])}{', ...' * (len(columns) > 30)}"
    raise CatalogError(f"{source} has no column {name!r}; {hint}")


def find_column(name: str, columns: Sequence[str]) -> str | None:
    """Find a name among columns; the exact spelling wins over another letter case."""
    if name in columns:
        return name
    matches = [column for column in columns if column.lower() == name.strip().lower()]
    if len(matches) > 1:
        raise CatalogError(f"column {name!r} could be {' or '.join(matches)}; spell it exactly")
    return matches[0] if matches else None


def described(name: str, kind: pa.DataType, unit: str = "", description: str = "") -> pa.Field:
    metadata = {key: text for key, text in [("unit", unit), ("description", description)] if text}
    return pa.field(name, kind, metadata=metadata or None)


@contextmanager
def reading(source: str) -> Iterator[None]:
    """Name the file in whatever a format's library raises about it."""
    try:
        yield
    except (CatalogError, MemoryError):
        raise
    except Exception as error:  # zlib, expat, YAML and the rest share no narrower base.
        reason = " ".join(str(error).split())[:300] or type(error).__name__
        raise CatalogError(f"cannot read {source}: {reason}") from error
