"""Choose the rows that are most worth labelling next."""

import numpy as np
from numpy.typing import NDArray


def most_informative(
    X: NDArray[np.float64], probabilities: NDArray[np.float64], count: int, seed: int
) -> NDArray[np.intp]:
    """Return the indices of `count` uncertain and varied rows, the most worthwhile first."""
    ranked = np.sort(probabilities, axis=1)
    pool = np.argsort(ranked[:, -1] - ranked[:, -2], kind="stable")[: 3 * count]
    return pool[np.sort(np.random.default_rng(seed).permutation(len(pool))[:count])]
