"""Finding each row's partner in another table, by ID or by position on the sky.

Both ways leave a DuckDB table `pairs`. For each `place` in the main table it holds the `partner`'s
place or null, and whether there were `several` candidates.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lupi_catalogs.errors import CatalogError
from lupi_catalogs.tables.angles import Positions
from lupi_catalogs.tables.ids import exact_ids, id_type, without_placeholders
from lupi_catalogs.tables.table import Table

_ARCSEC = np.pi / 648_000


class Key(NamedTuple):
    table: Table
    columns: list[str]

    @property
    def types(self) -> list[pa.DataType]:
        return [id_type(self.table.schema.field(name)) for name in self.columns]


def match_ids(
    database: duckdb.DuckDBPyConnection, ours: Key, theirs: Key, sentinels: Sequence[float]
) -> None:
    """Take the first row with the same key. A placeholder matches nothing."""
    if len(ours.columns) != len(theirs.columns):
        raise CatalogError(f"cannot join {','.join(ours.columns)} to {','.join(theirs.columns)}")
    names = [f"id{number}" for number in range(len(ours.columns))]

    def batches(key: Key, other: Key) -> Iterator[list[pa.Array]]:
        for rows in key.table.batches(key.columns):
            parts = [exact_ids(rows[name], name) for name in key.columns]
            parts = [without_placeholders(ids, sentinels) for ids in parts]
            yield list(map(_comparable, parts, other.types))

    for side, key, other in [("ours", ours, theirs), ("theirs", theirs, ours)]:
        empty = map(_comparable, (pa.array([], kind) for kind in key.types), other.types)
        load(database, side, pa.table(list(empty), names).schema, batches(key, other))
    columns = ", ".join(names)
    database.execute(f"""
        CREATE TABLE pairs AS
        SELECT place, partner, coalesce(several, false) AS several
        FROM ours LEFT JOIN (
            SELECT {columns}, min(place) AS partner, count(*) > 1 AS several
            FROM theirs GROUP BY {columns}
        ) USING ({columns})
    """)


def _comparable(ids: pa.Array, other_type: pa.DataType) -> pa.Array:
    """Integers and text are compared as text, in which "007" and "7.0" are 7."""
    if pa.types.is_integer(ids.type) == pa.types.is_integer(other_type):
        return ids
    return pc.replace_substring_regex(ids.cast(pa.string()), r"^\+?0*(\d+)(\.0*)?$", r"\1")


def match_positions(
    database: duckdb.DuckDBPyConnection, ours: Positions, theirs: Positions, radius_arcsec: float
) -> None:
    """Take the nearest row within a radius, and add its `separation` in arcseconds.

    Matching is on unit vectors, so RA 0 and the poles are no edge. Only the other table's
    positions are held in memory.
    """
    from scipy.spatial import KDTree

    vectors = theirs.all_vectors()
    placed = np.flatnonzero(np.isfinite(vectors).all(axis=1))
    tree, chord = KDTree(vectors[placed]), 2 * np.sin(radius_arcsec * _ARCSEC / 2)

    def matches() -> Iterator[list[pa.Array]]:
        for own in ours.unit_vectors():
            # A missing position becomes the zero vector, which matches nothing.
            chords, nearest = tree.query(np.nan_to_num(own), k=2, distance_upper_bound=chord)
            alone = np.isinf(chords[:, 0])
            partners = pa.array(placed, pa.int64()).take(pa.array(nearest[:, 0], mask=alone))
            separations = 2 * np.arcsin(np.where(alone, 0, chords[:, 0]) / 2) / _ARCSEC
            yield [partners, pa.array(np.isfinite(chords[:, 1])), pa.array(separations, mask=alone)]

    found = [("partner", pa.int64()), ("several", pa.bool_()), ("separation", pa.float64())]
    load(database, "pairs", pa.schema(found), matches())


def load(
    database: duckdb.DuckDBPyConnection,
    name: str,
    schema: pa.Schema,
    batches: Iterator[list[pa.Array]],
) -> None:
    """Make a DuckDB table of some columns, after a column `place` that numbers the rows."""
    schema, rows = schema.insert(0, pa.field("place", pa.int64())), 0
    database.from_arrow(schema.empty_table()).create(name)
    for columns in batches:
        places = pa.array(np.arange(rows, rows := rows + len(columns[0])))
        database.from_arrow(pa.table([places, *columns], schema=schema)).insert_into(name)
