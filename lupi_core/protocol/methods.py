"""The estimators as a study builds them, with their defaults and their search grids."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.svm import SVC

from lupi_core import (
    GMLVQ,
    Distilled,
    DSVMPlus,
    GMLVQRegressor,
    KnowledgeTransfer,
    MetricFusion,
    NearestNeighbours,
    PrivilegedITML,
    SMOClassifier,
    SoftGMLVQ,
    SVMPlus,
    TaughtGMLVQ,
    Whitening,
)
from lupi_core.arrays import Ints
from lupi_core.protocol.dataset import UNLABELLED
from lupi_core.protocol.search import Grid, Parameters
from lupi_core.protocol.thresholds import HIGH, LOW, PERCENTILE_NAMES
from lupi_core.protocol.variant import FitContext, Method

# Validation fits only rank candidates, so they stop at the larger of these two limits.
_VALIDATION_STEPS, _VALIDATION_EPOCHS = 25_000, 6


def _prototype_counts(wanted: Any, class_sizes: Ints) -> list[int]:
    """Give a list's counts to the classes from the largest down, and two rows or more to each."""
    counts = np.atleast_1d(wanted)
    ranks = np.argsort(np.argsort(-class_sizes, kind="stable"))
    return list(np.minimum(counts[ranks.clip(max=len(counts) - 1)], class_sizes // 2).clip(1))


def _gmlvq(p: Parameters, c: FitContext) -> GMLVQ:
    model = GMLVQ(
        _prototype_counts(p["prototypes"], c.class_sizes),
        learning_rate=p["learning_rate"],
        metric_learning_rate=p["learning_rate"] * p["rate_ratio"],
        class_weight=c.class_weight,
        random_state=c.seed,
        # The paper's rates barely decay, so the last epoch's model is noisy.
        keep_best=True,
    )
    if c.validating:
        model.max_iter = min(model.max_iter, max(_VALIDATION_STEPS // c.n_rows, _VALIDATION_EPOCHS))
    return model


def _local_gmlvq(p: Parameters, c: FitContext) -> GMLVQ:
    # The penalty is a prior, so it weighs less as rows are added.
    penalty = p["penalty"] * (100 if p["cost"] == "likelihood" else 1) / c.n_rows
    return GMLVQ(
        _prototype_counts(p["prototypes"], c.class_sizes),
        solver="lbfgs",
        max_iter=60,
        tol=0,
        cost=p["cost"],
        matrices=p["matrices"],
        activation="sigmoid",
        beta=p["beta"],
        regularization=penalty,
        class_weight=c.class_weight,
        random_state=c.seed,
    )


def _knn(p: Parameters, c: FitContext) -> NearestNeighbours:
    return NearestNeighbours(min(p["k"], c.n_rows))


def _svm(p: Parameters, c: FitContext) -> SVC:
    return SVC(C=p["C"], gamma=p["sharpness"] / c.n_features, class_weight=c.class_weight)


def _svm_plus(kind: type) -> Callable[[Parameters, FitContext], Any]:
    def build(p: Parameters, c: FitContext) -> Any:
        shared = {"gamma": p["sharpness"] / c.n_features, "class_weight": c.class_weight}
        if p["sharpness_star"] == "infinite":
            # A privileged kernel of no width gives each row a slack of its own: the plain SVM.
            return SMOClassifier(p["C"], **shared)
        return kind(p["C"], p["rho"], gamma_star=p["sharpness_star"] / c.n_privileged, **shared)

    return build


def _trees(p: Parameters, c: FitContext) -> HistGradientBoostingClassifier:
    return HistGradientBoostingClassifier(class_weight=c.class_weight, random_state=c.seed)


def _itml(p: Parameters, c: FitContext, **options: Any) -> PrivilegedITML:
    percentiles: Any = tuple((ITML.default | p)[name] for name in PERCENTILE_NAMES)
    known = c.thresholds(p["shrinkage"])
    spaces = (known.privileged, known.privileged, known.features, known.features)
    thresholds: Any = tuple(space[q] for space, q in zip(spaces, percentiles, strict=True))
    return PrivilegedITML(
        percentiles,
        p["slack"],
        thresholds=thresholds,
        shrinkage=p["shrinkage"],
        random_state=c.seed,
        **options,
    )


def _transfer(p: Parameters, c: FitContext) -> KnowledgeTransfer:
    return KnowledgeTransfer(width=p["width"], random_state=c.seed)


ONLINE_GMLVQ = Method(
    "gmlvq",
    _gmlvq,
    {"prototypes": [20, 10, 5], "learning_rate": 0.01, "rate_ratio": 0.1},
    [
        {
            "prototypes": [1, 2, 3, 4, 5, [20, 10, 5]],
            "learning_rate": [0.003, 0.01, 0.03],
            "rate_ratio": [0.01, 0.1],
        }
    ],
)
LOCAL_GMLVQ = Method(
    "local-gmlvq",
    _local_gmlvq,
    {"cost": "likelihood", "matrices": "class", "prototypes": 3, "penalty": 10, "beta": 5},
    [
        {
            "cost": ["likelihood"],
            "matrices": ["class", "prototype"],
            "prototypes": [2, 3],
            "penalty": [10, 20],
        },
        {
            "cost": ["margin"],
            "matrices": ["prototype"],
            "prototypes": [1, 2],
            "penalty": [2, 4],
            "beta": [3, 5],
        },
        {
            "cost": ["margin"],
            "matrices": ["global"],
            "prototypes": [4],
            "penalty": [16],
            "beta": [10],
        },
    ],
)
DISTILLED = Method(
    "distilled",
    lambda p, c: Distilled(_local_gmlvq(p, c), unlabelled=UNLABELLED),
    LOCAL_GMLVQ.default,
    LOCAL_GMLVQ.grids,
    uses_spectra=True,
    uses_unlabelled=True,
)
KNN = Method("knn", _knn, {"k": 6}, [{"k": range(1, 9)}])
SHARPNESS = {"sharpness": [0.1, 0.3, 1]}
SVM = Method("svm", _svm, {"C": 1, "sharpness": 1}, [{"C": [1, 3, 10, 30], **SHARPNESS}])
SVM_PLUS = Method(
    "svm+",
    _svm_plus(SVMPlus),
    {**SVM.default, "rho": 1, "sharpness_star": 1},
    [
        # Fits slow down greatly once C / rho passes 10.
        {"C": [0.1, 1], "rho": [1, 10], "sharpness_star": [0.3, 1, 3], **SHARPNESS},
        {"C": [10], "rho": [10], "sharpness_star": [0.3, 1, 3], **SHARPNESS},
        {**SVM.grids[0], "sharpness_star": ["infinite"]},
    ],
    uses_spectra=True,
)
DSVM_PLUS = replace(SVM_PLUS, name="dsvm+", build=_svm_plus(DSVMPlus))
TREES = Method("boosted-trees", _trees)
MAJORITY = Method("majority", lambda p, c: DummyClassifier())

SHRINKAGE: Grid = {"shrinkage": [0.0, 0.5, 0.9]}  # of the prior, toward the identity
BOUNDS_GRID: Grid = {"a": LOW, "b": HIGH, "slack": [0.01, 0.1, 1], **SHRINKAGE}
WHITENING = Method(
    "whitening", lambda p, c: Whitening(p["shrinkage"]), {"shrinkage": 0.0}, [SHRINKAGE]
)
LABEL_PAIRS = Method(
    "itml-labels",
    lambda p, c: _itml(p, c, rule="labels"),
    {"a": 5, "b": 90, "slack": 0.1, "shrinkage": 0.0},
    [BOUNDS_GRID],
)
ITML = Method(
    "itml",
    _itml,
    {"a_star": 3, "b_star": 90, "a": 5, "b": 90, "slack": 0.1, "shrinkage": 0.0},
    [{"a_star": LOW, "b_star": HIGH, **BOUNDS_GRID}],
    uses_spectra=True,
    controls={"labels-only": LABEL_PAIRS, "whitened": WHITENING},
)
FUSION = Method(
    "fusion",
    lambda p, c: MetricFusion(p["gamma"], shrinkage=p["shrinkage"]),
    {"gamma": 1.0, "shrinkage": 0.0},
    [{"gamma": [tenths / 10 for tenths in range(2, 11)], **SHRINKAGE}],
    uses_spectra=True,
    uses_unlabelled=True,
    controls={"whitened": WHITENING},
)
TRANSFER = Method(
    "transfer",
    _transfer,
    {"width": 4},
    [{"width": [2, 4, 8]}],
    uses_spectra=True,
    uses_unlabelled=True,
)
SOFT_GMLVQ = Method("soft-gmlvq", lambda p, c: SoftGMLVQ(random_state=c.seed), refines=True)
TAUGHT_GMLVQ = Method(
    "taught-gmlvq",
    lambda p, c: TaughtGMLVQ(unlabelled=UNLABELLED, random_state=c.seed),
    uses_spectra=True,
    uses_unlabelled=True,
    refines=True,
)
REGRESSOR = Method("regressor", lambda p, c: GMLVQRegressor(random_state=c.seed), refines=True)
TAUGHT_REGRESSOR = replace(
    REGRESSOR, name="taught-regressor", uses_spectra=True, uses_unlabelled=True
)
MEDIAN = Method("median", lambda p, c: DummyRegressor(strategy="median"))
REGRESSION_TREES = Method(
    "regression-trees",
    lambda p, c: HistGradientBoostingRegressor(loss="absolute_error", random_state=c.seed),
)
