"""The bit layouts of SDSS identifiers."""

from typing import Any

import numpy as np
import pyarrow as pa

# MPA-JHU measured the spectra of this reduction, which covers the DR7 plates.
_LEGACY_RUN2D = 26
_MJD_ZERO = 50_000
_FEWEST_TO_JUDGE = 4


def spec_obj_id(plate: Any, mjd: Any, fiber: Any) -> Any:
    """Pack integers, or int64 arrays, into the specObjID of DR8 and later."""
    return plate << 50 | fiber << 38 | (mjd - _MJD_ZERO) << 24 | _LEGACY_RUN2D << 10


def plate_mjd_fiber(specobjid: Any) -> tuple[Any, Any, Any]:
    return specobjid >> 50, (specobjid >> 24 & 0x3FFF) + _MJD_ZERO, specobjid >> 38 & 0xFFF


def names_a_spectrum(plate: Any, mjd: Any, fiber: Any) -> Any:
    return (
        (plate > 0)
        & (plate < 16_384)
        & (mjd > 51_000)
        & (mjd < 66_000)
        & (fiber > 0)
        & (fiber <= 1000)
    )


def recognise(number: int) -> tuple[str, int] | None:
    """Give the kind of an ID and the value to look up, or None if it has no SDSS layout."""
    sky_version, rerun, run2d = number >> 59, number >> 48 & 0x7FF, number >> 10 & 0x3FFF
    spectrum = number & 0x3FF == 0 and run2d > 0 and names_a_spectrum(*plate_mjd_fiber(number))
    # specObjIDs of plates 522 and 1099 begin like objIDs, but with too large an object number.
    if spectrum and number & 0xFFFF >= 8192:
        return "specobjid", number
    if sky_version == 1 and rerun < 700 and number & 0xFFFF:
        return "dr7objid", number
    if sky_version == 2 and rerun == 301 and number & 0xFFFF:
        return "dr8objid", number
    dr7_spectrum = number >> 48, number >> 32 & 0xFFFF, number >> 22 & 0x3FF
    if number & 0xFFFF == 0 and names_a_spectrum(*dr7_spectrum):
        return "specobjid", spec_obj_id(*dr7_spectrum)
    return ("specobjid", number) if spectrum else None


def look_rounded(ids: pa.Array) -> bool:
    """Whether SDSS objIDs were rounded, by a spreadsheet or a float, and written in full again."""
    values = ids.drop_null().to_numpy()
    if (
        (values & 1).any()
        or not np.isin(values.astype(np.int64) // 10**15, (587, 588, 1237)).all()
        or not len(values)
    ):
        return False
    # A specObjID can begin with the same digits, and rightly ends in ten zero bits.
    rounded = (values % 1000 == 0).all() or ((values % 128 == 0).all() and (values % 1024).any())
    return bool(rounded and len(np.unique(values)) >= _FEWEST_TO_JUDGE)
