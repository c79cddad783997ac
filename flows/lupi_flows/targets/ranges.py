"""Ranges of a quantity as classes, so that all that is done for classes is done for them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from lupi_catalogs import Recipe
from lupi_core.evaluation.heldout import HeldOut
from lupi_core.inputs import Inputs
from lupi_core.model.contract import Judgement
from lupi_core.shift.classes import recorded
from lupi_core.shift.quantities import recalled
from lupi_core.shift.record import Record
from lupi_flows.errors import LupiError
from lupi_flows.targets.classes import MAX_CLASSES, Classes


@dataclass(frozen=True)
class Ranges(Classes):
    """Each includes its lower edge. The first and the last are open, so every value has one."""

    def name(self, recipe: Recipe) -> str:
        return f"range of {recipe.quantity}"


@dataclass(frozen=True)
class Binned:
    """An estimator of classes that integrates a regressor's densities between edges."""

    regressor: Any
    edges: Sequence[float]
    takes_gaps = True

    @property
    def n_features_in_(self) -> int:
        return int(self.regressor.n_features_in_)

    def judge(self, inputs: Inputs) -> Judgement:
        densities = self.regressor.predict_densities(inputs)
        p = densities.between(self.edges)
        return Judgement(p.argmax(axis=1), p, densities.heaviest())


def in_ranges(edges: Sequence[float], regressor: Any, record: Record | None) -> dict[str, Any]:
    """Give the target, estimator and record of a model whose classes lie between these edges."""
    texts = [f"{edge:.12g}".replace("+", "") for edge in edges]
    rising = np.isfinite(edges).all() and (np.diff(np.array(texts, float)) > 0).all()
    if not (rising and 0 < len(edges) < MAX_CLASSES):
        raise LupiError(
            f"the edges of ranges must be 1 to {MAX_CLASSES - 1} finite numbers, each above the "
            f"one before, and not {', '.join(texts[:8])}{', ...' * (len(texts) > 8)}"
        )
    names = [f"below_{texts[0]}", *map("_to_".join, pairwise(texts)), f"above_{texts[-1]}"]
    if record:
        truth, densities = recalled(record)
        p = densities.between(edges)
        held = HeldOut(np.digitize(truth, np.array(texts, float)), p.argmax(axis=1), p)
        record = replace(record, values=recorded(held))
    return {"target": Ranges(names), "estimator": Binned(regressor, edges), "record": record}
