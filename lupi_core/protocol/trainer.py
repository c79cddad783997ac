"""Tuning and fitting on training rows. Nothing here is ever given a test row."""

import hashlib
import warnings
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from lupi_core.arrays import Floats, Ints
from lupi_core.evaluation.heldout import Goal
from lupi_core.evaluation.scores import confusion, error_of
from lupi_core.inputs import Inputs
from lupi_core.model.calibration import out_of_fold_calibration
from lupi_core.model.contract import Estimator
from lupi_core.model.decider import Decider
from lupi_core.model.scaled import Scaled
from lupi_core.model.scaling import Standardiser
from lupi_core.protocol.dataset import Dataset
from lupi_core.protocol.search import Parameters, candidates, halve
from lupi_core.protocol.splits import fold_numbers
from lupi_core.protocol.thresholds import PERCENTILE_NAMES, pair_thresholds
from lupi_core.protocol.variant import FitContext, Method, Thresholds, Variant
from lupi_core.routing import fit_with, takes
from lupi_core.seeds import digest, seed_from

_FIRST_RUNS: dict[str, Any] = {}
_MOST_FIRST_RUNS = 1_000  # each is a few kilobytes


@dataclass(frozen=True)
class Tuning:
    """How parameters are chosen. A budget of 1 keeps the defaults."""

    budget: int = 1
    folds: int = 5
    goal: Goal = "error"
    fixed: Parameters = field(default_factory=dict)
    exact_up_to: int = 50_000  # rows; beyond, pair percentiles come from `sample_pairs`
    sample_pairs: int = 1_000_000


class Trainer:
    """Fits variants on one dataset. Variants that ask for the same teacher share one fit of it."""

    def __init__(self, data: Dataset, tuning: Tuning, seed: int) -> None:
        if data.weight is not None:
            # Weights sum to their effective sample size (Kish), so that a fit is no surer than its
            # rows allow. An unlabelled row may have none, and then gets the average.
            known = data.weight[data.labelled] / data.weight[data.labelled].max()
            scale = known.sum() / (known @ known)
            scaled = data.weight / data.weight[data.labelled].max() * scale
            data = replace(data, weight=np.nan_to_num(scaled, nan=known.mean() * scale))
        self.data, self.tuning, self.seed = data, tuning, seed
        self.class_sizes = np.bincount(data.codes[data.labelled])
        self.thresholds: dict[tuple[bool, float], Thresholds] = {}
        self._teachers: dict[str, Any] = {}

    @cached_property
    def _folds(self) -> Ints:
        seed = seed_from(self.seed, "folds")
        return fold_numbers(self.data.codes, self.tuning.folds, seed, self.data.group)

    def _held(self, fold: int) -> Dataset:
        return self.data[(self._folds == fold) & self.data.labelled]

    def fit(self, variant: Variant) -> tuple[Any, Parameters]:
        """Fit a classifier of raw inputs on all rows, with the parameters that validate best."""
        choices, n_classes = self._candidates(variant), len(self.class_sizes)

        def validate(candidate: int, fold: int) -> Floats:
            held = self._held(fold)
            predicted = self._fit_without(fold, variant, choices[candidate], True).predict(
                held.inputs
            )
            return confusion(held.codes, predicted, n_classes, held.weight)

        chosen = 0
        if len(choices) > 1:
            balanced = self.tuning.goal == "balanced_error"
            n_folds = int(self._folds.max()) + 1
            chosen = halve(len(choices), n_folds, validate, lambda c: error_of(c, balanced))
        return self._fit(variant, choices[chosen], None), choices[chosen]

    def calibrated(self, variant: Variant, classifier: Any, parameters: Parameters) -> Estimator:
        """Finish a fit as a model's estimator. Scores become probabilities, learned out of fold."""

        def scores_without(fold: int) -> Floats:
            other: Scaled = self._fit_without(fold, variant, parameters, False)
            return other.scores(self._held(fold).inputs)

        data = self.data
        if data.quantity is not None:
            return cast(Estimator, classifier)
        if isinstance(classifier, Scaled):
            folds = np.where(data.labelled, self._folds, -1)
            calibration = out_of_fold_calibration(scores_without, folds, data.codes, data.weight)
            classifier = replace(classifier, calibration=calibration)
        labelled = data[data.labelled]
        sizes = np.bincount(labelled.codes, labelled.weight)
        balanced = self.tuning.goal == "balanced_error"
        return Decider(classifier, 1 / sizes if balanced else np.ones(len(sizes)))

    def _candidates(self, variant: Variant) -> list[Parameters]:
        """Draw each method's candidates by its name, so that variants and controls try the same."""
        budget, drawn = self.tuning.budget, []
        for method in variant.methods:
            fixed = {k: v for k, v in self.tuning.fixed.items() if k in method.default}
            grids = [{k: v for k, v in grid.items() if k not in fixed} for grid in method.grids]
            seed = seed_from(self.seed, method.name)
            drawn.append(candidates(method.default | fixed, grids, budget, seed))
        joined = [
            {key: value for own in drawn for key, value in own[place % len(own)].items()}
            for place in range(budget)
        ]
        return list({digest(choice): choice for choice in joined}.values())

    def _fit_without(
        self, fold: int, variant: Variant, parameters: Parameters, validating: bool
    ) -> Any:
        # Suppress warnings from validation fits; only the final fit's concern the user.
        with warnings.catch_warnings(action="ignore"):
            return self._fit(variant, parameters, fold, validating)

    def _fit(
        self, variant: Variant, parameters: Parameters, fold: int | None, validating: bool = False
    ) -> Any:
        rows = self.data if fold is None else self.data[self._folds != fold]
        labelled = rows[rows.labelled]
        sizes = np.bincount(labelled.codes, minlength=len(self.class_sizes))
        if rows.quantity is None and not sizes.all():
            raise ValueError("a class has too few rows, or groups, to be in more than one fold")
        given = rows if variant.learner.uses_unlabelled else labelled
        context = FitContext(
            seed=self.seed,
            class_sizes=sizes,
            n_rows=len(given),
            n_features=labelled.X.shape[1],
            n_privileged=labelled.Z.shape[1],
            class_weight="balanced" if self.tuning.goal == "balanced_error" else None,
            validating=validating,
            thresholds=partial(
                self._shared_thresholds, bool(variant.scaler and variant.scaler.jointly)
            ),
        )
        classifier = variant.learner.build(parameters, context)
        if variant.scaler is None:
            metadata = _metadata(
                classifier, given, given.Z if variant.learner.uses_spectra else None
            )
            return fit_with(classifier, given.inputs, given.y, **metadata)
        scaler = clone(variant.scaler).fit(labelled.X)
        if validating and variant.joined_by == "extension":
            classifier = _first_run(
                classifier, scaler.transform(given.X), given.codes, given.weight
            )
        if method := variant.teacher:
            own = {key: parameters[key] for key in method.default}
            key = digest(method.name, own, scaler.get_params(), fold)
            if key not in self._teachers:
                self._teachers[key] = _teach(method, own, context, rows, scaler)
            classifier = _joined(variant, FrozenEstimator(self._teachers[key]), classifier)
        scaled = Scaled(scaler, classifier)
        Z = Standardiser().fit_transform(given.Z) if variant.learner.uses_spectra else None
        X = scaled.standardised(given.inputs)
        fit_with(classifier, X, given.y, **_metadata(classifier, given, Z))
        return scaled

    def _shared_thresholds(self, joint_scale: bool, shrinkage: float) -> Thresholds:
        if (key := (joint_scale, shrinkage)) not in self.thresholds:
            tuning, labelled = self.tuning, self.data[self.data.labelled]
            fixed = [tuning.fixed[name] for name in PERCENTILE_NAMES if name in tuning.fixed]
            X = Standardiser(jointly=joint_scale).fit_transform(labelled.X)
            scaled = replace(labelled, inputs=Inputs(X))
            self.thresholds[key] = pair_thresholds(
                scaled, fixed, tuning.exact_up_to, tuning.sample_pairs, shrinkage
            )
        return self.thresholds[key]


def _first_run(gmlvq: Any, X: Floats, codes: Ints, weight: Floats | None) -> Any:
    """Fit GMLVQ without spectra, as every extended variant and control of a split does alike."""
    content = [
        hashlib.sha256(np.ascontiguousarray(a).data).hexdigest()
        for a in (X, codes, weight)
        if a is not None
    ]
    key = digest(gmlvq.get_params(), content)
    if key not in _FIRST_RUNS:
        if len(_FIRST_RUNS) >= _MOST_FIRST_RUNS:
            del _FIRST_RUNS[next(iter(_FIRST_RUNS))]
        _FIRST_RUNS[key] = fit_with(gmlvq, X, codes, sample_weight=weight)
    return FrozenEstimator(_FIRST_RUNS[key])


def _metadata(classifier: Any, given: Dataset, privileged: Floats | None) -> dict[str, Any]:
    """What a classifier's `fit` gets besides the features and the labels."""
    metadata: dict[str, Any] = {"privileged": privileged}
    if given.group is not None and takes(classifier, "groups"):
        metadata["groups"] = given.group
    if given.votes is not None and takes(classifier, "shares"):
        metadata |= {"shares": given.shares, "sample_weight": given.evidence}
    elif given.weight is not None and takes(classifier, "sample_weight"):
        metadata["sample_weight"] = given.weight
    elif given.weight is not None:
        warnings.warn("this method is fitted unweighted, and scored with the weights", stacklevel=1)
    return metadata


def _teach(
    method: Method, parameters: Parameters, context: FitContext, rows: Dataset, scaler: Standardiser
) -> Any:
    if not method.uses_unlabelled:
        rows = rows[rows.labelled]
    spectra = {"privileged": rows.Z} if method.uses_spectra else {}
    return method.build(parameters, context).fit(scaler.transform(rows.X), rows.codes, **spectra)


def _joined(variant: Variant, teacher: Any, classifier: Any) -> Any:
    from lupi_core.teaching import ExtendedGMLVQ, TransformedBasis

    join = ExtendedGMLVQ if variant.joined_by == "extension" else TransformedBasis
    return join(teacher, classifier)
