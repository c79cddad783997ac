"""Lining up another table's columns with the main table's rows, on disk."""

import logging
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import duckdb
import pyarrow as pa

from lupi_catalogs.building.database import batches_of, join_database
from lupi_catalogs.building.manifest import JoinCounts
from lupi_catalogs.building.matching import Key, load, match_ids, match_positions
from lupi_catalogs.errors import CatalogError
from lupi_catalogs.settings import ImportSettings, Join
from lupi_catalogs.tables.angles import Positions
from lupi_catalogs.tables.fields import described
from lupi_catalogs.tables.ids import key_columns
from lupi_catalogs.tables.limits import BATCH_ROWS, rows_at_once
from lupi_catalogs.tables.names import find_column
from lupi_catalogs.tables.table import Table

logger = logging.getLogger(__name__)

# Sorting narrow rows keeps DuckDB within its memory, however wide the table is.
_COLUMNS_AT_ONCE = 50
# Rubin's coord_ra is in radians in some of its tables, and in degrees in others.
_HINT_OF_RADIANS = re.compile(r"(?i)^coord|rad(ians?)?$")
_FEWEST_TO_DOUBT = 10
_USUAL_POSITION = ImportSettings.model_fields["position"].default


class Partner:
    """A table to join on. `align` does the join, and `take` then gives its rows in turn.

    `fields` are the columns that it adds, with names that are not yet `taken`.
    """

    def __init__(
        self,
        main: Table,
        key: list[str],
        other: Table,
        join: Join,
        settings: ImportSettings,
        taken: list[str],
    ) -> None:
        self._main, self._other, self._settings = main, other, settings
        self._carried, separation = list(other.schema), []
        if settings.radius:
            self._ours = _position(main, settings.position, settings.position == _USUAL_POSITION)
            self._theirs = _position(other, join.position or settings.position, not join.position)
            about = f"Distance to the match in {Path(other.source).name}"
            separation = [described("separation", pa.float64(), "arcsec", about)]
        elif key:
            names = key_columns(join.id, other.columns) if join.id else key
            self._ours, self._theirs = key, other.resolve(names)
            self._carried = [field for field in other.schema if field.name not in self._theirs]
        else:
            raise CatalogError(
                "say how to join: by a column with --id, or on the sky with --radius"
            )
        self.fields = _renamed([*self._carried, *separation], taken, Path(other.source))
        self._aligned: list[_Rows] = []

    def align(self, scratch: Path) -> JoinCounts:
        """Write the added columns to a new folder in the main table's order, and count matches."""
        scratch.mkdir(parents=True)
        with join_database(scratch / "spill", self._other.source) as database:
            sides = [(self._main, self._ours), (self._other, self._theirs)]
            cleaning = self._settings.cleaning
            if self._settings.radius:
                both = [Positions(table, columns, cleaning) for table, columns in sides]
                ours, theirs = in_known_units(both, self._settings.position_unit)
                match_positions(database, ours, theirs, self._settings.radius)
            else:
                match_ids(database, Key(*sides[0]), Key(*sides[1]), cleaning.sentinels)
            return self._write(database, scratch)

    def take(self, rows: int) -> list[pa.Array]:
        """Give the added columns for the main table's next rows."""
        columns = [column for part in self._aligned for column in part.take(rows)]
        return [_restored(c, field.type) for c, field in zip(columns, self.fields, strict=True)]

    def close(self) -> None:
        """Let go of the files, so that they can be deleted."""
        for part in self._aligned:
            part.close()

    def _write(self, database: duckdb.DuckDBPyConnection, scratch: Path) -> JoinCounts:
        # Users' column names stay out of SQL.
        names = [f"c{number}" for number in range(len(self._carried))]
        queries = []
        if self._carried:
            kinds = [_storable(field.type) for field in self._carried]
            batches = self._other.batches([field.name for field in self._carried])
            stored = ([c.cast(k) for c, k in zip(b.columns, kinds, strict=True)] for b in batches)
            load(database, "other", pa.schema(zip(names, kinds, strict=True)), stored)
        for start in range(0, len(names), _COLUMNS_AT_ONCE):
            chosen = ", ".join(names[start : start + _COLUMNS_AT_ONCE])
            queries.append(f"SELECT {chosen} FROM pairs LEFT JOIN other ON partner = other.place")
        if self._settings.radius:
            queries.append("SELECT separation FROM pairs")
        for number, query in enumerate(queries):
            size = rows_at_once(len(names), BATCH_ROWS)
            ordered = batches_of(database.sql(f"{query} ORDER BY pairs.place"), size)
            self._aligned.append(_Rows(ordered, scratch / f"{number}.arrow"))

        [(rows, matched, several, used, theirs, sharing)] = database.execute(f"""
            SELECT count(*), count(partner), count(*) FILTER (several), count(DISTINCT partner),
                (SELECT count(*) FROM {"other" if self._carried else "theirs"}),
                (SELECT coalesce(sum(uses), 0) FROM (
                    SELECT count(partner) AS uses FROM pairs GROUP BY partner HAVING uses > 1
                ))
            FROM pairs
        """).fetchall()
        if not matched:
            logger.warning(
                "No row matched %s. Are the IDs of one release, or the positions in degrees?",
                self._other.source,
            )
        return JoinCounts(
            table=self._other.source,
            matched=matched,
            unmatched=rows - matched,
            with_several_matches=several,
            sharing_a_match=sharing,
            unused=theirs - used,
        )


class _Rows:
    """Rows that are kept in a file, and handed out in runs of any length."""

    def __init__(self, batches: pa.RecordBatchReader, path: Path) -> None:
        with pa.ipc.new_stream(str(path), batches.schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
        self._file = pa.OSFile(str(path))
        self._batches: Iterator[pa.RecordBatch] = iter(pa.ipc.open_stream(self._file))
        self._ahead = batches.schema.empty_table()

    def take(self, rows: int) -> list[pa.Array]:
        while len(self._ahead) < rows:
            self._ahead = pa.concat_tables([self._ahead, pa.table(next(self._batches))])
        taken, self._ahead = self._ahead[:rows], self._ahead[rows:]
        return [column.combine_chunks() for column in taken.columns]

    def close(self) -> None:
        self._file.close()


def _position(table: Table, names: tuple[str, str], or_its_own: bool) -> list[str]:
    named = all(find_column(name, table.columns) for name in names)
    return table.resolve(table.position if or_its_own and not named and table.position else names)


def in_known_units(both: list[Positions], unit: str | None) -> list[Positions]:
    """Radians taken for degrees would match within 57 times the radius, so a doubt is refused."""
    counts = [side.count_like_radians() for side in both]
    in_doubt = all(counts) and max(counts) >= _FEWEST_TO_DOUBT
    known = []
    for side, count in zip(both, counts, strict=True):
        if count and not unit and (in_doubt or _HINT_OF_RADIANS.search(side.columns[0])):
            raise CatalogError(
                f"are {' and '.join(side.columns)} of {side.table.source} in radians? They state "
                "no unit, and are small enough; give --position-unit rad or --position-unit deg"
            )
        known.append(replace(side, in_radians=bool(count) and unit == "rad"))
    return known


def _renamed(fields: list[pa.Field], taken: list[str], file: Path) -> list[pa.Field]:
    suffix = "_" + re.sub(r"\W", "_", file.name.partition(".")[0])
    used, renamed = {name.lower() for name in taken}, []
    for field in fields:
        name = field.name
        while name.lower() in used:
            name += suffix
        if name != field.name:
            logger.info("Column %s of %s is named %s.", field.name, file.name, name)
        used.add(name.lower())
        renamed.append(field.with_name(name))
    return renamed


def _storable(kind: pa.DataType) -> pa.DataType:
    """Give a type that DuckDB holds exactly, and that casts back."""
    if pa.types.is_temporal(kind) and kind.bit_width <= 64:
        return pa.int64() if kind.bit_width == 64 else pa.int32()
    if kind == pa.float16():
        return pa.float32()
    return pa.string() if kind == pa.null() or pa.types.is_decimal256(kind) else kind


def _restored(values: pa.Array, kind: pa.DataType) -> pa.Array:
    return pa.nulls(len(values)) if kind == pa.null() else values.cast(kind)
