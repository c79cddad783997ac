"""A prototype model in the terms of the table's own columns."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from pydantic import BaseModel

from lupi_core.arrays import Bools, Floats, Ints
from lupi_core.inputs import Inputs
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
    quantity: list[float] = []  # the 16%, 50% and 84% quantiles of theirs, if that is the target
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
    nearest = decider.judge(data.inputs).nearest
    members = [(nearest == n) & (data.codes == code) for n, code in enumerate(owners)]
    found = _portrait(lambda rows: decider.judge(rows).p, nearest, members, region, data, name)
    for each, code, own in zip(found.prototypes, owners, members, strict=True):
        each.code, each.rows = int(code), round(each.share * n_labelled)
        each.purity = float(own.mean() / each.share) if each.share else None
    return found


def explain_quantity(
    regressor: Any, region: Familiarity, data: Dataset, n_labelled: int, name: Callable[[int], str]
) -> Portrait:
    """As `explain`. A prototype's code is the stratum of its median."""
    nearest = regressor.judge(data.inputs).nearest
    members = [nearest == number for number in range(regressor.maps_.shape[1])]
    # In ranks, so that a few jumps between distant peaks do not decide the relevances.
    values = np.sort(data.y)

    def ranks(rows: Inputs) -> Floats:
        places = np.linspace(0, 1, len(values))
        return np.asarray(np.interp(regressor.predict(rows), values, places))

    found = _portrait(ranks, nearest, members, region, data, name)
    for each, own in zip(found.prototypes, members, strict=True):
        if own.any():
            each.code, each.rows = int(np.median(data.codes[own])), round(each.share * n_labelled)
            each.quantity = np.quantile(data.y[own], [0.16, 0.5, 0.84]).tolist()
    return found


def _portrait(
    respond: Callable[[Inputs], Floats],
    nearest: Any,
    members: list[Bools],
    region: Familiarity,
    data: Dataset,
    name: Callable[[int], str],
) -> Portrait:
    """Describe each prototype by its `members`."""
    X, codes = data.X, data.codes
    shown = np.random.default_rng(0).permutation(len(X))[:_POINTS_SHOWN]
    matrix = _relevance_matrix(respond, region, data.inputs[shown])
    axes = np.zeros((len(matrix), 2))
    axes[:, : len(matrix)] = np.linalg.eigh(matrix).eigenvectors[:, ::-1][:, :2]

    def prototype(number: int, own: Ints) -> Prototype:
        with warnings.catch_warnings(action="ignore"):  # it may have no row, or none with a feature
            typical = np.nanmedian(X[own], axis=0)
        offsets = np.nan_to_num(np.abs(X[own] - typical) / region.spread, nan=3).sum(axis=1)
        return Prototype(
            code=0,
            rows=0,
            share=np.mean(nearest == number),
            typical=[None if np.isnan(value) else value for value in typical],
            examples=[name(row) for row in own[np.argsort(offsets, kind="stable")[:_EXAMPLES]]],
            projected=(region.standardised(typical) @ axes).tolist() if len(own) else None,
        )

    return Portrait(
        relevances=matrix.diagonal().tolist(),
        prototypes=[prototype(*each) for each in enumerate(map(np.flatnonzero, members))],
        points=(region.standardised(X[shown]) @ axes).round(3).tolist(),
        point_codes=codes[shown].tolist(),
    )


def _relevance_matrix(
    respond: Callable[[Inputs], Floats], region: Familiarity, inputs: Inputs
) -> Floats:
    """The mean outer product of the response's slopes in standardised features, of trace 1.

    GMLVQ's own matrices would not do. Regularised, they stay near the identity, and the label
    turns on their differences and on where the prototypes lie.
    """

    def moved(step: Floats) -> Floats:
        return respond(inputs.moved(step)).ravel()

    slopes = np.array([moved(step) - moved(-step) for step in np.diag(_STEP * region.spread)])
    matrix: Floats = slopes @ slopes.T
    return matrix / (matrix.trace() or 1)
