"""Reading positions as degrees, from numbers in any unit and frame, or sexagesimal text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lupi_catalogs.errors import CatalogError
from lupi_catalogs.recipe.cleaning import Floats, clean_column
from lupi_catalogs.recipe.missing import Cleaning
from lupi_catalogs.recipe.units import factor_between
from lupi_catalogs.tables.arrow_types import is_text
from lupi_catalogs.tables.cells import tidy
from lupi_catalogs.tables.fields import description_of
from lupi_catalogs.tables.sky_frames import stated_frame
from lupi_catalogs.tables.table import Table

# 10:20:30.1, 10 20 30.1, 10h20m30.1s or 10d20m30.1s, and each with no seconds: 10 20.5.
_SEXAGESIMAL = (
    r"^(?P<sign>[-+\x{2212}]?) ?(?P<whole>\d+)(?P<mark>[: hd°]) *(?P<minutes>[0-5]?\d(?:\.\d*)?)"
    r"(?:[m'\x{2032}]?|[: m'\x{2032}] *(?P<seconds>[0-6]?\d(?:\.\d*)?)[s\"\x{2033}]?)$"
)
_VIEWER = "https://www.legacysurvey.org/viewer?ra={0}&dec={1}&zoom=16&mark={0},{1}"
_GALACTIC = re.compile(r"(?i)pos.gal(actic)?.lon|(^|[ ._])(glon|l)$")


@dataclass(frozen=True)
class Positions:
    """A table's two columns of positions. `in_radians` is for numbers that state no unit."""

    table: Table
    columns: list[str]
    cleaning: Cleaning
    in_radians: bool = False

    def count_like_radians(self) -> int:
        """Count the positions, if they state no unit and none is too large for radians; else 0."""
        if any("unit" in description_of(f) or is_text(f.type) for f in self._fields):
            return 0
        count = 0
        for ra, dec in self._degrees():
            if (np.abs(ra) > 2 * np.pi + 1e-6).any() or (np.abs(dec) > np.pi / 2 + 1e-6).any():
                return 0
            count += int(np.isfinite(ra).sum())
        return count

    def unit_vectors(self) -> Iterator[Floats]:
        """Yield batches of shape (n_rows, 3) in ICRS, with NaN where a position is missing."""
        for angles in self._degrees():
            ra, dec = angles if self.in_radians else np.radians(angles)
            ra, dec = self._in_icrs(ra, np.where(np.isnan(ra), np.nan, dec))
            yield np.column_stack([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)])

    def all_vectors(self) -> Floats:
        return np.vstack([np.empty((0, 3)), *self.unit_vectors()])

    @property
    def _fields(self) -> list[pa.Field]:
        return [self.table.schema.field(name) for name in self.columns]

    def _degrees(self) -> Iterator[list[Floats]]:
        first, second = self._fields
        for rows in self.table.batches(self.columns):
            ra = _to_degrees(rows[first.name], first, self.cleaning, in_hours=True)
            dec = _to_degrees(rows[second.name], second, self.cleaning, in_hours=False)
            for name, values, limit in [(first.name, ra, 360), (second.name, dec, 90)]:
                if len(beyond := values[np.abs(values) > limit]):
                    raise CatalogError(
                        f"column {name} holds {beyond[0]:g}, beyond {limit} degrees; "
                        f"if that means 'none', add --sentinel {beyond[0]:g}"
                    )
            yield [ra, dec]

    def _in_icrs(self, longitude: Floats, latitude: Floats) -> tuple[Floats, Floats]:
        name, about = self.columns[0], description_of(self._fields[0])
        if _GALACTIC.search(f"{about.get('ucd', '')} {name}"):
            keywords = {"frame": "galactic"}
        elif frame := stated_frame(name, about.get("description", "")):
            keywords = {"frame": frame.name, "equinox": frame.equinox}
        else:
            return longitude, latitude
        from astropy.coordinates import SkyCoord

        with np.errstate(invalid="ignore"):
            icrs = SkyCoord(longitude, latitude, unit="rad", **keywords).icrs
        return icrs.ra.rad, icrs.dec.rad


def sky_positions(table: Table) -> list[tuple[float, float] | None]:
    """Give the first two columns as ICRS degrees, with None for a row that has no position."""
    try:
        vectors = Positions(table, table.columns[:2], Cleaning()).all_vectors()
    except CatalogError:
        return [None] * sum(map(len, table.batches(table.columns[:1])))
    places = ra_dec(vectors).round(6).tolist()
    return [None if np.isnan(ra + dec) else (ra, dec) for ra, dec in places]


def ra_dec(vectors: Floats) -> Floats:
    """Give unit vectors as degrees, of shape (n_rows, 2)."""
    x, y, z = vectors.T
    return np.degrees([np.arctan2(y, x) % (2 * np.pi), np.arctan2(z, np.hypot(x, y))]).T


def sky_link(position: tuple[float, float] | None) -> str | None:
    """Give the address of a position in the Legacy Surveys' viewer, which has all-sky layers."""
    return position and _VIEWER.format(*position)


def _to_degrees(cells: pa.Array, field: pa.Field, cleaning: Cleaning, in_hours: bool) -> Floats:
    """Sexagesimal text is in hours if `in_hours`, unless it is marked with d or a degree sign."""
    if pa.types.is_nested(field.type):
        raise CatalogError(f"column {field.name} holds a list in each row, not one position")
    angles = np.full(len(cells), np.nan)
    if is_text(field.type):
        parts = pc.extract_regex(cells := tidy(cells), _SEXAGESIMAL)
        sign, whole, mark, minutes, seconds = parts.flatten()
        angles = _numbers(whole) + _numbers(minutes) / 60 + _numbers(seconds) / 3600
        angles *= np.where(_among(sign, "-\u2212"), -1, 1)
        angles *= np.where(_among(mark, "h") | (in_hours & ~_among(mark, "d°")), 15, 1)
        cells = pc.if_else(parts.is_null(), cells, None)
    decimal = clean_column(cells, field.name, cleaning)
    return np.where(np.isnan(angles), decimal * _degrees_in_unit(field), angles)


def _numbers(digits: pa.Array) -> Floats:
    return np.asarray(pc.ascii_lpad(digits, 1, "0").cast(pa.float64()))


def _among(cells: pa.Array, characters: str) -> np.ndarray:
    return np.asarray(pc.is_in(cells, pa.array(list(characters), cells.type)))


def _degrees_in_unit(field: pa.Field) -> float:
    """A column with no unit, or one that is no angle, is taken to be in degrees."""
    unit = description_of(field).get("unit", "deg").lower()
    if unit in ("h", "hr", "hour", "hours"):
        return 15.0
    return 1.0 if unit.startswith("deg") else factor_between(unit, "deg") or 1.0
