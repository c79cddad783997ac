"""Reducing wide privileged data, such as spectra, to a few columns, without labels."""

from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.utils.extmath import randomized_svd

from lupi_core.arrays import Floats, Ints
from lupi_core.soft.screening import FALSE_ALARM, chances_unrelated

WIDE = 40  # more columns than this are reduced
MOST_FACTORS = 12
FITTED_ROWS = 3000
ROUNDS = 4
LEAST_SEEN = 0.1  # the share of the columns that a row needs
# In spreads: values are compressed beyond the first, as lines need, and clipped at the second.
KNEE, FARTHEST = 2.0, 8.0
LEAST_NOISE = 0.05
BLOCK_VALUES = 500_000


class Factors(NamedTuple):
    """A factor analysis: principal components, with each column in units of its own noise.

    Attributes
    ----------
    centre, spread : ndarray of shape (n_columns,)
        Robust, so that a few bad values move nothing.
    mean, noise : ndarray of shape (n_columns,)
        Of the standardised values.
    loadings : ndarray of shape (n_factors, n_columns)
        In units of the noise.
    """

    centre: Floats
    spread: Floats
    mean: Floats
    noise: Floats
    loadings: Floats

    @classmethod
    def of(cls, values: Floats) -> Self:
        """Fit by EM, in which each round fills the gaps from the last round's factors."""
        values = values[_sample(values)].astype(np.float32)
        centre, spread = _centre_and_spread(values)
        scaled, seen = _standardised(values, centre, spread), np.isfinite(values)
        counts = seen.sum(axis=0, dtype=np.float32).clip(1)
        mean, noise = scaled.sum(axis=0) / counts, np.ones_like(centre)
        filled = scaled = (scaled - mean) * seen
        n_rows, width = values.shape
        count = int(np.clip(n_rows // 5, 1, min(MOST_FACTORS, width)))
        if n_rows < 2:
            return cls(centre, spread, mean, noise, np.zeros((1, width), np.float32))
        for done in range(1, ROUNDS + 1):
            left, sizes, axes = randomized_svd(filled / noise, count, n_iter=2, random_state=0)
            # Pure noise gives singular values up to this sum (Marchenko & Pastur 1967).
            real = max(1, int((sizes > 1.1 * (n_rows**0.5 + width**0.5)).sum()))
            if done < ROUNDS:
                model = (left * sizes)[:, :real] @ (axes * noise)[:real]
                residuals = (scaled - model) * seen
                noise = np.sqrt((residuals**2).sum(axis=0) / counts).clip(LEAST_NOISE)
                filled = model + residuals
        return cls(centre, spread, mean, noise, (axes * sizes[:, None])[:real] / n_rows**0.5)

    def __call__(self, values: Floats) -> Floats:
        """Return each row's posterior mean factors, given the values that it has, or NaN."""
        count, width = self.loadings.shape
        products = (self.loadings[:, None] * self.loadings).reshape(-1, width).T
        factors, size = np.full((len(values), count), np.nan), 1 + BLOCK_VALUES // width
        for start in range(0, len(values), size):
            block: Any = values[start : start + size].astype(np.float32)
            seen = np.isfinite(block)
            scaled = (_standardised(block, self.centre, self.spread) - self.mean) * seen
            precisions = (seen @ products).reshape(-1, count, count) + np.eye(count)
            found = np.linalg.solve(
                precisions, (scaled @ (self.loadings / self.noise).T)[..., None]
            )
            enough = seen.mean(axis=1) >= LEAST_SEEN
            factors[start : start + size][enough] = found[enough, :, 0]
        return factors


class Narrowing(NamedTuple):
    """Keeps a few privileged columns whole. Of many, it keeps those that the features predict.

    If those are still many, their factors stand in for them. Spectra always give way to theirs.
    """

    columns: Ints
    of_columns: Factors | None
    of_spectra: Factors | None

    @classmethod
    def of(cls, X: Floats, privileged: Floats, spectra: Floats | None = None) -> Self:
        """Fit to training rows."""
        columns = np.arange(privileged.shape[1])
        if len(columns) > WIDE and len(rows := _sample(privileged)):
            values = privileged[rows]
            scaled = _standardised(values, *_centre_and_spread(values))
            chances = chances_unrelated(X[rows], scaled)
            columns = np.flatnonzero(chances < FALSE_ALARM / len(chances))
            columns = columns if len(columns) else chances.argsort()[:1]
        of_columns = Factors.of(privileged[:, columns]) if len(columns) > WIDE else None
        return cls(columns, of_columns, None if spectra is None else Factors.of(spectra))

    def __call__(self, privileged: Floats, spectra: Floats | None = None) -> Floats:
        kept = privileged[:, self.columns]
        parts = [self.of_columns(kept) if self.of_columns else kept]
        if self.of_spectra and spectra is not None:
            parts.append(self.of_spectra(spectra))
        return np.hstack(parts)


def narrowed(X: Floats, privileged: Floats) -> Floats:
    return Narrowing.of(X, privileged)(privileged)


def _sample(values: Floats) -> Ints:
    rows = np.flatnonzero(~np.isnan(values).all(axis=1))
    return np.sort(np.random.default_rng(0).permutation(rows)[:FITTED_ROWS])


def quantiles_of_rows(values: Floats, levels: list[float]) -> Floats:
    """Return (n_levels, n_rows), ignoring NaN. NumPy's own loops over the rows in Python."""
    ordered, counts = np.sort(values, axis=1), (~np.isnan(values)).sum(axis=1)
    return np.asarray(ordered[np.arange(len(values)), np.outer(levels, counts).astype(int)])


def _centre_and_spread(values: Floats) -> tuple[Floats, Floats]:
    padded = np.vstack([values, np.full_like(values, np.nan, shape=values.shape[1])])  # if empty
    least, low, centre, high, most = quantiles_of_rows(padded.T, [0, 0.16, 0.5, 0.84, 0.99999])
    spread = np.where(high > low, high - low, most - least) / 2
    return np.nan_to_num(centre), np.where(spread > 0, spread, np.inf)


def _standardised(values: Floats, centre: Floats, spread: Floats) -> Floats:
    """A gap becomes 0."""
    with np.errstate(over="ignore", invalid="ignore"):
        scaled = ((values - centre) / (KNEE * spread)).clip(-1e6, 1e6)
    scaled[np.isnan(scaled)] = 0
    size = np.abs(scaled)
    # NumPy vectorises the logarithm, but not arcsinh.
    curved = np.minimum(KNEE * np.log(size + np.sqrt(size * size + 1)), FARTHEST)
    return np.asarray(np.copysign(curved, scaled))
