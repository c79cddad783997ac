"""The imaging features: the twelve of Banerji et al. (2010), and u-g."""

import re
from typing import NamedTuple

import pyarrow as pa

from lupi_catalogs.recipe.cleaning import clean_numbers
from lupi_catalogs.recipe.missing import Cleaning, LearnedCleaning
from lupi_catalogs.recipe.recipe import Recipe
from lupi_catalogs.recipe.view import View
from lupi_catalogs.sdss.columns.ranges import with_sdss_ranges
from lupi_catalogs.tables.fields import described
from lupi_catalogs.tables.names import find_column


class Feature(NamedTuple):
    name: str
    sql: str
    meaning: str
    unit: str = ""

    @property
    def inputs(self) -> tuple[str, ...]:
        # Every raw column ends in its band.
        return tuple(dict.fromkeys(re.findall(r"\w+_[ugriz]\b", self.sql)))

    @property
    def field(self) -> pa.Field:
        return described(self.name, pa.float64(), self.unit, f"{self.meaning}: {self.sql}")


IMAGING = (
    Feature("u_g", "dered_u - dered_g", "Dereddened colour", "mag"),
    Feature("g_r", "dered_g - dered_r", "Dereddened colour", "mag"),
    Feature("r_i", "dered_r - dered_i", "Dereddened colour", "mag"),
    Feature("axis_ratio_dev_i", "deVAB_i", "Axis ratio of the de Vaucouleurs fit"),
    Feature("axis_ratio_exp_i", "expAB_i", "Axis ratio of the exponential fit"),
    Feature("asinh_lnl_exp_i", "asinh(lnLExp_i)", "Log likelihood of the exponential fit"),
    Feature("asinh_lnl_dev_i", "asinh(lnLDeV_i)", "Log likelihood of the de Vaucouleurs fit"),
    Feature("asinh_lnl_star_i", "asinh(lnLStar_i)", "Log likelihood of the point-source fit"),
    Feature("concentration_i", "petroR90_i / petroR50_i", "Concentration"),
    Feature("log_second_moment_i", "log10(mRrCc_i)", "Adaptive second moment"),
    Feature(
        "ellipticity_i",
        "1 - sqrt((1 - hypot(mE1_i, mE2_i)) / (1 + hypot(mE1_i, mE2_i)))",
        "Adaptive ellipticity",
    ),
    Feature("fourth_moment_i", "mCr4_i", "Adaptive fourth moment"),
    Feature("asinh_texture_i", "asinh(texture_i)", "Texture"),
)
IMAGING_DEFINITIONS = {feature.name: feature.sql for feature in IMAGING}
RAW_IMAGING_COLUMNS = tuple(dict.fromkeys(name for feature in IMAGING for name in feature.inputs))


def derive_imaging(batch: pa.RecordBatch, cleaning: Cleaning | None = None) -> pa.RecordBatch:
    """Compute each imaging feature whose raw SDSS columns the batch has, in any letter case.

    Parameters
    ----------
    batch : pyarrow.RecordBatch
        The raw columns.
    cleaning : Cleaning, optional
        A feature is null where one of its inputs is a sentinel or out of range.

    Returns
    -------
    pyarrow.RecordBatch
    """
    cleaning = with_sdss_ranges(cleaning or Cleaning())
    spellings = {name: find_column(name, batch.schema.names) for name in RAW_IMAGING_COLUMNS}
    present = {name: spelling for name, spelling in spellings.items() if spelling}
    possible = [feature for feature in IMAGING if present.keys() >= set(feature.inputs)]
    values, _ = clean_numbers(batch, list(present.values()), cleaning)
    raw = pa.record_batch(list(values.T), list(present))
    recipe = Recipe(derive=IMAGING_DEFINITIONS, cleaning=LearnedCleaning.model_validate(cleaning))
    view = View(raw.schema, "the batch", recipe)
    for feature in possible:
        view.add(feature.name)
    schema = pa.schema([feature.field for feature in possible])
    return pa.record_batch(view.apply(raw)[0].columns, schema=schema)
