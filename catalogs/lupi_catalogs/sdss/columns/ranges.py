"""The values that SDSS's columns can validly hold."""

from lupi_catalogs.recipe.missing import Cleaning

RANGES = {
    **{f"dered_{band}": (5.0, 35.0) for band in "ugriz"},
    **{f"modelMagErr_{band}": (0.0, 100.0) for band in "ugriz"},
    "deVAB_i": (0.0, 1.0),
    "expAB_i": (0.0, 1.0),
    "petroR50_i": (0.01, 1000.0),
    "petroR90_i": (0.01, 1000.0),
    "mRrCc_i": (0.01, 100_000.0),
    "mCr4_i": (0.0, 100.0),
    # A failed fit of the velocity dispersion ends on one of its bounds, 0 and 850 km/s.
    "v_disp": (1.0, 849.0),
}


def with_sdss_ranges(cleaning: Cleaning) -> Cleaning:
    """Add SDSS's range for each column that has none of its own."""
    return Cleaning(sentinels=[], ranges=RANGES).joined_with(cleaning)
