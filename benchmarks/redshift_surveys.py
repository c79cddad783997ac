"""The real redshift surveys, their fixed splits, and scores of densities on a grid."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.integrate import cumulative_trapezoid, trapezoid

from benchmarks.surveys import DATA

# Each survey's bands, and the one that stands for brightness.
BANDS = {
    "vipers": ("u g r i z", "i"),
    "sdss_main": ("u g r i z", "r"),
    "jwst": ("f435w f606w f814w f090w f115w f150w f200w f277w f356w f410m f444w", "f277w"),
}
MOST_TRAINING_ROWS = 6000


class Galaxies(NamedTuple):
    """Magnitudes or fluxes with NaN where unobserved, their errors, and redshifts."""

    values: np.ndarray
    errors: np.ndarray
    redshift: np.ndarray
    reference: int
    are_fluxes: bool

    def take(self, rows: np.ndarray | slice) -> "Galaxies":
        return Galaxies(*(part[rows] for part in self[:3]), *self[3:])

    def colours(self) -> np.ndarray:
        """Return one magnitude, the colours, and the logarithms of the errors in magnitude."""
        mags, errors = self.values, self.errors
        if self.are_fluxes:
            mags = -1.0857 * (np.arcsinh(self.values / (2 * errors)) + np.log(errors))
            errors = errors / np.hypot(self.values, 2 * errors)
        return np.column_stack([mags[:, self.reference], -np.diff(mags), np.log(errors + 1e-3)])


def galaxies(name: str) -> tuple[Galaxies, Galaxies]:
    """Return training rows in random order, and the quarter of a survey that is for testing."""
    table = pd.read_parquet(DATA / f"redshifts/{name}.parquet").replace(-99, np.nan)
    if "class" in table:
        table = table[table["class"] == "GALAXY"]
    table = table.sample(frac=1, random_state=0)
    bands = BANDS[name][0].split()
    columns = (table[names].to_numpy(float) for names in (bands, [f"{b}_err" for b in bands]))
    redshift = table["redshift"].to_numpy(float)
    rows = Galaxies(*columns, redshift, bands.index(BANDS[name][1]), name == "jwst")
    cut = 3 * len(table) // 4
    return rows.take(slice(min(cut, MOST_TRAINING_ROWS))), rows.take(slice(cut, None))


def scatter(predicted: np.ndarray, truth: np.ndarray) -> float:
    """Return 1.4826 times the median absolute deviation of dz / (1 + z)."""
    errors = (predicted - truth) / (1 + truth)
    return 1.4826 * np.median(np.abs(errors - np.median(errors)))


def grid_scores(grid: np.ndarray, pdf: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Score densities on a grid. Every method is scored by this, and not by its own code."""
    cdf = cumulative_trapezoid(pdf, grid, initial=0)
    median = np.array([np.interp(0.5, row, grid) for row in cdf])
    at_truth = np.array([np.interp(z, grid, row) for z, row in zip(truth, pdf, strict=True)])
    return {
        "scatter": scatter(median, truth),
        "scatter of the mode": scatter(grid[pdf.argmax(axis=1)], truth),
        "outliers": np.mean(np.abs(median - truth) > 0.15 * (1 + truth)),
        "CDE loss": np.mean(trapezoid(pdf**2, grid) - 2 * at_truth),
        "CRPS": np.mean(trapezoid((cdf - (grid >= truth[:, None])) ** 2, grid)),
    }


def grid_for(train: Galaxies) -> np.ndarray:
    """Return a grid that resolves the narrowest densities."""
    return np.expm1(np.linspace(0, np.log1p(1.2 * train.redshift.max()), 2000))
