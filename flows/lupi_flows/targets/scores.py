"""The scores that a summary holds. They are fractions, not percentages."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from lupi_core.arrays import Floats
from lupi_core.evaluation.heldout import Goal, HeldOut
from lupi_core.evaluation.intervals import Interval
from lupi_core.evaluation.purity import Cut

GOALS: tuple[Goal, ...] = ("error", "balanced_error", "log_loss")  # of classes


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

    error: Interval | None = None
    balanced_error: Interval | None = None
    confusion: list[list[int]] = []  # summed over splits; true classes run down
    by_magnitude: list[list[int]] = []  # rows, then mistakes
    seconds: float
    log_loss: Interval | None = None
    crps: Interval | None = None
    scatter: Interval | None = None
    outliers: Interval | None = None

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


class Band(BaseModel):
    """A quantity's scores between two magnitudes, or two predicted values."""

    low: float
    high: float
    rows: int
    scores: dict[str, Interval]


class Miss(BaseModel):
    id: str
    truth: float
    predicted: Interval  # the median, and the central 95%
    multimodal: bool


class QuantityScores(BaseModel):
    redshift: bool  # whether errors are divided by 1 + z
    outlier: float  # the error beyond which a row is one
    unit: str
    by_magnitude: list[Band]
    by_prediction: list[Band]
    pit: list[float]  # its density, in equal bins
    points: list[list[float]]  # some rows' truths, and their medians
    worst: list[Miss]


class ModelScores(BaseModel):
    """The held-out scores of the saved variant. Those of another kind of target are empty."""

    variant: str
    parameters: dict[str, Any]
    error: float | None = None
    balanced_error: float | None = None
    confusion: list[list[int]] = []  # each row once; in format 1, summed over splits
    calibration_error: float | None = None
    reliability: list[list[list[float]]] = []  # by class: rows, summed probability, successes
    rows: int | None = None  # that were scored
    log_loss: float | None = None
    intervals: dict[str, Interval] = {}  # of each score that is a mean or a median
    share_error: float | None = None  # with votes, the rms error of their shares
    classes: list[ClassScores] = []
    mistakes: list[Mistake] = []  # the most confident first
    teaching: str | None = None  # how the default model chose to use the spectra
    bias: float | None = None
    scatter: float | None = None
    outliers: float | None = None
    crps: float | None = None
    cde_loss: float | None = None
    coverage_68: float | None = None
    coverage_95: float | None = None
    quantity: QuantityScores | None = None
