"""The scores that a summary holds. They are fractions, not percentages."""

from typing import Any, NamedTuple, get_args

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from lupi_core.arrays import Floats
from lupi_core.evaluation.heldout import Goal, HeldOut
from lupi_core.evaluation.intervals import Interval
from lupi_core.evaluation.purity import Cut

GOALS: tuple[Goal, ...] = get_args(Goal)


class Scored(NamedTuple):
    """Held-out predictions, beside the prepared file's columns that say which row is which."""

    held: HeldOut
    rows: pa.Table

    @property
    def magnitudes(self) -> Floats:
        if "magnitude" not in self.rows.column_names:
            return np.full(len(self.rows), np.nan)
        return np.asarray(self.rows["magnitude"].to_numpy())


def row_names(rows: pa.Table) -> list[str]:
    """Give each row's ID as text, or else its number."""
    ids = rows["id"].to_pylist() if "id" in rows.column_names else [None] * len(rows)
    numbers = rows["row"].to_pylist()
    return [f"row {n}" if id is None else str(id) for id, n in zip(ids, numbers, strict=True)]


class Scores(BaseModel):
    """A variant's scores on the test rows."""

    error: Interval
    balanced_error: Interval
    confusion: list[list[int]]  # summed over splits; true classes run down
    by_magnitude: list[list[int]]  # rows, then mistakes
    seconds: float
    log_loss: Interval | None = None

    def by(self, goal: Goal) -> Interval:
        found: Interval = getattr(self, goal)
        return found


class Recovery(BaseModel):
    """How well a class is found; None where there are no rows to judge by."""

    purity: Interval | None
    completeness: Interval | None


class ClassScores(Recovery):
    share: float  # of the rows, by their true class
    predicted_share: float  # the mean probability
    cuts: list[Cut]
    by_magnitude: list[Recovery]
    top: Interval | None = None  # its share of the likeliest rows, as many as it has members


class Mistake(BaseModel):
    id: str  # or the row's number
    position: list[str]
    truth: str
    label: str
    probability: float  # of the label
    sky: str | None = None  # a link to a viewer


class ModelScores(BaseModel):
    """The held-out scores of the saved variant, with its labels taken from its probabilities."""

    variant: str
    parameters: dict[str, Any]
    error: float
    balanced_error: float
    confusion: list[list[int]]  # each row once; in format 1, summed over splits
    calibration_error: float
    reliability: list[list[list[float]]]  # by class: rows, summed probability, successes
    rows: int | None = None  # that were scored
    log_loss: float | None = None
    intervals: dict[str, Interval] = {}  # of error, balanced_error and log_loss
    share_error: float | None = None  # with votes, the rms error of their shares
    classes: list[ClassScores] = []
    mistakes: list[Mistake] = []  # the most confident first
    teaching: str | None = None  # how the default model chose to use the spectra
