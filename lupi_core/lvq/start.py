"""How many prototypes each class gets, and where they and their maps start."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lupi_core.arrays import Floats, Ints, Labels
from lupi_core.lvq.training import WeightedRows

Counts = int | Sequence[int] | Mapping[Any, int]

_SUBSET_ROWS = 20


def prototype_codes(wanted: Counts, classes: Labels) -> Ints:
    """Return the class of each prototype, as an index into `classes`."""
    names = classes.tolist()
    if isinstance(wanted, Mapping):
        if missing := [name for name in names if name not in wanted]:
            raise ValueError(f"prototypes_per_class gives no count for the classes {missing}")
        counts = [wanted[name] for name in names]
    elif np.ndim(wanted) == 0:
        counts = [wanted] * len(names)  # type: ignore[list-item]
    else:
        counts = np.asarray(wanted).tolist()
        if len(counts) != len(names):
            raise ValueError(
                f"prototypes_per_class has {len(counts)} counts but y has the {len(names)} classes "
                f"{names}; a mapping from class to count also works when a fold lacks a class"
            )
    if not all(isinstance(count, Integral) and count >= 1 for count in counts):
        raise ValueError(f"prototypes_per_class must be whole numbers from 1 up, not {wanted!r}")
    return np.repeat(np.arange(len(names)), counts)


def subset_means(examples: WeightedRows, codes: Ints, rng: np.random.Generator) -> Floats:
    """Start each prototype at the mean of a random subset of its class."""
    prototypes = []
    for code, count in enumerate(np.bincount(codes)):
        members = np.flatnonzero(examples.codes == code)
        weights = examples.weights[members]
        # Large subsets would all have the class's own mean.
        size = len(members) if count == 1 else np.clip(len(members) // count, 1, _SUBSET_ROWS)
        chosen = rng.choice(members, (count, size), p=weights / weights.sum())
        prototypes.append(examples.X[chosen].mean(axis=1))
    return np.concatenate(prototypes)


def leading_map(examples: WeightedRows, rank: int) -> Floats:
    """Start a map as the identity, or, at lower rank, along what best separates the classes."""
    X, codes, weights = examples
    if rank == X.shape[1]:
        return np.eye(rank)
    shares = weights / weights.sum()
    means = np.array(
        [np.average(X[codes == c], 0, shares[codes == c]) for c in range(codes.max() + 1)]
    )
    scatter = means.T @ means + 0.01 * (X.T * shares) @ X
    directions: Floats = np.linalg.eigh(scatter)[1].T[::-1]
    return directions[:rank]


def given_array(name: str, values: ArrayLike, *shapes: tuple[int, ...]) -> Floats:
    array = np.array(values, dtype=np.float64, order="C")
    if array.shape not in shapes:
        raise ValueError(f"{name} has shape {array.shape}, but this fit needs {shapes[0]}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds NaN or infinity")
    return array
