"""One trial: a variant fitted on a split's training rows, and its predictions for the test rows."""

import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypedDict, cast

import numpy as np
from numpy.typing import NDArray

from lupi_core.arrays import Bools, Floats
from lupi_core.model.calibration import calibrated, class_scores
from lupi_core.model.familiarity import Familiarity
from lupi_core.model.labeller import Labeller
from lupi_core.protocol.controls import CurvePoint, thinned, under_control
from lupi_core.protocol.dataset import UNLABELLED, Dataset
from lupi_core.protocol.privileged_selection import select_privileged
from lupi_core.protocol.splits import held_out
from lupi_core.protocol.trainer import Fitted, Trainer, Tuning
from lupi_core.protocol.variant import Variant
from lupi_core.seeds import seed_from

_LARGEST_METRIC_KEPT = 40
Matrix = list[list[float]]


@dataclass(frozen=True)
class Split:
    """With the dataset and a variant, all that decides a trial's outcome."""

    number: int
    seed: int = 0  # of the whole study
    test_share: float = 0.25
    tests_gaps: bool = False  # whether rows that lack a feature can be test rows
    select: int | None = None  # how many privileged columns to keep
    use_unlabelled: bool = True
    point: CurvePoint | None = None
    tuning: Tuning = field(default_factory=Tuning)

    def test_rows(self, data: Dataset) -> Bools:
        codes = data.codes if self.tests_gaps else np.where(data.complete, data.codes, UNLABELLED)
        if data.reserved is not None:
            return np.asarray(data.reserved & (codes != UNLABELLED))
        seed = seed_from(self.seed, "split", self.number)
        return held_out(codes, self.test_share, seed, data.group)


class FitRecord(TypedDict):
    parameters: dict[str, Any]
    privileged: list[int]  # the places of the columns that it was given
    rank_error: float  # of its pair percentiles
    seconds: float
    warnings: list[str]


class Outcome(TypedDict):
    """A fit's predictions for the test rows, in order."""

    labels: NDArray[Any]  # small integers, since a study keeps hundreds of these
    probabilities: Floats | None
    metric: tuple[Matrix, Matrix] | None  # the prior, and what a teacher made of it
    fit: FitRecord


class Trials:
    """Runs variants on one division of the rows, sharing what does not depend on the variant.

    The test rows, with their groups and their spectra, are put aside before anything is learned.
    """

    def __init__(self, data: Dataset, split: Split, held: Bools) -> None:
        self.split, self.test = split, data[held]
        self.n_classes = int(data.codes.max()) + 1
        self.seed = seed_from(split.seed, "fit", split.number)
        training = data.without(held if data.reserved is None else held | data.reserved)
        if split.point:
            training = thinned(training, split.point, seed_from(self.seed, split.point.curve))
        self._training = training if split.use_unlabelled else training[training.labelled]
        self._trainers: dict[tuple[object, ...], tuple[Trainer, list[int]]] = {}

    def run(self, variant: Variant) -> Outcome:
        """Tune and fit a variant, and predict the test rows."""
        with _recording() as record:
            trainer, fitted, columns = self._fit(variant, record)
            X = under_control(replace(self.test, Z=self.test.Z[:, columns]), variant.control, 0).X
            if variant.raw or variant.probabilities == "calibrated":
                found = _as_model(trainer, fitted).judge(X)
                labels, probabilities = found.codes, cast(Floats | None, found.probabilities)
            else:
                labels, probabilities = fitted.predict(X), _probabilities(trainer, fitted, X)
            metric = _metric(fitted, trainer.data) if self.split.number == 0 else None
        return Outcome(
            labels=labels.astype(np.int8), probabilities=probabilities, metric=metric, fit=record
        )

    def model(self, variant: Variant) -> tuple[Labeller, FitRecord]:
        """Tune, fit and calibrate a variant. The model does not yet know its columns' names."""
        with _recording() as record:
            trainer, fitted, _ = self._fit(variant, record)
            return _as_model(trainer, fitted), record

    def _fit(self, variant: Variant, record: FitRecord) -> tuple[Trainer, Fitted, list[int]]:
        trainer, columns = self._trainer(variant)
        fitted = trainer.fit(variant)
        record["parameters"] = fitted.parameters
        record["privileged"] = columns if variant.uses_spectra else []
        record["rank_error"] = max((t.rank_error for t in trainer.thresholds.values()), default=0.0)
        return trainer, fitted, columns

    def _trainer(self, variant: Variant) -> tuple[Trainer, list[int]]:
        key = (variant.uses_spectra, variant.treatment, variant.takes_gaps, variant.raw)
        if key not in self._trainers:
            data = self._training if variant.takes_gaps else self._training[self._training.complete]
            if len(np.unique(data.codes[data.labelled])) < self.n_classes:
                raise ValueError("a class has no training row that this variant can use")
            count = self.split.select if variant.uses_spectra else None
            seed = seed_from(self.split.seed, "select", self.split.number)
            columns = select_privileged(data, count, seed)
            Z = data.Z[:, columns]
            if not variant.raw:
                Z[np.isnan(Z).any(axis=1)] = np.nan  # these methods take a spectrum whole
            seed = seed_from(self.seed, variant.treatment)
            treated = under_control(replace(data, Z=Z), variant.treatment, seed)
            self._trainers[key] = Trainer(treated, self.split.tuning, self.seed), columns
        return self._trainers[key]


@contextmanager
def _recording() -> Iterator[FitRecord]:
    record = FitRecord(parameters={}, privileged=[], rank_error=0, seconds=0, warnings=[])
    started = time.perf_counter()
    with warnings.catch_warnings(record=True, action="always") as caught:
        yield record
    record["seconds"] = time.perf_counter() - started
    record["warnings"] = sorted({str(warning.message) for warning in caught})


def _probabilities(trainer: Trainer, fitted: Fitted, X: Floats) -> Floats | None:
    if fitted.variant.probabilities == "own":
        return np.asarray(fitted.classifier.predict_proba(fitted.prepared(X)), dtype=np.float64)
    calibration = trainer.calibration(fitted) if trainer.tuning.goal == "log_loss" else None
    if calibration is None:
        return None
    return calibrated(class_scores(fitted.classifier, fitted.prepared(X)), calibration)


def _as_model(trainer: Trainer, fitted: Fitted) -> Labeller:
    labelled = trainer.data[trainer.data.labelled]
    sizes = np.bincount(labelled.codes, labelled.weight)
    balanced = trainer.tuning.goal == "balanced_error"
    return Labeller(
        features=[f"x{place}" for place in range(labelled.X.shape[1])],
        classes=list(range(len(sizes))),
        scaler=fitted.scaler,
        classifier=fitted.classifier,
        calibration=trainer.calibration(fitted),
        class_values=1 / sizes if balanced else np.ones(len(sizes)),
        familiarity=Familiarity.of(labelled.X),
        raw=fitted.variant.raw,
    )


def _metric(fitted: Fitted, training: Dataset) -> tuple[Matrix, Matrix] | None:
    learned = getattr(getattr(fitted.classifier, "metric_", None), "metric_", None)
    if learned is None or fitted.variant.control or len(learned) > _LARGEST_METRIC_KEPT:
        return None
    from lupi_core.metrics import Whitening

    with warnings.catch_warnings(action="ignore"):
        prior = Whitening().fit(fitted.prepared(training.X[training.labelled])).metric_
    return prior.tolist(), np.asarray(learned).tolist()
