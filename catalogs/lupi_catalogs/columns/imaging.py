"""The imaging features: the twelve of Banerji et al. (2010), and u-g."""

import numpy as np
import pyarrow as pa

from lupi_catalogs.columns.derived import Derived, copied, derive
from lupi_catalogs.errors import CatalogError
from lupi_catalogs.tables.cleaning import Cleaning, Floats, clean_numbers
from lupi_catalogs.tables.table import find_column


def _colour(blue: str, red: str) -> Derived:
    inputs = (f"dered_{blue}", f"dered_{red}")
    return Derived(
        f"{blue}_{red}", inputs, np.subtract, " - ".join(inputs), "Dereddened colour", "mag"
    )


def _asinh(name: str, source: str, meaning: str) -> Derived:
    return Derived(name, (source,), np.arcsinh, f"asinh({source})", meaning)


def _ellipticity(e1: Floats, e2: Floats) -> Floats:
    e = np.hypot(e1, e2)
    return np.asarray(1 - np.sqrt((1 - e) / (1 + e)))


IMAGING = (
    _colour("u", "g"),
    _colour("g", "r"),
    _colour("r", "i"),
    copied("axis_ratio_dev_i", "deVAB_i", "Axis ratio of the de Vaucouleurs fit"),
    copied("axis_ratio_exp_i", "expAB_i", "Axis ratio of the exponential fit"),
    _asinh("asinh_lnl_exp_i", "lnLExp_i", "Log likelihood of the exponential fit"),
    _asinh("asinh_lnl_dev_i", "lnLDeV_i", "Log likelihood of the de Vaucouleurs fit"),
    _asinh("asinh_lnl_star_i", "lnLStar_i", "Log likelihood of the point-source fit"),
    Derived(
        "concentration_i",
        ("petroR90_i", "petroR50_i"),
        np.divide,
        "petroR90_i / petroR50_i",
        "Concentration",
    ),
    Derived(
        "log_second_moment_i", ("mRrCc_i",), np.log10, "log10(mRrCc_i)", "Adaptive second moment"
    ),
    Derived(
        "ellipticity_i",
        ("mE1_i", "mE2_i"),
        _ellipticity,
        "1 - sqrt((1 - e) / (1 + e)), e = hypot(mE1_i, mE2_i)",
        "Adaptive ellipticity",
    ),
    copied("fourth_moment_i", "mCr4_i", "Adaptive fourth moment"),
    _asinh("asinh_texture_i", "texture_i", "Texture"),
)
IMAGING_FEATURES = tuple(feature.name for feature in IMAGING)
RAW_IMAGING_COLUMNS = tuple(dict.fromkeys(name for feature in IMAGING for name in feature.inputs))


def imaging_inputs(feature: str) -> tuple[str, ...]:
    """Name the raw SDSS columns from which one of `IMAGING_FEATURES` is computed."""
    if feature not in IMAGING_FEATURES:
        raise CatalogError(f"{feature} is not one of {', '.join(IMAGING_FEATURES)}")
    return IMAGING[IMAGING_FEATURES.index(feature)].inputs


def derive_imaging(batch: pa.RecordBatch, cleaning: Cleaning | None = None) -> pa.RecordBatch:
    """Compute each imaging feature whose raw SDSS columns the batch has, in any letter case.

    A feature is null where one of its inputs is a sentinel or out of range.
    """
    spellings = {name: find_column(name, batch.schema.names) for name in RAW_IMAGING_COLUMNS}
    present = {name: spelling for name, spelling in spellings.items() if spelling}
    values, _ = clean_numbers(batch, list(present.values()), cleaning or Cleaning())
    possible = [feature for feature in IMAGING if present.keys() >= set(feature.inputs)]
    return derive(possible, dict(zip(present, values.T, strict=True)))
