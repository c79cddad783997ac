"""A prototype model in the terms of the table's own columns."""

from typing import Any

import numpy as np
from pydantic import BaseModel

from lupi_core import KnowledgeTransfer, Labeller, TransformedBasis
from lupi_flows.study.training import Sample

_POINTS_SHOWN = 1500


class Prototype(BaseModel):
    code: int
    position: list[float]  # in the features' own units
    rows: int  # training rows for which it is the nearest
    purity: float | None  # the share of them that are of its class
    typical: list[float] | None  # their medians
    projected: list[float]


class Portrait(BaseModel):
    relevances: list[float]  # of the features, then of any estimated privileged columns
    prototypes: list[Prototype]
    points: list[list[float]]  # some training rows in the two leading eigen-directions
    point_codes: list[int]

    def brief(self, features: list[str], privileged: list[str]) -> dict[str, Any]:
        """What a model file keeps, for `lupi inspect`."""
        names = features + [f"{name} (estimated)" for name in privileged]
        return {
            "relevances": dict(zip(names, self.relevances, strict=False)),
            "prototypes": [
                p.model_dump(include={"code", "rows", "position"}) for p in self.prototypes
            ],
        }


def portray(labeller: Labeller, labelled: Sample) -> Portrait | None:
    model = labeller.prototype_model
    if model is None:
        return None
    positions, matrix = model.prototypes_[:, : labelled.X.shape[1]], model.lambda_
    if isinstance(labeller.classifier, TransformedBasis):
        teacher = labeller.classifier.metric_.estimator
        if not isinstance(teacher, KnowledgeTransfer):
            positions = model.prototypes_ @ np.linalg.pinv(teacher.components_).T
            matrix = teacher.components_.T @ matrix @ teacher.components_
    positions = positions * labeller.scaler.scale_ + labeller.scaler.mean_

    values, vectors = np.linalg.eigh(model.lambda_)
    axes = np.zeros((len(values), 2))
    axes[:, : len(values)] = (vectors * np.sqrt(values.clip(0)))[:, ::-1][:, :2]
    nearest = labeller.assess(labelled.X).nearest
    prototypes = []
    for number, code in enumerate(model.prototype_labels_):
        won = labelled[np.asarray(nearest == number)]
        prototypes.append(
            Prototype(
                code=code,
                position=positions[number].tolist(),
                rows=len(won.X),
                purity=(won.codes == code).mean() if len(won.X) else None,
                typical=np.median(won.X, axis=0).tolist() if len(won.X) else None,
                projected=(model.prototypes_[number] @ axes).tolist(),
            )
        )
    shown = labelled[np.random.default_rng(0).permutation(len(labelled.X))[:_POINTS_SHOWN]]
    return Portrait(
        relevances=(matrix.diagonal() / matrix.trace()).tolist(),
        prototypes=prototypes,
        points=(labeller.basis(shown.X) @ axes).round(4).tolist(),
        point_codes=shown.codes.tolist(),
    )
