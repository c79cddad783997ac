"""One trial: a variant fitted on a split's training rows, and its predictions for the test rows."""

import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypedDict

import numpy as np

from lupi_core.arrays import Bools
from lupi_core.inputs import Inputs
from lupi_core.model.contract import Estimator, Judgement
from lupi_core.model.scaled import Scaled
from lupi_core.protocol.controls import Thinning, thinned, under_control
from lupi_core.protocol.dataset import UNLABELLED, Dataset
from lupi_core.protocol.privileged_selection import select_privileged
from lupi_core.protocol.search import Parameters
from lupi_core.protocol.splits import held_out
from lupi_core.protocol.trainer import Trainer, Tuning
from lupi_core.protocol.variant import Variant
from lupi_core.seeds import seed_from
from lupi_core.soft.narrowing import Narrowing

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
    point: Thinning | None = None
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
    teaching: str | None  # how a method that may do without them chose to use them
    rank_error: float  # of its pair percentiles
    seconds: float
    warnings: list[str]


class Outcome(TypedDict):
    """A fit's predictions for the test rows, in order."""

    judged: Judgement
    metric: tuple[Matrix, Matrix] | None  # the prior, and what a teacher made of it
    fit: FitRecord


class Trials:
    """Runs variants on one division of the rows, sharing what does not depend on the variant.

    The test rows, with their groups and their spectra, are put aside before anything is learned.
    """

    def __init__(self, data: Dataset, split: Split, held: Bools) -> None:
        self.split, self.test = split, data[held]
        self.n_classes = int(data.codes.max()) + 1 if data.quantity is None else 1
        self.seed = seed_from(split.seed, "fit", split.number)
        training = data.without(held if data.reserved is None else held | data.reserved)
        if split.point:
            training = thinned(training, split.point, seed_from(self.seed, split.point.curve))
        self._training = training if split.use_unlabelled else training[training.labelled]
        self._trainers: dict[tuple[object, ...], tuple[Trainer, list[int], Narrowing]] = {}

    def run(self, variant: Variant) -> Outcome:
        """Tune and fit a variant, and predict the test rows."""
        with _recording() as record:
            (trainer, classifier), test = self._fit(variant, record), self.test
            if variant.control == "sees-spectra":
                _, columns, narrowing = self._trainer(variant)
                Z = narrowing(test.Z[:, columns], test.spectra)
                test = under_control(replace(test, Z=Z), variant.control, 0)
            judged = _judged(trainer, variant, classifier, record["parameters"], test.inputs)
            first = self.split.number == 0 and not variant.control
            metric = _metric(classifier, trainer.data) if first and variant.teacher else None
        return Outcome(judged=judged, metric=metric, fit=record)

    def estimator(self, variant: Variant) -> tuple[Estimator, FitRecord]:
        """Tune, fit and calibrate a variant."""
        with _recording() as record:
            trainer, classifier = self._fit(variant, record)
            return trainer.calibrated(variant, classifier, record["parameters"]), record

    def _fit(self, variant: Variant, record: FitRecord) -> tuple[Trainer, Any]:
        trainer, columns, _ = self._trainer(variant)
        classifier, record["parameters"] = trainer.fit(variant)
        record["privileged"] = columns if variant.uses_spectra else []
        record["teaching"] = getattr(classifier, "teaching_", None)
        record["rank_error"] = max((t.rank_error for t in trainer.thresholds.values()), default=0.0)
        return trainer, classifier

    def _trainer(self, variant: Variant) -> tuple[Trainer, list[int], Narrowing]:
        key = (variant.uses_spectra, variant.treatment, variant.takes_gaps)
        if key not in self._trainers:
            data = self._training if variant.takes_gaps else self._training[self._training.complete]
            if len(np.unique(data.codes[data.labelled])) < self.n_classes:
                raise ValueError("a class has no training row that this variant can use")
            count = self.split.select if variant.uses_spectra else None
            seed = seed_from(self.split.seed, "select", self.split.number)
            columns = select_privileged(data, count, seed)
            Z, narrowing = data.Z[:, columns], Narrowing(np.arange(0), None, None)
            if variant.uses_spectra:
                narrowing = Narrowing.of(data.X, Z, data.spectra)
                Z = narrowing(Z, data.spectra)
            if not variant.takes_gaps:
                Z[np.isnan(Z).any(axis=1)] = np.nan  # these methods take a spectrum whole
            seed = seed_from(self.seed, variant.treatment)
            treated = under_control(replace(data, Z=Z, spectra=None), variant.treatment, seed)
            self._trainers[key] = Trainer(treated, self.split.tuning, self.seed), columns, narrowing
        return self._trainers[key]


@contextmanager
def _recording() -> Iterator[FitRecord]:
    record = FitRecord(
        parameters={}, privileged=[], teaching=None, rank_error=0, seconds=0, warnings=[]
    )
    started = time.perf_counter()
    with warnings.catch_warnings(record=True, action="always") as caught:
        yield record
    record["seconds"] = time.perf_counter() - started
    record["warnings"] = sorted({str(warning.message) for warning in caught})


def _judged(
    trainer: Trainer, variant: Variant, classifier: Any, parameters: Parameters, inputs: Inputs
) -> Judgement:
    """Predict compactly, since a study keeps hundreds of predictions."""
    if trainer.data.quantity is not None:
        if variant.probabilities == "none":
            return Judgement(classifier.predict(inputs).astype(float))
        judged: Judgement = classifier.judge(inputs)
        return replace(judged, nearest=None)
    if variant.probabilities == "calibrated":
        found = trainer.calibrated(variant, classifier, parameters).judge(inputs)
        return Judgement(found.labels.astype(np.int8), found.p)
    p = None
    if variant.probabilities == "own":
        p = classifier.probabilities_and_nearest(inputs)[0]
    elif trainer.tuning.goal == "log_loss":
        p = trainer.calibrated(variant, classifier, parameters).judge(inputs).p
    return Judgement(classifier.predict(inputs).astype(np.int8), p)


def _metric(scaled: Scaled, training: Dataset) -> tuple[Matrix, Matrix] | None:
    learned = getattr(scaled.classifier.metric_, "metric_", None)
    if learned is None or len(learned) > _LARGEST_METRIC_KEPT:
        return None
    from lupi_core.metrics import Whitening

    with warnings.catch_warnings(action="ignore"):
        prior = Whitening().fit(scaled.standardised(training.X[training.labelled])).metric_
    return prior.tolist(), np.asarray(learned).tolist()
