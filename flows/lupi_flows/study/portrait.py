"""A prototype model in the terms of the table's own columns."""

from typing import Any

import numpy as np
from pydantic import BaseModel

from lupi_core import KnowledgeTransfer, Labeller, TransformedBasis
from lupi_core.arrays import Floats
from lupi_flows.study.training import Sample

_POINTS_SHOWN = 1500
_STEP = 0.1  # standard deviations; wide enough that many rows cross a sharp boundary


class Prototype(BaseModel):
    code: int
    position: list[float]  # in the features' own units
    rows: int  # training rows for which it is the nearest
    purity: float | None  # the share of them that are of its class
    typical: list[float] | None  # their medians
    projected: list[float]


class Portrait(BaseModel):
    relevances: list[float]
    prototypes: list[Prototype]
    points: list[list[float]]  # some training rows in the two leading eigen-directions
    point_codes: list[int]

    def brief(self, features: list[str]) -> dict[str, Any]:
        """What a model file keeps, for `lupi inspect`."""
        return {
            "relevances": dict(zip(features, self.relevances, strict=True)),
            "prototypes": [
                p.model_dump(include={"code", "rows", "position"}) for p in self.prototypes
            ],
        }


def portray(labeller: Labeller, labelled: Sample) -> Portrait | None:
    model, scaler = labeller.prototype_model, labeller.scaler
    if model is None:
        return None
    positions = model.prototypes_[:, : labelled.X.shape[1]]
    if isinstance(labeller.classifier, TransformedBasis):
        teacher = labeller.classifier.metric_.estimator
        if not isinstance(teacher, KnowledgeTransfer):
            positions = model.prototypes_ @ np.linalg.pinv(teacher.components_).T

    shown = labelled[np.random.default_rng(0).permutation(len(labelled.X))[:_POINTS_SHOWN]]
    matrix = _relevance_matrix(labeller, shown.X)
    axes = np.zeros((len(matrix), 2))
    axes[:, : len(matrix)] = np.linalg.eigh(matrix).eigenvectors[:, ::-1][:, :2]
    nearest = labeller.assess(labelled.X).nearest
    prototypes = []
    for number, code in enumerate(model.prototype_labels_):
        won = labelled[np.asarray(nearest == number)]
        prototypes.append(
            Prototype(
                code=code,
                position=(positions[number] * scaler.scale_ + scaler.mean_).tolist(),
                rows=len(won.X),
                purity=(won.codes == code).mean() if len(won.X) else None,
                typical=np.median(won.X, axis=0).tolist() if len(won.X) else None,
                projected=(positions[number] @ axes).tolist(),
            )
        )
    return Portrait(
        relevances=matrix.diagonal().tolist(),
        prototypes=prototypes,
        points=(scaler.transform(shown.X) @ axes).round(4).tolist(),
        point_codes=shown.codes.tolist(),
    )


def _relevance_matrix(labeller: Labeller, X: Floats) -> Floats:
    """The mean outer product of the probabilities' slopes in standardised features, of trace 1.

    GMLVQ's own matrices would not do. Regularised, they stay near the identity, and the label
    turns on their differences and on where the prototypes lie.
    """
    steps = np.diag(_STEP * labeller.scaler.scale_)
    slopes = np.array(
        [(labeller.predict_proba(X + s) - labeller.predict_proba(X - s)).ravel() for s in steps]
    )
    matrix: Floats = slopes @ slopes.T
    return matrix / (matrix.trace() or 1)
