"""Ranking columns by how much GMLVQ uses them."""

import numpy as np

from lupi_core.arrays import Floats, Ints
from lupi_core.lvq import GMLVQ
from lupi_core.scaling import Standardiser


def by_relevance(values: Floats, codes: Ints, seed: int) -> Ints:
    """Return the columns' indices, most relevant first. A missing value counts as the mean."""
    scaled = np.nan_to_num(Standardiser(cap=4).fit_transform(values))
    model = GMLVQ(max_iter=40, tol=0, random_state=seed).fit(scaled, codes)
    # A constant column keeps whatever relevance it started with.
    return np.argsort(-model.relevances_ * scaled.any(axis=0), kind="stable")
