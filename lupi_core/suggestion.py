"""Choose the rows that are most worth labelling next."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lupi_core.arrays import Floats
from lupi_core.soft.scaling import Scaling

# The pool is a draw by doubt, not the most doubtful rows: where classes overlap, labels from the
# boundary alone leave the probabilities too flat.
POOL_PER_ROW, SMALLEST_POOL = 20, 100
# In scaled features. An outlier is no more worth a label for lying farther out than this.
REACH = 3


def most_informative(
    X: ArrayLike, probabilities: ArrayLike, count: int, seed: int
) -> NDArray[np.intp]:
    """Return rows that are uncertain and unlike each other, the most worthwhile first.

    A row's doubt is 1 less the margin between its two likeliest classes. Each is drawn with a
    chance that grows as the square of its doubt and of its distance from those already drawn, as
    in k-means++.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_features)
        The candidates' raw features, with NaN for missing ones.
    probabilities : array-like of shape (n_rows, n_classes)
        The current model's class probabilities for them.
    count : int
        How many rows to return. If there are fewer, all are returned.
    seed : int
        Seeds the draws.

    Returns
    -------
    ndarray of shape (min(count, n_rows),)
        Distinct indices into `X`.

    Examples
    --------
    >>> probabilities = [[1.0, 0.0], [0.5, 0.5], [0.0, 1.0]]
    >>> most_informative([[-2.0], [0.0], [2.0]], probabilities, count=1, seed=0).tolist()
    [1]
    """
    rows, chances = np.asarray(X, float), np.asarray(probabilities, float)
    if rows.ndim != 2 or chances.ndim != 2 or len(rows) != len(chances) or chances.shape[1] < 2:
        raise ValueError(
            "X and probabilities must be tables of the same rows, with at least two classes, "
            f"but their shapes are {rows.shape} and {chances.shape}"
        )
    if not np.all((chances >= 0) & (chances <= 1)):
        raise ValueError("probabilities must lie between 0 and 1")
    if count < 0:
        raise ValueError(f"count must be at least 0, not {count}")

    return varied_draw(rows, doubt_of(chances) ** 2, count, np.random.default_rng(seed))


def doubt_of(probabilities: Floats) -> Floats:
    """Give 1 less the margin between each row's two likeliest classes."""
    second, first = np.sort(probabilities, axis=1)[:, -2:].T
    return np.asarray(1 - (first - second))


def varied_draw(
    rows: Floats, weights: Floats, count: int, rng: np.random.Generator
) -> NDArray[np.intp]:
    """Draw in proportion to the weights, and to the squared distance from the rows drawn."""
    # The largest weight over an exponential variate is a draw in proportion to the weights.
    worth = (weights + 1e-30) / rng.exponential(size=len(rows))
    pool = np.argsort(-worth)[: max(SMALLEST_POOL, POOL_PER_ROW * count)]
    scaled = Scaling.of(rows[pool], np.ones(len(pool)))(rows[pool])
    points = np.nan_to_num(scaled).clip(-REACH, REACH).astype(np.float32)
    lengths = np.vecdot(points, points)
    worth = worth[pool]
    apart = np.full(len(pool), np.finfo(np.float32).max)
    chosen = np.empty(min(count, len(pool)), np.intp)
    for place in range(len(chosen)):
        chosen[place] = pick = np.argmax(worth * np.maximum(apart, 1e-6))
        worth[pick] = -1
        np.minimum(apart, lengths + lengths[pick] - 2 * (points @ points[pick]), out=apart)
    return pool[chosen]
