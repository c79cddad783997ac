"""The factor between two units, as tables spell them. Astropy is imported only if they differ."""

import re
import warnings
from contextlib import suppress
from typing import Any

import pyarrow as pa

from lupi_catalogs.tables.fields import description_of

_MAGNITUDES = re.compile(r"(?i)\W*(ab)?[\W_]*mag(nitude)?s?[\W_]*(ab)?\W*")
_NONE = ("", "-", "--", "---", "none", "unknown", "n/a")
_MAGGIES = {"nanomaggy": "nmgy", "nanomaggie": "nmgy", "maggie": "mgy"}


def unit_of(field: pa.Field) -> str:
    unit = description_of(field).get("unit", "").strip()
    return "" if unit.lower() in _NONE else "mag" if _MAGNITUDES.fullmatch(unit) else unit


def factor_between(unit: str, wanted: str) -> float | None:
    """Give the number that turns values in one unit into the other, if there is one."""
    if unit == wanted:
        return 1.0
    from astropy import units

    with suppress(ValueError, TypeError):
        maggies = units.zero_point_flux(3631 * units.Jy)
        one, two = parsed_unit(unit).to(parsed_unit(wanted), [1.0, 2.0], maggies)
        if abs(two / one - 2) < 1e-9:  # a logarithmic unit has no factor
            return float(f"{one:.15g}")
    return None


def parsed_unit(text: str) -> Any:
    """Give astropy's unit for any usual spelling, or raise `ValueError`."""
    from astropy import units

    singular = text.lower().removesuffix("s")
    # "MJY" could be millijanskys or megajanskys, so only whole words may change case.
    words = [_MAGGIES.get(singular, singular)] if len(singular) > 3 and singular.isalpha() else []
    for spelling in (text, *words):
        for style in ("generic", "cds"):
            with suppress(ValueError), warnings.catch_warnings(action="ignore"):
                return units.Unit(spelling, format=style)
    raise ValueError(text)
