"""Figures from a model of format 1 or 2, whose record can allow only for a change of mix."""

from typing import Any

import numpy as np
import pyarrow as pa

from lupi_core.arrays import Floats
from lupi_core.evaluation.purity import Cut
from lupi_core.model.familiarity import UNFAMILIAR_SHARE
from lupi_core.shift.bounds import Bounds
from lupi_core.shift.classes import Adaptation
from lupi_flows.errors import LupiError
from lupi_flows.intake.rows_file import inputs_in
from lupi_flows.model.labeller import Labeller

TRAIN_AGAIN = "train it again, or run `lupi evaluate --recalibrate` on labelled rows new to it"
NO_RECORD = f"This model, of format 1, has no held-out record; {TRAIN_AGAIN}."
_NOTABLE_MOVE = 0.1  # of a feature's mean, in standard deviations


class StoredFigures:
    """Gives what `ClassFigures` does, but no error, and nothing unless its assumption `fits`."""

    def __init__(self, model: Labeller, rows: pa.Table) -> None:
        inputs, self._record = inputs_in(rows), model.record
        self._names, self._adapted = list(map(str, model.classes)), False
        size = sum(model.origin["class_sizes"])
        # With n training rows, at least 1 / n of new rows lie beyond the limit that those set.
        expected = max(UNFAMILIAR_SHARE, 1 / max(size, 1)) * len(rows)
        self.differs = bool(model.familiarity.excludes(inputs.values).sum() > 5 * expected + 3)
        if self._record is None:
            self.fits = False
            self.difference = NO_RECORD
            if self.differs:
                self.difference = f"This table is unlike the training set. {self.difference}"
            return
        p, response = model.estimator.judge(inputs).p, self._record.response
        *shares, misfit = response.shares(response.tally(p))
        self._ratios = np.array(shares).clip(1e-6) / response.mix
        self._shares = Bounds(*shares)
        self._mixed = bool(((self._ratios[1] > 1) | (self._ratios[2] < 1)).any())
        moved = _moved(model.familiarity.standardised(inputs.values), p @ self._ratios[0], size)
        # A recalibrated model's record is of other rows than those that its region describes.
        self.differs = misfit or ((self.differs or moved) and "recalibrated_on" not in model.origin)
        self.fits = not self.differs
        self.difference = (
            "This table differs from the labelled rows in more than its mix of classes, which a "
            f"model of format 2 cannot allow for, so no figure is given; {TRAIN_AGAIN}."
            if self.differs
            else "This model, of format 2, assumes that each class looks as it did in training."
        )

    def stated(self) -> dict[str, Any]:
        found = {"withheld": not self.fits, "differs": self.differs, "difference": self.difference}
        shares = dict(zip(self._names, self._shares.each(), strict=True)) if self.fits else {}
        return found | {"shares": shares}

    def adapt(self, balanced: bool) -> Adaptation:
        if not self.fits:
            raise LupiError(self.difference)
        self._adapted = True
        return Adaptation(np.log(self._ratios[0].clip(0.01)) * self._mixed, balanced)

    def cuts(self, code: int) -> list[Cut]:
        if not self.fits:
            return []
        if self._adapted:
            raise LupiError(f"a model of format 2 takes --pure or --adapt, not both; {TRAIN_AGAIN}")
        # A change of mix multiplies the odds of a member by at least this.
        value, low, high = self._ratios if self._mixed else np.ones_like(self._ratios)
        factors = {
            "purity": value[code] / np.delete(value, code).max(),
            "least_purity": low[code] / np.delete(high, code).max(),
        }
        return [
            cut.model_copy(update={n: _scaled(getattr(cut, n), f) for n, f in factors.items()})
            for cut in self._record.purity.cuts(code)
        ]


def _scaled(share: float, odds: float) -> float:
    return float(share * odds / (share * odds + 1 - share))


def _moved(standardised: Floats, ratios: Floats, n_labels: int) -> bool:
    """Tell whether a feature's mean has moved, once the rows are weighted back to the old mix."""
    weights = 1 / ratios.clip(0.05)
    weights /= weights.sum()
    chance = 3.5 * np.sqrt(weights @ weights + 1 / max(n_labels, 1))
    return bool(abs(weights @ standardised.clip(-5, 5)).max() > max(_NOTABLE_MOVE, chance))
