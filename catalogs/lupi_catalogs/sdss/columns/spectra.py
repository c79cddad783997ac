"""The privileged columns, from the MPA-JHU measurements of each spectrum."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lupi_catalogs.recipe.cleaning import Floats
from lupi_catalogs.tables.fields import described

LINES = {
    "oii_3726": "[O II] 3726",
    "oii_3729": "[O II] 3729",
    "neiii_3869": "[Ne III] 3869",
    "h_delta": "H-delta",
    "h_gamma": "H-gamma",
    "h_beta": "H-beta",
    "oiii_5007": "[O III] 5007",
    "oi_6300": "[O I] 6300",
    "h_alpha": "H-alpha",
    "nii_6584": "[N II] 6584",
    "sii_6717": "[S II] 6717",
    "sii_6731": "[S II] 6731",
}
INDICES = {
    "d4000_n": ("Narrow 4000 Angstrom break", ""),
    "lick_hd_a_sub": ("H-delta absorption, emission removed", "Angstrom"),
    "lick_hg_a_sub": ("H-gamma absorption, emission removed", "Angstrom"),
    "lick_hb_sub": ("H-beta absorption, emission removed", "Angstrom"),
    "lick_cn2": ("Lick CN2", "mag"),
    "lick_ca4227": ("Lick Ca4227", "Angstrom"),
    "lick_g4300": ("Lick G band", "Angstrom"),
    "lick_fe4383": ("Lick Fe4383", "Angstrom"),
    "lick_fe4531": ("Lick Fe4531", "Angstrom"),
    "lick_c4668": ("Lick C4668", "Angstrom"),
    "lick_fe5015": ("Lick Fe5015", "Angstrom"),
    "lick_mg2": ("Lick Mg2", "mag"),
    "lick_mgb": ("Lick Mg b", "Angstrom"),
    "lick_fe5270": ("Lick Fe5270", "Angstrom"),
    "lick_fe5335": ("Lick Fe5335", "Angstrom"),
    "lick_nad": ("Lick Na D", "Angstrom"),
}
# No galaxy's line is this strong; failed fits reach fluxes of 7e8.
_WIDEST_LINE = 3000.0
_LINE_WIDTH_BOUNDS = (1.0, 500.0)


class Derived(NamedTuple):
    """A column that `compute` makes from some of the archive's."""

    name: str
    inputs: tuple[str, ...]
    compute: Callable[..., Floats]
    formula: str
    meaning: str
    unit: str = ""

    @property
    def field(self) -> pa.Field:
        return described(self.name, pa.float64(), self.unit, f"{self.meaning}: {self.formula}")


def derive_spectral(measured: Mapping[str, Floats]) -> dict[str, pa.Array]:
    """Compute each column whose inputs are given, with null wherever its formula is undefined."""
    with np.errstate(all="ignore"):
        found = {
            column.name: column.compute(*(measured[name] for name in column.inputs))
            for column in SPECTRAL
            if measured.keys() >= set(column.inputs)
        }
    return {name: pa.array(values, mask=~np.isfinite(values)) for name, values in found.items()}


def _copied(name: str, source: str, meaning: str, unit: str = "") -> Derived:
    return Derived(name, (source,), np.asarray, source, meaning, unit)


def _measured(value: Floats, error: Floats) -> Floats:
    """MPA-JHU marks what it could not measure with an error of zero or less."""
    return np.where(error > 0, value, np.nan)


def _equivalent_width(flux: Floats, error: Floats, continuum: Floats) -> Floats:
    width = _measured(flux, error) / continuum
    return np.where((continuum > 0) & (np.abs(width) < _WIDEST_LINE), width, np.nan)


def _floored(flux: Floats, error: Floats, continuum: Floats) -> Floats:
    """An undetected line counts at its error, so that ellipticals have ratios too."""
    fitted = np.isfinite(_equivalent_width(flux, error, continuum))
    return np.where(fitted, np.maximum(flux, error), np.nan)


def _line_inputs(line: str) -> tuple[str, ...]:
    return f"{line}_flux", f"{line}_flux_err", f"{line}_cont"


def _line(line: str) -> Derived:
    return Derived(
        f"asinh_ew_{line}",
        _line_inputs(line),
        lambda *inputs: np.arcsinh(_equivalent_width(*inputs)),
        f"asinh({line}_flux / {line}_cont)",
        f"{LINES[line]} equivalent width in Angstrom, emission positive",
    )


def _ratio(name: str, upper: str, lower: str) -> Derived:
    return Derived(
        name,
        _line_inputs(upper) + _line_inputs(lower),
        lambda *inputs: np.log10(_floored(*inputs[:3]) / _floored(*inputs[3:])),
        f"log10({upper}_flux / {lower}_flux)",
        f"{LINES[upper]} over {LINES[lower]}, each flux at least its error",
        "dex",
    )


def _line_width(source: str, lines: str) -> Derived:
    low, high = _LINE_WIDTH_BOUNDS
    return Derived(
        f"log_{source}",
        (source,),
        lambda width: np.log10(np.where((width > low) & (width < high), width, np.nan)),
        f"log10({source})",
        f"Width of the {lines} lines in km/s",
        "dex",
    )


SPECTRAL = (
    _copied("redshift", "z", "Redshift"),
    Derived(
        "log_v_disp",
        ("v_disp", "v_disp_err"),
        lambda dispersion, error: np.log10(_measured(dispersion, error)),
        "log10(v_disp)",
        "Stellar velocity dispersion in km/s",
        "dex",
    ),
    _line_width("sigma_balmer", "Balmer"),
    _line_width("sigma_forbidden", "forbidden"),
    *map(_line, LINES),
    _ratio("log_nii_h_alpha", "nii_6584", "h_alpha"),
    _ratio("log_sii_h_alpha", "sii_6717", "h_alpha"),
    _ratio("log_oiii_h_beta", "oiii_5007", "h_beta"),
    _ratio("log_balmer_decrement", "h_alpha", "h_beta"),
    *(
        Derived(index, (index, f"{index}_err"), _measured, index, meaning, unit)
        for index, (meaning, unit) in INDICES.items()
    ),
    _copied("tauv_cont", "tauv_cont", "V-band optical depth of dust, from the continuum"),
    _copied("log_mass", "lgm_tot_p50", "Stellar mass in solar masses", "dex"),
    _copied("log_sfr", "sfr_tot_p50", "Star-formation rate in solar masses a year", "dex"),
    _copied("log_ssfr", "specsfr_tot_p50", "Specific star-formation rate a year", "dex"),
)
# Stellar age, metals, ionised gas, dynamics and star formation: all defined for ellipticals too.
DEFAULT_PRIVILEGED = (
    "d4000_n",
    "lick_hd_a_sub",
    "lick_mgb",
    "asinh_ew_h_alpha",
    "asinh_ew_nii_6584",
    "asinh_ew_oiii_5007",
    "log_v_disp",
    "log_ssfr",
)

# The archive's columns, by MPA-JHU table.
INFO_COLUMNS = ("z", "z_warning", "reliable", "sn_median", "v_disp", "v_disp_err")
LINE_COLUMNS = ("sigma_balmer", "sigma_forbidden", *(c for n in LINES for c in _line_inputs(n)))
INDEX_COLUMNS = ("tauv_cont", *(name for index in INDICES for name in (index, f"{index}_err")))
EXTRA_COLUMNS = ("lgm_tot_p50", "sfr_tot_p50", "specsfr_tot_p50")
RAW_SPECTRAL_COLUMNS = (*INFO_COLUMNS, *LINE_COLUMNS, *INDEX_COLUMNS, *EXTRA_COLUMNS)
