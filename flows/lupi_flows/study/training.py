"""Tuning and fitting on training rows. Nothing here is ever given a test row."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.frozen import FrozenEstimator

from lupi_core import Labeller
from lupi_core.arrays import Bools, Floats, Ints
from lupi_core.calibration import class_scores, fit_calibration
from lupi_core.evaluation import scores
from lupi_core.evaluation.search import Parameters, candidates, halve
from lupi_core.evaluation.splits import UNLABELLED, fold_numbers, shuffled_within
from lupi_core.labeller import Familiarity
from lupi_core.routing import fit_with
from lupi_core.scaling import Standardiser
from lupi_flows.fingerprint import digest, seed_from
from lupi_flows.study.settings import Goal
from lupi_flows.study.variants import Context, Control, Part, Thresholds, Variant


@dataclass(frozen=True)
class Sample:
    """Features X, class codes (-1 for none) and privileged columns Z (a row of NaN for none)."""

    X: Floats
    codes: Ints
    Z: Floats

    def __getitem__(self, rows: Bools | Ints) -> "Sample":
        return Sample(self.X[rows], self.codes[rows], self.Z[rows])

    @property
    def labelled(self) -> Bools:
        labelled: Bools = self.codes != UNLABELLED
        return labelled

    def under(self, control: Control, seed: int) -> "Sample":
        """Treat the spectra as a control asks. A shuffle keeps which rows have one."""
        if control == "sees-spectra":
            return replace(self, X=np.hstack([self.X, self.Z]))
        if not control:
            return self
        groups = self.codes if control == "shuffled-in-class" else self.labelled.astype(np.int64)
        groups = np.where(np.isnan(self.Z).any(axis=1), -2, groups)
        return replace(self, Z=self.Z[shuffled_within(groups, seed)])


class Search(NamedTuple):
    """How parameters are chosen. A budget of 1 keeps the defaults."""

    budget: int
    folds: int
    goal: Goal
    fixed: Parameters


class Fitted(NamedTuple):
    scaler: Standardiser
    classifier: Any

    def scaled(self, X: Floats) -> Floats:
        # Only a reference that sees spectra meets missing values; it gets the mean.
        return np.nan_to_num(self.scaler.transform(X))

    def predict(self, X: Floats) -> Ints:
        return np.asarray(self.classifier.predict(self.scaled(X)))


class Trainer:
    """Fits variants on one sample. Variants that ask for the same teacher share one fit of it."""

    def __init__(
        self, sample: Sample, search: Search, seed: int, thresholds: Thresholds | None = None
    ) -> None:
        self.sample, self.search, self.seed, self.thresholds = sample, search, seed, thresholds
        self.class_sizes = np.bincount(sample.codes[sample.labelled])
        self._teachers: dict[str, Any] = {}

    @cached_property
    def _fold_numbers(self) -> Ints:
        return fold_numbers(self.sample.codes, self._n_folds, seed_from(self.seed, "folds"))

    @property
    def _n_folds(self) -> int:
        return min(self.search.folds, int(self.class_sizes.sum()))

    def tune(self, variant: Variant) -> Parameters:
        """Return the parameters that validation prefers."""
        choices = self._candidates(variant)

        def validate(candidate: int, fold: int) -> Ints:
            held = self.sample[self._fold_numbers == fold]
            predicted = self._fit_without(fold, variant, choices[candidate]).predict(held.X)
            return scores.confusion(held.codes, predicted, len(self.class_sizes))

        return choices[
            halve(len(choices), self._n_folds, validate, getattr(scores, self.search.goal))
        ]

    def _candidates(self, variant: Variant) -> list[Parameters]:
        """Draw each part's candidates by its name, so that variants and controls try the same."""
        budget, drawn = self.search.budget, []
        for part in variant.parts:
            fixed = {key: value for key, value in self.search.fixed.items() if key in part.default}
            grids = [{k: v for k, v in grid.items() if k not in fixed} for grid in part.grids]
            drawn.append(
                candidates(part.default | fixed, grids, budget, seed_from(self.seed, part.name))
            )
        joined = [
            {key: value for part in drawn for key, value in part[place % len(part)].items()}
            for place in range(budget)
        ]
        return list({digest(choice): choice for choice in joined}.values())

    def _fit_without(self, fold: int, variant: Variant, parameters: Parameters) -> Fitted:
        with warnings.catch_warnings():
            # A candidate that struggles will lose; only the final fit's warnings are news.
            warnings.simplefilter("ignore")
            return self.fit(variant, parameters, fold)

    def fit(self, variant: Variant, parameters: Parameters, fold: int | None = None) -> Fitted:
        """Fit on all rows, or on those outside a validation fold."""
        rows = self.sample if fold is None else self.sample[self._fold_numbers != fold]
        labelled = rows[rows.labelled]
        scaler = Standardiser(variant.cap, variant.joint_scale).fit(labelled.X)
        given = rows if variant.learner.uses_unlabelled else labelled
        context = Context(
            seed=self.seed,
            class_sizes=np.bincount(labelled.codes),
            n_rows=len(given.X),
            n_features=labelled.X.shape[1],
            class_weight="balanced" if self.search.goal == "balanced_error" else None,
            thresholds=self.thresholds,
        )
        classifier = variant.learner.build(parameters, context)
        if part := variant.teacher:
            own = {key: parameters[key] for key in part.default}
            key = digest(part.name, own, scaler.get_params(), fold)
            if key not in self._teachers:
                self._teachers[key] = _teach(part, own, context, rows, scaler)
            if self._teachers[key] is not None:
                classifier = variant.join(FrozenEstimator(self._teachers[key]), classifier)
        spectra = None
        if variant.learner.uses_spectra:
            spectra = Standardiser().fit_transform(given.Z)
        fitted = Fitted(scaler, classifier)
        fit_with(classifier, fitted.scaled(given.X), given.codes, privileged=spectra)
        return fitted

    def calibrate(self, variant: Variant, parameters: Parameters, fitted: Fitted) -> Labeller:
        """Give a fit probabilities, from the scores that its like gave to held-out folds."""
        held_scores, truths = [], []
        for fold in range(self._n_folds):
            held = self.sample[self._fold_numbers == fold]
            other = self._fit_without(fold, variant, parameters)
            held_scores.append(class_scores(other.classifier, other.scaled(held.X)))
            truths.append(held.codes)
        balanced = self.search.goal == "balanced_error"
        return Labeller(
            features=[],
            classes=list(range(len(self.class_sizes))),
            scaler=fitted.scaler,
            classifier=fitted.classifier,
            calibration=fit_calibration(np.vstack(held_scores), np.concatenate(truths)),
            class_values=1 / self.class_sizes if balanced else np.ones(len(self.class_sizes)),
            familiarity=Familiarity.of(self.sample.X[self.sample.labelled]),
        )


def _teach(
    part: Part, parameters: Parameters, context: Context, rows: Sample, scaler: Standardiser
) -> Any:
    teacher = part.build(parameters, context)
    if teacher is None:
        return None
    if not part.uses_unlabelled:
        rows = rows[rows.labelled]
    spectra = rows.Z if part.uses_spectra else None
    return teacher.fit(scaler.transform(rows.X), rows.codes, privileged=spectra)
