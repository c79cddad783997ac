"""A prototype model in the terms of the table's own columns."""

import warnings
from typing import NamedTuple

import numpy as np

from lupi_core.arrays import Floats, Ints
from lupi_core.model.labeller import Labeller
from lupi_core.protocol.dataset import Dataset

_POINTS_SHOWN = 1500
_EXAMPLES = 3
_STEP = 0.1  # standard deviations; wide enough that many rows cross a sharp boundary


class Prototype(NamedTuple):
    """A prototype, as the labelled rows that are nearest to it."""

    code: int
    rows: int
    purity: float | None  # the share of them that are of its class
    typical: Floats | None  # the medians of those that are
    examples: Ints  # the places of the few that are closest to those medians
    projected: Floats | None


class Explanation(NamedTuple):
    relevances: Floats
    prototypes: list[Prototype]
    points: Floats  # some rows in the two directions to which the probabilities respond most
    point_codes: Ints


def explain(model: Labeller, data: Dataset) -> Explanation | None:
    """Describe a model by its labelled rows. One with no prototypes gives None."""
    if model.prototype_model is None:
        return None
    places = np.flatnonzero(data.labelled & ~model.unusable(data.X))
    X, codes = data.X[places], data.codes[places]
    shown = np.random.default_rng(0).permutation(len(X))[:_POINTS_SHOWN]
    matrix = _relevance_matrix(model, X[shown])
    axes = np.zeros((len(matrix), 2))
    axes[:, : len(matrix)] = np.linalg.eigh(matrix).eigenvectors[:, ::-1][:, :2]
    nearest = model.judge(X).nearest
    prototypes = []
    for number, code in enumerate(model.prototype_model.prototype_labels_):
        won = np.flatnonzero(nearest == number)
        own = won[codes[won] == code]
        if not len(own):
            purity = 0.0 if len(won) else None
            prototypes.append(Prototype(int(code), len(won), purity, None, places[own], None))
            continue
        with warnings.catch_warnings(action="ignore"):  # all of them may lack a feature
            typical = np.nanmedian(X[own], axis=0)
        offsets = np.nan_to_num(np.abs(X[own] - typical) / model.spread, nan=3)
        examples = places[own[np.argsort(offsets.sum(axis=1), kind="stable")[:_EXAMPLES]]]
        projected = model.standardised(typical[None])[0] @ axes
        prototypes.append(
            Prototype(int(code), len(won), len(own) / len(won), typical, examples, projected)
        )
    points = model.standardised(X[shown]) @ axes
    return Explanation(matrix.diagonal(), prototypes, points, codes[shown])


def _relevance_matrix(model: Labeller, X: Floats) -> Floats:
    """The mean outer product of the probabilities' slopes in standardised features, of trace 1.

    GMLVQ's own matrices would not do. Regularised, they stay near the identity, and the label
    turns on their differences and on where the prototypes lie.
    """
    slopes = np.array(
        [
            (model.judge(X + step).probabilities - model.judge(X - step).probabilities).ravel()
            for step in np.diag(_STEP * model.spread)
        ]
    )
    matrix: Floats = slopes @ slopes.T
    return matrix / (matrix.trace() or 1)
