"""Simulated rows of the paper's shape."""

import numpy as np


def simulated_rows(n: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return 13 features, three unequal overlapping classes, and 8 privileged columns."""
    shape, rng = np.random.default_rng(0), np.random.default_rng(seed + 1)
    y = rng.choice(3, n, p=[0.6, 0.35, 0.05])
    hidden = 1.3 * shape.normal(size=(3, 5))[y] + rng.normal(size=(n, 5))
    X = hidden @ shape.normal(size=(5, 13)) + rng.normal(size=(n, 13))
    Z = hidden @ shape.normal(size=(5, 8)) + 0.3 * rng.normal(size=(n, 8))
    return (X - X.mean(axis=0)) / X.std(axis=0), y, Z


def simulated_spectra(hidden: np.ndarray, n_pixels: int, seed: int = 0) -> np.ndarray:
    """Return simulated spectra of galaxies whose age, activity and dispersion are `hidden`.

    They vary in brightness, dust and noise. They have sky lines, cosmic rays and masked runs.
    """
    rng, x = np.random.default_rng(seed), np.linspace(0, 1, n_pixels, dtype=np.float32)
    age, activity, dispersion = np.tanh(hidden.T[:, :, None] / 2).astype(np.float32)
    dust, brightness, noise = np.exp(rng.normal(0, [[0.5], [1], [0.3]], (3, len(hidden)))).astype(
        "f"
    )

    def lines(*centres: float, width: float) -> np.ndarray:
        return sum(np.exp(-(((x - centre) / width) ** 2) / 2) for centre in centres)

    flux = (1 - (0.35 + 0.2 * age) * (x < 0.12)) * np.exp(0.3 * (age + dust[:, None]) * (x - 0.5))
    flux += np.exp(2 * activity) * lines(0.05, 0.33, 0.38, 0.85, width=0.001)
    flux -= (0.25 + 0.15 * dispersion) * lines(0.1, 0.11, 0.43, 0.65, width=0.003)
    sky = 0.1 + lines(0.55, 0.77, 0.9, 0.95, width=0.002)
    flux += noise[:, None] * sky * rng.standard_normal(flux.shape, np.float32)
    flux *= 1e-17 * brightness[:, None]
    rows = np.arange(len(flux))
    flux[rows, rng.integers(n_pixels, size=len(flux))] *= 1000
    for bad in (np.nan, 0, -9999):
        start = rng.random((len(flux), 1))
        flux[(x > start) & (x < start + 0.02)] = bad
    return flux
