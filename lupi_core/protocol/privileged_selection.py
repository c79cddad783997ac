"""Choosing privileged columns by how much GMLVQ uses them."""

import warnings

import numpy as np

from lupi_core.arrays import Floats, Ints
from lupi_core.model.scaling import Standardiser
from lupi_core.protocol.dataset import Dataset


def by_relevance(values: Floats, codes: Ints, seed: int) -> Ints:
    """Return the columns' indices, most relevant first. A missing value counts as the mean."""
    from lupi_core.lvq import GMLVQ

    scaled = np.nan_to_num(Standardiser(cap=4).fit_transform(values))
    model = GMLVQ(max_iter=40, tol=0, random_state=seed).fit(scaled, codes)
    # A constant column keeps whatever relevance it started with.
    return np.argsort(-model.relevances_ * scaled.any(axis=0), kind="stable")


def select_privileged(training: Dataset, count: int | None, seed: int) -> list[int]:
    """Return the places of the `count` most relevant privileged columns, or of all."""
    if count is None or count >= training.Z.shape[1]:
        return list(range(training.Z.shape[1]))
    rows = training[training.labelled & ~np.isnan(training.Z).all(axis=1)]
    codes = np.unique(rows.codes, return_inverse=True)[1]
    if not codes.any():
        raise ValueError("fewer than two classes have privileged data, so none can be selected")
    with warnings.catch_warnings(action="ignore"):
        ranked = by_relevance(rows.Z, codes, seed).tolist()
    # Most methods need every chosen column, so pass over one that would halve their rows.
    known, kept = ~np.isnan(rows.Z), list[int]()
    fullest = known.sum(axis=0).max()
    for column in ranked:
        if len(kept) < count and known[:, [*kept, column]].all(axis=1).sum() > fullest / 2:
            kept.append(column)
    return sorted(kept)
