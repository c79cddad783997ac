"""Finding each row's partner in another table, by ID or by position on the sky.

Both ways leave a DuckDB table `pairs`. For each `place` in the main table it holds the `partner`'s
place or null, and whether there were `several` candidates.
"""

from collections.abc import Iterator

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lupi_catalogs.errors import CatalogError
from lupi_catalogs.recipe.cleaning import Floats
from lupi_catalogs.tables.angles import to_degrees
from lupi_catalogs.tables.ids import exact_ids
from lupi_catalogs.tables.table import Table

_ARCSEC = np.pi / 648_000


def match_ids(
    database: duckdb.DuckDBPyConnection, main: Table, column: str, other: Table, its_column: str
) -> None:
    """Take the first row with the same ID. Beside a column of integers, "7" and "007" find 7."""
    sides = {"ours": (main, column), "theirs": (other, its_column)}
    integers = [pa.types.is_integer(id_type(t.schema.field(c))) for t, c in sides.values()]

    def keys(table: Table, name: str) -> Iterator[list[pa.Array]]:
        for batch in table.batches([name]):
            ids = exact_ids(batch[name], name)
            if not all(integers):
                ids = ids.cast(pa.string())
                if any(integers):
                    ids = pc.replace_substring_regex(ids, r"^\s*\+?0*(\d+)(\.0*)?\s*$", r"\1")
                ids = pc.if_else(pc.equal(ids, ""), None, ids)
            yield [ids]

    for side, (table, name) in sides.items():
        kind = id_type(table.schema.field(name)) if all(integers) else pa.string()
        load(database, side, pa.schema([("id", kind)]), keys(table, name))
    database.execute("""
        CREATE TABLE pairs AS
        SELECT place, partner, coalesce(several, false) AS several
        FROM ours LEFT JOIN (
            SELECT id, min(place) AS partner, count(*) > 1 AS several FROM theirs GROUP BY id
        ) USING (id)
    """)


def match_positions(
    database: duckdb.DuckDBPyConnection,
    main: Table,
    columns: list[str],
    other: Table,
    its_columns: list[str],
    radius_arcsec: float,
) -> None:
    """Take the nearest row within a radius, and add its `separation` in arcseconds.

    Matching is on unit vectors, so RA 0 and the poles are no edge. Only the other table's
    positions are held in memory.
    """
    from scipy.spatial import KDTree

    vectors = np.concatenate([np.empty((0, 3)), *_unit_vectors(other, its_columns)])
    placed = np.flatnonzero(np.isfinite(vectors).all(axis=1))
    tree, chord = KDTree(vectors[placed]), 2 * np.sin(radius_arcsec * _ARCSEC / 2)

    def matches() -> Iterator[list[pa.Array]]:
        for own in _unit_vectors(main, columns):
            # A missing position becomes the zero vector, which matches nothing.
            chords, nearest = tree.query(np.nan_to_num(own), k=2, distance_upper_bound=chord)
            alone = np.isinf(chords[:, 0])
            partners = pa.array(placed, pa.int64()).take(pa.array(nearest[:, 0], mask=alone))
            separations = 2 * np.arcsin(np.where(alone, 0, chords[:, 0]) / 2) / _ARCSEC
            yield [partners, pa.array(np.isfinite(chords[:, 1])), pa.array(separations, mask=alone)]

    found = [("partner", pa.int64()), ("several", pa.bool_()), ("separation", pa.float64())]
    load(database, "pairs", pa.schema(found), matches())


def id_type(field: pa.Field) -> pa.DataType:
    """Give the type of a column's exact IDs."""
    return exact_ids(pa.array([], field.type), field.name).type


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


def _unit_vectors(table: Table, columns: list[str]) -> Iterator[Floats]:
    for rows in table.batches(columns):
        ra = to_degrees(rows, table.schema.field(columns[0]), in_hours=True)
        dec = to_degrees(rows, table.schema.field(columns[1]), in_hours=False)
        for name, values, limit in [(columns[0], ra, 360), (columns[1], dec, 90)]:
            if len(beyond := values[np.abs(values) > limit]):
                raise CatalogError(f"column {name} holds {beyond[0]:g}, beyond {limit} degrees")
        ra, dec = np.radians(ra), np.radians(np.where(np.isnan(ra), np.nan, dec))
        yield np.column_stack([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)])
