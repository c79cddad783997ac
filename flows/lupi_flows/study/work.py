"""What a worker does: fit arms on one split of the prepared rows, and score them."""

import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel

from lupi_core import Labeller, Whitening
from lupi_core.arrays import Bools, Floats
from lupi_core.evaluation.relevance import by_relevance
from lupi_core.evaluation.scores import confusion, reliability
from lupi_core.evaluation.splits import UNLABELLED, with_fewer_labels
from lupi_flows.errors import LupiError
from lupi_flows.fingerprint import seed_from
from lupi_flows.study.arms import Arm
from lupi_flows.study.portrait import Portrait, portray
from lupi_flows.study.rows import ALL_ROWS, load_rows, training_column
from lupi_flows.study.training import Fitted, Sample, Search, Trainer
from lupi_flows.study.variants import Thresholds

_LARGEST_METRIC_SHOWN = 40


class Point(NamedTuple):
    """A point of a curve: a share of the spectra, or a number of labels."""

    curve: Literal["spectra", "labels"]
    value: float


@dataclass(frozen=True)
class Setup:
    """With the rows, all that decides the outcome of an arm."""

    split: int
    seed: int
    privileged: list[int]
    thresholds: Thresholds | None
    search: Search
    magnitude_edges: list[float]
    point: Point | None = None
    hidden_teach: bool = True  # whether rows stay when the point hides their labels


class Probabilities(BaseModel):
    """How the calibrated model did on the test rows."""

    confusion: list[list[int]]
    of_likeliest: list[list[float]]
    by_class: list[list[list[float]]]


class Outcome(BaseModel):
    confusion: list[list[int]]
    parameters: dict[str, Any]
    seconds: float
    warnings: list[str]
    by_magnitude: list[list[int]]  # rows, then mistakes
    probabilities: Probabilities | None = None
    metric: tuple[list[list[float]], list[list[float]]] | None = None  # before and after


def select_privileged(path: str, split: int, seed: int, count: int) -> list[int]:
    """Choose the privileged columns that GMLVQ finds most relevant among the training rows."""
    rows = load_rows(path)
    chosen = rows.training[training_column(split)].to_numpy() & ~np.isnan(rows.Z).all(axis=1)
    codes = np.unique(rows.codes[chosen], return_inverse=True)[1]
    if not codes.any():
        raise LupiError("fewer than two classes have privileged data, so none can be selected")
    with warnings.catch_warnings(action="ignore"):
        ranked = by_relevance(rows.Z[chosen], codes, seed).tolist()
    # A row needs every chosen column, so pass over one that would halve the rows with spectra.
    known, kept = ~np.isnan(rows.Z[chosen]), list[int]()
    fullest = known.sum(axis=0).max()
    for column in ranked:
        if len(kept) < count and known[:, [*kept, column]].all(axis=1).sum() > fullest / 2:
            kept.append(column)
    return sorted(kept)


def _divide(path: str, setup: Setup) -> tuple[Sample, Sample, Floats]:
    """Return the rows to learn from, the test rows, and the test rows' magnitudes."""
    rows = load_rows(path)
    Z = rows.Z[:, setup.privileged]
    Z[np.isnan(Z).any(axis=1)] = np.nan
    test = (rows.codes != UNLABELLED) & ~rows.training[training_column(setup.split)].to_numpy()
    everything = Sample(rows.X, rows.codes, Z)
    return _thinned(everything[~test], setup), everything[test], rows.magnitudes[test]


def _thinned(sample: Sample, setup: Setup) -> Sample:
    """Every point of a curve uses one seed, so that smaller samples lie inside larger ones."""
    if setup.point is None:
        return sample
    seed = seed_from(setup.seed, setup.point.curve)
    if setup.point.curve == "labels":
        fewer = replace(sample, codes=with_fewer_labels(sample.codes, int(setup.point.value), seed))
        return fewer if setup.hidden_teach else fewer[fewer.labelled]
    ranks = np.random.default_rng(seed).permutation(len(sample.Z))
    lost = ranks >= round(setup.point.value * len(ranks))
    return replace(sample, Z=np.where(lost[:, None], np.nan, sample.Z))


@contextmanager
def _watching(arm: Arm, setup: Setup) -> Iterator[list[warnings.WarningMessage]]:
    """Collect a fit's warnings, and name it if it fails."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            yield caught
        except Exception as error:
            where = "all rows" if setup.split == ALL_ROWS else f"split {setup.split}"
            raise LupiError(
                f"{arm} failed on {where}: {str(error) or type(error).__name__}"
            ) from error


def evaluate(path: str, setup: Setup, arms: list[tuple[Arm, bool]]) -> list[Outcome]:
    """Tune, fit and score arms that treat the spectra alike; the flag asks for probabilities."""
    train, test, magnitudes = _divide(path, setup)
    treatment = arms[0][0].spectra
    sample = train.under(treatment, seed_from(setup.seed, treatment))
    trainer = Trainer(sample, setup.search, setup.seed, setup.thresholds)
    X_test = test.under(treatment, 0).X
    outcomes = []
    for arm, wants_probabilities in arms:
        recipe, started = arm.recipe, time.perf_counter()
        with _watching(arm, setup) as caught:
            parameters = trainer.tune(recipe)
            fitted = trainer.fit(recipe, parameters)
            probabilities = None
            if wants_probabilities or recipe.calibrated:
                labeller = trainer.calibrate(recipe, parameters, fitted)
                probabilities = _score_probabilities(labeller, test)
            predicted = (
                labeller.assess(X_test).codes if recipe.calibrated else fitted.predict(X_test)
            )
        outcomes.append(
            Outcome(
                confusion=confusion(test.codes, predicted, len(trainer.class_sizes)).tolist(),
                parameters=parameters,
                seconds=time.perf_counter() - started,
                warnings=sorted({str(warning.message) for warning in caught}),
                by_magnitude=_by_magnitude(magnitudes, predicted != test.codes, setup),
                probabilities=probabilities,
                metric=_metric(fitted, train) if setup.split == 0 and not arm.control else None,
            )
        )
    return outcomes


def _score_probabilities(labeller: Labeller, test: Sample) -> Probabilities:
    found = labeller.assess(test.X)
    p, n_classes = found.probabilities, len(labeller.classes)
    return Probabilities(
        confusion=confusion(test.codes, found.codes, n_classes).tolist(),
        of_likeliest=reliability(p.max(axis=1), p.argmax(axis=1) == test.codes).tolist(),
        by_class=[reliability(p[:, c], test.codes == c).tolist() for c in range(n_classes)],
    )


def _by_magnitude(magnitudes: Floats, wrong: Bools, setup: Setup) -> list[list[int]]:
    if not setup.magnitude_edges:
        return []
    groups = (magnitudes, magnitudes[wrong])
    return [np.histogram(group, setup.magnitude_edges)[0].tolist() for group in groups]


def _metric(fitted: Fitted, train: Sample) -> tuple[list[list[float]], list[list[float]]] | None:
    learned = getattr(getattr(fitted.classifier, "metric_", None), "metric_", None)
    if learned is None or len(learned) > _LARGEST_METRIC_SHOWN:
        return None
    with warnings.catch_warnings(action="ignore"):
        prior = Whitening().fit(fitted.scaled(train.X[train.labelled])).metric_
    return prior.tolist(), learned.tolist()


def fit_model(path: str, setup: Setup, arm: Arm) -> tuple[Labeller, Portrait | None]:
    """Tune, fit and calibrate on every row."""
    train, _, _ = _divide(path, setup)
    trainer = Trainer(train, setup.search, setup.seed, setup.thresholds)
    with _watching(arm, setup):
        parameters = trainer.tune(arm.recipe)
        labeller = trainer.calibrate(arm.recipe, parameters, trainer.fit(arm.recipe, parameters))
        labeller.origin = {"variant": arm.variant, "parameters": parameters}
        return labeller, portray(labeller, train[train.labelled])
