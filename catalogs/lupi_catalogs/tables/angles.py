"""Reading positions as degrees, from numbers in any unit or from sexagesimal text."""

import warnings

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lupi_catalogs.errors import CatalogError
from lupi_catalogs.recipe.cleaning import Floats, clean_numbers
from lupi_catalogs.recipe.missing import Cleaning
from lupi_catalogs.tables.arrow_types import is_text
from lupi_catalogs.tables.cells import tidy
from lupi_catalogs.tables.fields import description_of

# 10:20:30.1, 10 20 30.1, 10h20m30.1s or 10d20m30.1s, and each with no seconds: 10 20.5.
_SEXAGESIMAL = (
    r"^(?P<sign>[-+\x{2212}]?) ?(?P<whole>\d+)(?P<mark>[: hd°]) *(?P<minutes>[0-5]?\d(?:\.\d*)?)"
    r"(?:[m'\x{2032}]?|[: m'\x{2032}] *(?P<seconds>[0-6]?\d(?:\.\d*)?)[s\"\x{2033}]?)$"
)


def to_degrees(rows: pa.RecordBatch, field: pa.Field, in_hours: bool) -> Floats:
    """Give a column of angles in degrees, with NaN where one is missing.

    Sexagesimal text is in hours if `in_hours`, unless it is marked with d or a degree sign.
    """
    name, cells = field.name, rows[field.name]
    if pa.types.is_nested(field.type):
        raise CatalogError(f"column {name} holds a list in each row, not one position")
    angles = np.full(len(cells), np.nan)
    if is_text(field.type):
        parts = pc.extract_regex(cells := tidy(cells), _SEXAGESIMAL)
        sign, whole, mark, minutes, seconds = parts.flatten()
        angles = _numbers(whole) + _numbers(minutes) / 60 + _numbers(seconds) / 3600
        angles *= np.where(_among(sign, "-\u2212"), -1, 1)
        angles *= np.where(_among(mark, "h") | (in_hours & ~_among(mark, "d°")), 15, 1)
        cells = pc.if_else(parts.is_null(), cells, None)
    decimal = clean_numbers(pa.record_batch({name: cells}), [name], Cleaning(ranges={}))[0][:, 0]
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
    if unit.startswith("deg"):
        return 1.0
    from astropy import units

    try:
        with warnings.catch_warnings(action="ignore"):
            return float(units.Unit(unit.replace("radians", "rad")).to(units.deg))
    except ValueError:
        return 1.0
