"""The columns of a catalogue built from the archive, in order."""

import pyarrow as pa

from lupi_catalogs.sdss.columns.imaging import IMAGING
from lupi_catalogs.sdss.columns.spectra import SPECTRAL
from lupi_catalogs.sdss.settings import CatalogSettings
from lupi_catalogs.tables.fields import described

_RAW_IMAGING = {
    **{f"dered_{b}": ("mag", f"Model magnitude in {b}, corrected for extinction") for b in "ugriz"},
    **{f"modelMagErr_{b}": ("mag", f"Error of the model magnitude in {b}") for b in "ugriz"},
    "deVAB_i": ("", "Axis ratio of the de Vaucouleurs fit"),
    "expAB_i": ("", "Axis ratio of the exponential fit"),
    "lnLExp_i": ("", "Log likelihood of the exponential fit"),
    "lnLDeV_i": ("", "Log likelihood of the de Vaucouleurs fit"),
    "lnLStar_i": ("", "Log likelihood of the point-source fit"),
    "petroR50_i": ("arcsec", "Radius that holds 50% of the Petrosian flux"),
    "petroR90_i": ("arcsec", "Radius that holds 90% of the Petrosian flux"),
    "mRrCc_i": ("pix2", "Adaptive second moment"),
    "mE1_i": ("", "First adaptive ellipticity component"),
    "mE2_i": ("", "Second adaptive ellipticity component"),
    "mCr4_i": ("", "Adaptive fourth moment"),
    "texture_i": ("", "Texture"),
}
PHOTOMETRY = tuple(_RAW_IMAGING)
BANDS = {f"dered_{b}": f"modelMagErr_{b}" for b in "ugriz"}
IN_SAMPLE = "in_random_sample"

CATALOG_SCHEMA = pa.schema(
    [
        described("dr7objid", pa.int64(), "", "SDSS DR7 objID"),
        described("dr8objid", pa.int64(), "", "objID in DR8 and later"),
        described("specobjid", pa.int64(), "", "specObjID in DR8 and later"),
        described("plate", pa.int32(), "", "Plate of the spectrum"),
        described("mjd", pa.int32(), "d", "Modified Julian date of the spectrum"),
        described("fiber", pa.int32(), "", "Fibre of the spectrum"),
        described("ra", pa.float64(), "deg", "Right ascension, J2000"),
        described("dec", pa.float64(), "deg", "Declination, J2000"),
        described("label", pa.string(), "", "elliptical, spiral or merger, where the votes agree"),
        described("nvote", pa.int64(), "", "Number of Galaxy Zoo votes"),
        described("p_el", pa.float64(), "", "Share of votes for elliptical"),
        described("p_cs", pa.float64(), "", "Share of votes for spiral, edge-on included"),
        described("p_mg", pa.float64(), "", "Share of votes for merger"),
        described("p_dk", pa.float64(), "", "Share of votes for star or don't know"),
        described(IN_SAMPLE, pa.bool_(), "", "Whether it was drawn at random, whatever its votes"),
        *(feature.field for feature in IMAGING),
        *(column.field for column in SPECTRAL),
        described("sn_median", pa.float32(), "", "Median signal-to-noise ratio of the spectrum"),
        *(described(name, pa.float32(), *about) for name, about in _RAW_IMAGING.items()),
    ]
)


def catalog_schema(settings: CatalogSettings) -> pa.Schema:
    absent = [] if settings.magnitude_errors else list(BANDS.values())
    absent += [] if settings.cuts.random_sample else [IN_SAMPLE]
    return pa.schema([field for field in CATALOG_SCHEMA if field.name not in absent])
