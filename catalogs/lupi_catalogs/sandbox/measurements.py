"""What the telescope would have measured of the simulated galaxies, flaws included."""

import numpy as np

from lupi_catalogs.sandbox.sky import Columns, Sky
from lupi_catalogs.sdss.columns.spectra import INDICES, LINES

SENTINEL = -9999.0

# Each line's strength beside H-alpha's.
_LINE_STRENGTHS = dict(
    zip(LINES, (0.3, 0.33, 0.02, 0.05, 0.1, 0.22, 0.12, 0.04, 1.0, 0.4, 0.17, 0.13), strict=True)
)
# Each index for a young and for an old population, and its noise.
_INDEX_RANGES = dict(
    zip(
        INDICES,
        [
            (1.05, 2.05, 0.06), (7.0, -3.0, 0.9), (5.0, -7.0, 1.0), (4.6, 1.4, 0.5),
            (-0.08, 0.11, 0.03), (0.3, 1.1, 0.3), (0.2, 5.6, 0.7), (0.8, 4.7, 0.8),
            (1.4, 3.2, 0.6), (1.0, 6.8, 1.0), (2.0, 5.0, 0.9), (0.05, 0.25, 0.02),
            (1.2, 4.0, 0.4), (1.2, 2.8, 0.5), (1.1, 2.5, 0.5), (1.2, 4.0, 0.6),
        ],
        strict=True,
    )
)  # fmt: skip


def draw_positions(sky: Sky, rng: np.random.Generator) -> Columns:
    declination = np.degrees(np.arcsin(rng.uniform(-0.05, 0.9, len(sky))))
    return {"ra": rng.uniform(110, 260, len(sky)).round(8), "dec": declination.round(8)}


def draw_imaging(sky: Sky, rng: np.random.Generator) -> Columns:
    def noise(scale: float) -> np.ndarray:
        return rng.normal(0, scale, len(sky))

    merger, shift = sky.kind == 2, sky.redshift - 0.07
    flattest = np.array([0.55, 0.18, 0.35])[sky.kind]
    axis_ratio = flattest + (1 - flattest) * rng.beta(1.5, 1.2, len(sky))
    dust = (sky.kind == 1) * (1 - axis_ratio)
    r = (17.77 - rng.gamma(3, 0.6, len(sky))).clip(12)
    g_r = 0.42 + 0.52 * sky.quiescence + 0.15 * dust + 1.8 * shift + noise(0.045)
    u_g = 1.05 + 0.88 * sky.quiescence + 0.25 * dust + 1.2 * shift + noise(0.11)
    r_i = 0.27 + 0.15 * sky.quiescence + 0.08 * dust + 0.4 * shift + noise(0.025)
    radius = np.exp(1.5 - 0.3 * (r - 16) - 0.3 * sky.bulge + 0.15 * merger + noise(0.25))
    misfit = 6.0 - 0.9 * (r - 16) + 0.9 * merger + noise(0.4)
    ellipticity = ((1 - axis_ratio**2) / (1 + axis_ratio**2) * 0.85 + noise(0.04)).clip(0, 0.95)
    angle = rng.uniform(0, 2 * np.pi, len(sky))
    columns = {
        "dered_u": r + g_r + u_g,
        "dered_g": r + g_r,
        "dered_r": r,
        "dered_i": r - r_i,
        "dered_z": r - 1.7 * r_i + noise(0.04),
        "deVAB_i": (axis_ratio + noise(0.03)).clip(0.05, 1),
        "expAB_i": (axis_ratio + noise(0.03)).clip(0.05, 1),
        "lnLExp_i": -np.exp(misfit + 1.6 * (sky.bulge - 0.5) + noise(0.45)),
        "lnLDeV_i": -np.exp(misfit - 2.2 * (sky.bulge - 0.5) + noise(0.45)),
        "lnLStar_i": -np.exp(8.6 - 0.7 * (r - 16) + noise(0.3)),
        "petroR50_i": radius,
        "petroR90_i": radius * (2.05 + 1.3 * sky.bulge + noise(0.2)).clip(1.3),
        "mRrCc_i": 3.2 * radius**1.8 * np.exp(-0.9 * sky.bulge + noise(0.25)),
        "mE1_i": ellipticity * np.cos(angle),
        "mE2_i": ellipticity * np.sin(angle),
        "mCr4_i": 2.15 + 0.35 * sky.bulge + 0.08 * merger + noise(0.08),
        "texture_i": np.exp(-0.2 - 0.6 * sky.bulge + 0.9 * merger + noise(0.5)) - 0.1,
    }
    # Each band's 5-sigma depth for a galaxy, above a floor from calibration.
    for band, depth in zip("ugriz", (21.5, 22.5, 22.2, 21.6, 20.2), strict=True):
        sky_noise = 0.217 * 10 ** (0.4 * (columns[f"dered_{band}"] - depth))
        columns[f"modelMagErr_{band}"] = np.hypot(0.002, sky_noise)
    for failing in (
        ["dered_u", "modelMagErr_u"],
        ["petroR50_i", "petroR90_i"],
        ["mRrCc_i", "mE1_i", "mE2_i"],
    ):
        failed = rng.random(len(sky)) < 0.003
        for name in failing:
            columns[name][failed] = SENTINEL
    return _single_precision(columns)


def draw_spectra(sky: Sky, rng: np.random.Generator) -> dict[str, Columns]:
    n = len(sky)

    def noise(scale: float) -> np.ndarray:
        return rng.normal(0, scale, n)

    def rarely(share: float) -> np.ndarray:
        return rng.random(n) < share

    dispersion = 10 ** (1.8 + 0.45 * sky.bulge + 0.15 * (sky.log_mass - 10.3) + noise(0.06))
    failed = rarely(0.01)
    info = {
        "z": sky.redshift,
        "z_warning": 4 * rarely(0.005),
        "reliable": 1 - rarely(0.01),
        "sn_median": rng.lognormal(2.8, 0.4, n),
        "v_disp": np.where(failed, 0, dispersion),
        "v_disp_err": np.where(failed, -3, 0.06 * dispersion),
    }

    # A passive disc keeps a little gas; in an elliptical the lines are mostly noise.
    width = 10 ** (2.0 - 2.6 * sky.quiescence + 0.5 * (sky.kind > 0) * sky.quiescence + noise(0.2))
    continuum = rng.lognormal(3.0, 0.5, n).astype(np.float32)
    line = {
        name: np.where(rarely(0.3 * sky.quiescence.mean()), 500, dispersion * np.exp(noise(0.2)))
        for name in ("sigma_balmer", "sigma_forbidden")
    }
    for name, strength in _LINE_STRENGTHS.items():
        error = 0.2 * continuum
        flux = strength * width * np.exp(noise(0.25)) * continuum + error * noise(1)
        unmeasured = sky.redshift < 0.025 if name.startswith("oii_") else rarely(0.001)
        line |= _single_precision(
            {
                f"{name}_flux": np.where(unmeasured, 0, np.where(rarely(0.0003), 7e8, flux)),
                f"{name}_flux_err": np.where(unmeasured, -1, error),
                f"{name}_cont": continuum,
            }
        )

    index = {"tauv_cont": (1.3 - sky.quiescence + noise(0.3)).clip(0)}
    for name, (young, old, error_size) in _INDEX_RANGES.items():
        age = 0.85 * sky.quiescence + 0.15 * sky.bulge
        unmeasured = rarely(0.001)
        index |= _single_precision(
            {
                name: np.where(unmeasured, 0, young + (old - young) * age + noise(error_size)),
                f"{name}_err": np.where(unmeasured, -1, error_size),
            }
        )

    ssfr, failed = -9.2 - 2.6 * sky.quiescence - 0.5 * sky.bulge + noise(0.25), rarely(0.01)
    extra = {
        "lgm_tot_p50": np.where(failed, SENTINEL, sky.log_mass),
        "sfr_tot_p50": np.where(failed, SENTINEL, ssfr + sky.log_mass),
        "specsfr_tot_p50": np.where(failed, SENTINEL, ssfr),
    }
    tables = {"galSpecInfo": info, "galSpecLine": line, "galSpecIndx": index, "galSpecExtra": extra}
    return {name: _single_precision(columns) for name, columns in tables.items()}


def _single_precision(columns: Columns) -> Columns:
    return {
        name: values.astype(np.float32) if values.dtype == np.float64 else values
        for name, values in columns.items()
    }
