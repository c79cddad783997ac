"""A prototype model in the terms of the table's own columns."""

import warnings
from collections.abc import Callable

import numpy as np
from pydantic import BaseModel

from lupi_core.arrays import Floats
from lupi_core.inputs import Inputs
from lupi_core.model.contract import Estimator
from lupi_core.model.decider import Decider
from lupi_core.model.familiarity import Familiarity
from lupi_core.protocol.dataset import Dataset

_POINTS_SHOWN = 1500
_EXAMPLES = 3
_STEP = 0.1  # standard deviations; wide enough that many rows cross a sharp boundary


class Prototype(BaseModel):
    """A prototype, as the labelled rows that are nearest to it."""

    code: int
    rows: int
    share: float  # of all labelled rows
    purity: float | None = None  # the share of them that are of its class
    typical: list[float | None]  # the medians of those that are
    examples: list[str] = []  # the IDs of the few that are closest to those medians
    projected: list[float] | None = None


class Portrait(BaseModel):
    """What a model learned: the features that it responds to, and its prototypes."""

    relevances: list[float]
    prototypes: list[Prototype]
    points: list[list[float]] = []  # some rows, in the two directions of strongest response
    point_codes: list[int] = []


def explain(
    decider: Decider,
    region: Familiarity,
    data: Dataset,
    n_labelled: int,
    name: Callable[[int], str],
) -> Portrait | None:
    """Describe a classifier by a sample of its `n_labelled` rows. Without prototypes, give None.

    `name` gives the ID of a row of `data`.
    """
    if (owners := decider.classifier.prototype_labels_) is None:
        return None
    X, codes = data.X, data.codes
    shown = np.random.default_rng(0).permutation(len(X))[:_POINTS_SHOWN]
    matrix = _relevance_matrix(decider, region, data.inputs[shown])
    axes = np.zeros((len(matrix), 2))
    axes[:, : len(matrix)] = np.linalg.eigh(matrix).eigenvectors[:, ::-1][:, :2]
    nearest = decider.judge(data.inputs).nearest

    def prototype(number: int, code: int) -> Prototype:
        won = np.flatnonzero(nearest == number)
        own, share = won[codes[won] == code], len(won) / len(X)
        with warnings.catch_warnings(action="ignore"):  # it may have no row, or none with a feature
            typical = np.nanmedian(X[own], axis=0)
        offsets = np.nan_to_num(np.abs(X[own] - typical) / region.spread, nan=3).sum(axis=1)
        return Prototype(
            code=code,
            rows=round(share * n_labelled),
            share=share,
            purity=len(own) / len(won) if len(won) else None,
            typical=[None if np.isnan(value) else value for value in typical],
            examples=[name(row) for row in own[np.argsort(offsets, kind="stable")[:_EXAMPLES]]],
            projected=(region.standardised(typical) @ axes).tolist() if len(own) else None,
        )

    return Portrait(
        relevances=matrix.diagonal().tolist(),
        prototypes=[prototype(*each) for each in enumerate(owners)],
        points=(region.standardised(X[shown]) @ axes).round(3).tolist(),
        point_codes=codes[shown].tolist(),
    )


def _relevance_matrix(estimator: Estimator, region: Familiarity, inputs: Inputs) -> Floats:
    """The mean outer product of the probabilities' slopes in standardised features, of trace 1.

    GMLVQ's own matrices would not do. Regularised, they stay near the identity, and the label
    turns on their differences and on where the prototypes lie.
    """

    def moved(step: Floats) -> Floats:
        return estimator.judge(inputs.moved(step)).p.ravel()

    slopes = np.array([moved(step) - moved(-step) for step in np.diag(_STEP * region.spread)])
    matrix: Floats = slopes @ slopes.T
    return matrix / (matrix.trace() or 1)
