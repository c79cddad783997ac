"""Finding each row's partner in another table, by ID or by position on the sky."""

from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.spatial import KDTree

from lupi_catalogs.errors import CatalogError
from lupi_catalogs.tables.cleaning import Cleaning, Floats, clean_numbers
from lupi_catalogs.tables.ids import exact_ids

_ARCSEC = np.pi / 648_000
_SEXAGESIMAL = r"^\s*(?P<sign>[-+]?)(?P<a>\d+)[: hd]+(?P<b>\d+)[: m]+(?P<c>\d+\.?\d*)s?\s*$"

# For each row: its partner's row number or null, whether it had others, and any separation.
Matches = tuple[pa.Array, NDArray[np.bool], pa.Array | None]


class Matcher(Protocol):
    def match(self, rows: pa.RecordBatch) -> Matches: ...


class IdMatcher:
    """Takes the first row with the same ID. IDs compare as text, so "7" finds 7."""

    def __init__(self, column: str, other: pa.Table, other_column: str) -> None:
        self._column = column
        self._ids = exact_ids(other[other_column], other_column).cast(pa.string())
        counts = pc.value_counts(self._ids.drop_null())
        self._repeated = counts.field("values").filter(pc.greater(counts.field("counts"), 1))

    def match(self, rows: pa.RecordBatch) -> Matches:
        ids = rows[self._column].cast(pa.string())
        partners = pc.index_in(ids, self._ids, skip_nulls=True)
        return partners, np.asarray(pc.is_in(ids, self._repeated)), None


class SkyMatcher:
    """Takes the nearest row within a radius, on unit vectors, so RA 0 and the poles are no edge."""

    def __init__(
        self, columns: list[str], other: pa.Table, other_columns: list[str], radius_arcsec: float
    ) -> None:
        self._columns = columns
        vectors = _unit_vectors(other, other_columns)
        self._placed = np.flatnonzero(np.isfinite(vectors).all(axis=1))
        self._tree = KDTree(vectors[self._placed])
        self._chord = 2 * np.sin(radius_arcsec * _ARCSEC / 2)

    def match(self, rows: pa.RecordBatch) -> Matches:
        # The centre of the sphere is within no radius of anything.
        vectors = np.nan_to_num(_unit_vectors(rows, self._columns))
        chords, nearest = self._tree.query(vectors, k=2, distance_upper_bound=self._chord)
        alone = np.isinf(chords[:, 0])
        partners = pa.array(self._placed).take(pa.array(nearest[:, 0], mask=alone))
        separations = 2 * np.arcsin(np.where(alone, 0, chords[:, 0]) / 2) / _ARCSEC
        return partners, np.isfinite(chords[:, 1]), pa.array(separations, mask=alone)


def _unit_vectors(rows: pa.RecordBatch | pa.Table, columns: list[str]) -> Floats:
    ra, dec = _degrees(rows, columns[0], 15), _degrees(rows, columns[1], 1)
    for name, values, limit in [(columns[0], ra, 360), (columns[1], dec, 90)]:
        if len(beyond := values[np.abs(values) > limit]):
            raise CatalogError(f"column {name} holds {beyond[0]:g}, beyond {limit} degrees")
    unknown = np.isnan(ra) | np.isnan(dec)
    ra, dec = np.radians(ra), np.radians(np.where(unknown, np.nan, dec))
    return np.column_stack([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)])


def _degrees(rows: pa.RecordBatch | pa.Table, column: str, degrees_a_unit: int) -> Floats:
    """Read decimal degrees, or sexagesimal text, in which right ascension is in hours."""
    cells = rows[column]
    if cells.type in (pa.string(), pa.large_string()):
        parts = pc.extract_regex(cells, _SEXAGESIMAL)
        if parts.null_count == cells.null_count:
            a, b, c = (np.asarray(pc.struct_field(parts, n).cast(pa.float64())) for n in "abc")
            negative = np.asarray(pc.equal(pc.struct_field(parts, "sign"), "-").fill_null(False))
            return np.asarray(np.where(negative, -1, 1) * (a + b / 60 + c / 3600) * degrees_a_unit)
    unit = (rows.schema.field(column).metadata or {}).get(b"unit", b"").lower()
    scale = {b"rad": 180 / np.pi, b"hourangle": 15.0, b"h": 15.0}.get(unit, 1.0)
    return clean_numbers(rows, [column], Cleaning(ranges={}))[0][:, 0] * scale
