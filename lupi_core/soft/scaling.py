"""Robust arcsinh scaling of each feature, against outliers and strong skew."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from lupi_core.arrays import Floats
from lupi_core.compiling.standalone import call

run = partial(call, "lupi_core.soft.row_kernels")

LEVELS = (np.arange(100) + 0.5) / 100
# A feature is nearly linear within this many spreads of its median, and logarithmic beyond.
KNEE = 2.0
# A warp must change this share of a feature's variance. Milder ones would only spoil linear
# relations between features, such as the colours that magnitudes hold.
LEAST_CHANGE = 0.15
# Scaled values are clipped to this.
FARTHEST = 12.0


class Scaling(NamedTuple):
    """Scales each feature to ``gain * arcsinh((x - centre) / width) + shift``.

    Every attribute has shape (n_features,).
    """

    centre: Floats
    width: Floats
    gain: Floats
    shift: Floats

    @classmethod
    def of(cls, X: Floats, weights: Floats) -> "Scaling":
        """Choose each feature's curve from its quantiles, ignoring NaN."""
        return cls(*np.array([_curve(column, weights) for column in X.T]).T.copy())

    def __call__(self, X: Floats) -> Floats:
        """Return the scaled features. NaN stays NaN."""
        rows = np.ascontiguousarray(X.T, float)
        if len(rows) != len(self.centre):
            raise ValueError(f"X has {len(rows)} features, not {len(self.centre)}")
        run("scale", rows, np.array(self, float), int(FARTHEST), scaled := np.empty_like(rows))
        return scaled.T


def _curve(column: Floats, weights: Floats) -> tuple[float, float, float, float]:
    seen = ~np.isnan(column)
    values = np.clip(column[seen], -1e300, 1e300)
    if not len(values) or values.min() == values.max():
        return 0, 1, 0, 0
    quantiles = np.quantile(values, LEVELS, weights=weights[seen], method="inverted_cdf")
    spread = (quantiles[84] - quantiles[15]) / 2
    # Long tails widen the spread, but only so far, since they may be outliers.
    spread = np.clip((quantiles[97] - quantiles[2]) / 4, spread, 3 * spread)
    if spread < 1e-300:
        # Most rows share one value, as in a flag.
        return quantiles[50], max(np.ptp(values), 1e-300), KNEE, 0
    # The first curve is the default. The rest are Johnson SU curves, which can undo skew.
    centres = np.repeat(quantiles[[50, 0, 2, 5, 10, 25, 74, 89, 94, 97, 99]], 7)
    widths = np.tile(KNEE * spread / 4.0 ** np.arange(7), 11)
    with np.errstate(over="ignore"):
        curves = np.arcsinh(np.clip((quantiles - centres[:, None]) / widths[:, None], -1e15, 1e15))
    standard = (curves - curves.mean(axis=1, keepdims=True)) / curves.std(axis=1, keepdims=True)
    best = (standard @ ndtri(LEVELS)).argmax()
    if 1 - np.mean(standard[best] * standard[0]) ** 2 < LEAST_CHANGE:
        return centres[0], widths[0], KNEE, 0
    gain = 1 / curves[best].std()
    return centres[best], widths[best], gain, -gain * curves[best].mean()
