"""The purity of held-out rows, against a threshold on a class's probability."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import BaseModel

from lupi_core.arrays import Floats
from lupi_core.evaluation.heldout import HeldOut
from lupi_core.evaluation.intervals import ALPHA, design_effect, proportion

THRESHOLDS = np.r_[0:50:5, 50:100:2, 99, 99.5, 99.8, 99.9] / 100


class Cut(BaseModel):
    """The rows whose probability of a class is at least `threshold`."""

    threshold: float
    purity: float
    least_purity: float  # with 95% confidence
    completeness: float


@dataclass
class PurityCurves:
    """Purity and completeness against threshold, each of shape (n_classes, n_thresholds).

    A class's lower bounds hold at all thresholds at once with 95% confidence (Bonferroni), so
    they still hold for a threshold that was chosen by looking at them.
    """

    thresholds: Floats
    purity: Floats
    least_purity: Floats
    completeness: Floats

    @classmethod
    def of(cls, held: HeldOut) -> Self:
        purity, least, completeness = np.zeros((3, held.p.shape[1], len(THRESHOLDS)))
        bare = HeldOut(held.truth, held.labels, weight=held.weight, group=held.group)
        for code, probabilities in enumerate(held.p.T):
            class_weight, effect = held.weights[held.truth == code].sum(), None
            for place, threshold in enumerate(THRESHOLDS):
                sample = bare[probabilities >= threshold]
                if not (len(sample) and class_weight):
                    break
                members = sample.truth == code
                # With no mistake the design effect is undefined, so take the wider sample's.
                effect = design_effect(sample, members) or effect
                found = proportion(sample, members, ALPHA / len(THRESHOLDS), effect)
                purity[code, place], least[code, place] = found.mean, found.low
                completeness[code, place] = min(sample.weights[members].sum() / class_weight, 1)
        return cls(THRESHOLDS, purity, least, completeness)

    def cuts(self, code: int) -> list[Cut]:
        return [
            Cut(
                threshold=self.thresholds[place],
                purity=self.purity[code, place],
                least_purity=self.least_purity[code, place],
                completeness=self.completeness[code, place],
            )
            for place in np.flatnonzero(self.completeness[code])
        ]
