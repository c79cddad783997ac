"""The rows that a regressor learns from."""

from typing import NamedTuple, Self

import numpy as np

from lupi_core.arrays import Bools, Floats, Ints
from lupi_core.inputs import Inputs
from lupi_core.soft.encoder import COPIES_WEIGHT, Encoder
from lupi_core.soft.space import Space

FOLDS = 5
# Noisier copies help few labels as more rows would, but blur what many labels could show. Their
# weight, beside 1 for their row, falls from the first to the second between these many labels.
COPIES_WEIGHTS, COPIES_LABELS = (1.5, 0.6), (200, 2000)
LEAST_NOISE = 1e-3  # as a fraction of the flux
# Whitening brings out slight combinations of features, which it takes many labels a column to use.
WHITENINGS, WHITENING_LABELS = (0.25, 0.45), (200, 600)


class Lesson(NamedTuple):
    """Encoded rows, with NaN for gaps; their scaled targets; and weights that sum to `n_labels`.

    With their noisier copies they count as `evidence` rows. A trial leaves out one of the `folds`,
    and is judged by its `own` rows, which are no copies. It leaves out no row of fold -1.
    """

    X: Floats
    y: Floats
    weights: Floats
    n_labels: float
    evidence: float
    folds: Ints
    own: Bools

    @classmethod
    def of(
        cls,
        encoder: Encoder,
        rows: Inputs,
        y: Floats,
        weights: Floats,
        rng: np.random.Generator,
        folds: Ints | None = None,
        copies: int | None = None,
    ) -> Self:
        """Encode rows. Any noisier copies share their row's weight."""
        X, source, share = encoder.copies(rows, rng, copies)
        total, own = float(weights.sum()), np.arange(len(X)) < len(y)
        # Blocks of a large table, which get one copy each, stand for many labels.
        size = np.inf if copies else np.log(total)
        share[~own] *= np.interp(size, np.log(COPIES_LABELS), COPIES_WEIGHTS) / COPIES_WEIGHT
        share *= weights[source] * len(y) / share.sum() if len(y) else 1
        folds = np.full(len(X), -1) if folds is None else folds[source]
        # Copies of bands without errors have no noise, and so are no further evidence.
        is_noisy = encoder.photometry and encoder.photometry.sky.any()
        evidence = total * (encoder.row_weight if is_noisy else 1)
        return cls(log_noise(X, encoder), y[source], share, total, evidence, folds, own)

    def space(self, rng: np.random.Generator) -> Space:
        power = np.interp(self.n_labels / self.X.shape[1], WHITENING_LABELS, WHITENINGS)
        return Space.of(self.X, self.weights, self.n_labels, rng, float(power))


def log_noise(encoded: Floats, encoder: Encoder) -> Floats:
    """Give each band's noise as a logarithm, in place, so that a line can see a galaxy's size."""
    noise = encoded[:, encoder.n_bands : 2 * encoder.n_bands]
    if noise.size:
        noise[:] = np.log(noise * noise + LEAST_NOISE)
    return encoded


def folds_of(groups: Ints, rng: np.random.Generator) -> Ints:
    """Deal whole groups into folds, unless they are too few."""
    names, which = np.unique(groups, return_inverse=True)
    if len(names) < FOLDS:
        return np.full(len(groups), -1)
    return rng.permutation(len(names))[which] % FOLDS
