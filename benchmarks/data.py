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
