"""The table of variants. A new method is one `Part` and one row of `VARIANTS`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from lupi_core import (
    GMLVQ,
    Distilled,
    DSVMPlus,
    ExtendedGMLVQ,
    KnowledgeTransfer,
    MetricFusion,
    PrivilegedITML,
    SVMPlus,
    TransformedBasis,
    Whitening,
)
from lupi_core.arrays import Ints
from lupi_core.evaluation.search import Grid, Parameters
from lupi_core.evaluation.splits import UNLABELLED

Control = Literal["", "shuffled", "shuffled-in-class", "labels-only", "whitened", "sees-spectra"]

LOW, HIGH = [2, 3, 5, 7, 10], [80, 85, 90, 95]
PERCENTILE_NAMES = ("a_star", "b_star", "a", "b")


class Thresholds(NamedTuple):
    """Squared Mahalanobis distances at the percentiles `q`, among a split's training rows."""

    q: list[float]
    privileged: list[float]
    features: list[float]


class Context(NamedTuple):
    """What an estimator may know of its fit, besides its parameters."""

    seed: int
    class_sizes: Ints
    n_rows: int  # that the learner is given
    n_features: int
    class_weight: str | None
    thresholds: Thresholds | None


@dataclass(frozen=True)
class Part:
    """An estimator with its untuned parameters and the grids that a search draws from."""

    name: str
    build: Callable[[Parameters, Context], Any]
    default: Parameters = field(default_factory=dict)
    grids: Sequence[Grid] = ({},)
    uses_spectra: bool = False
    uses_unlabelled: bool = False
    controls: tuple[Control, ...] = ()  # beyond the shuffles, which every user of spectra gets


@dataclass(frozen=True)
class Variant:
    """A learner, and the teacher whose transform it learns from."""

    name: str
    learner: Part
    teacher: Part | None = None
    baseline: str | None = None
    join: Callable[[Any, Any], Any] = TransformedBasis
    cap: float | None = None  # on standardised features
    joint_scale: bool = False  # one scale for all features
    calibrated: bool = False  # whether its labels are taken from calibrated probabilities
    savable: bool = True

    @property
    def parts(self) -> list[Part]:
        return [self.learner] if self.teacher is None else [self.teacher, self.learner]

    @property
    def uses_spectra(self) -> bool:
        return any(part.uses_spectra for part in self.parts)

    @property
    def uses_thresholds(self) -> bool:
        return any("b" in part.default for part in self.parts)


def _prototype_counts(wanted: Any, class_sizes: Ints) -> list[int]:
    """Give a list's counts to the classes from the largest down, and two rows or more to each."""
    counts = np.atleast_1d(wanted)
    ranks = np.argsort(np.argsort(-class_sizes, kind="stable"))
    return list(np.minimum(counts[ranks.clip(max=len(counts) - 1)], class_sizes // 2).clip(1))


def _gmlvq(p: Parameters, c: Context) -> GMLVQ:
    return GMLVQ(
        _prototype_counts(p["prototypes"], c.class_sizes),
        learning_rate=p["learning_rate"],
        metric_learning_rate=p["learning_rate"] * p["rate_ratio"],
        class_weight=c.class_weight,
        random_state=c.seed,
    )


def _local_gmlvq(p: Parameters, c: Context) -> GMLVQ:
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


def _knn(p: Parameters, c: Context) -> KNeighborsClassifier:
    # A tree gains nothing in ten dimensions or more.
    return KNeighborsClassifier(min(p["k"], c.n_rows), algorithm="brute")


def _svm(p: Parameters, c: Context) -> SVC:
    return SVC(C=p["C"], gamma=p["sharpness"] / c.n_features, class_weight=c.class_weight)


def _svm_plus(kind: type) -> Callable[[Parameters, Context], Any]:
    return lambda p, c: kind(
        C=p["C"], rho=p["rho"], gamma=p["sharpness"] / c.n_features, class_weight=c.class_weight
    )


def _trees(p: Parameters, c: Context) -> HistGradientBoostingClassifier:
    return HistGradientBoostingClassifier(class_weight=c.class_weight, random_state=c.seed)


def _itml(p: Parameters, c: Context, **options: Any) -> PrivilegedITML:
    percentiles: Any = tuple((ITML_PART.default | p)[name] for name in PERCENTILE_NAMES)
    if known := c.thresholds:
        spaces = (known.privileged, known.privileged, known.features, known.features)
        options["thresholds"] = tuple(
            space[known.q.index(q)] for space, q in zip(spaces, percentiles, strict=True)
        )
    return PrivilegedITML(percentiles, p["slack"], random_state=c.seed, **options)


def _transfer(p: Parameters, c: Context) -> KnowledgeTransfer | None:
    return KnowledgeTransfer(width=p["width"], random_state=c.seed) if p["width"] else None


GMLVQ_PART = Part(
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
LOCAL_GMLVQ = Part(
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
DISTILLED = Part(
    "distilled",
    lambda p, c: Distilled(_local_gmlvq(p, c), unlabelled=UNLABELLED),
    LOCAL_GMLVQ.default,
    LOCAL_GMLVQ.grids,
    uses_spectra=True,
    uses_unlabelled=True,
)
KNN = Part("knn", _knn, {"k": 6}, [{"k": range(1, 9)}])
SHARPNESS = {"sharpness": [0.1, 0.3, 1]}
SVM = Part("svm", _svm, {"C": 1, "sharpness": 1}, [{"C": [1, 3, 10, 30], **SHARPNESS}])
SVM_PLUS = Part(
    "svm+",
    _svm_plus(SVMPlus),
    {**SVM.default, "rho": 1},
    # Fits slow down greatly once C / rho passes 10.
    [{"C": [0.1, 1], "rho": [0.1, 1, 10], **SHARPNESS}, {"C": [10], "rho": [1, 10], **SHARPNESS}],
    uses_spectra=True,
)
DSVM_PLUS = replace(SVM_PLUS, name="dsvm+", build=_svm_plus(DSVMPlus))
TREES = Part("boosted-trees", _trees)
MAJORITY = Part("majority", lambda p, c: DummyClassifier())

BOUNDS_GRID: Grid = {"a": LOW, "b": HIGH, "slack": [0.01, 0.1, 1]}
ITML_PART = Part(
    "itml",
    _itml,
    {"a_star": 3, "b_star": 90, "a": 5, "b": 90, "slack": 0.1},
    [{"a_star": LOW, "b_star": HIGH, **BOUNDS_GRID}],
    uses_spectra=True,
    controls=("labels-only", "whitened"),
)
LABEL_PAIRS = Part(
    "itml-labels",
    lambda p, c: _itml(p, c, rule="labels"),
    {"a": 5, "b": 90, "slack": 0.1},
    [BOUNDS_GRID],
)
FUSION = Part(
    "fusion",
    lambda p, c: MetricFusion(p["gamma"]),
    {"gamma": 1.0},
    [{"gamma": [tenths / 10 for tenths in range(2, 11)]}],
    uses_spectra=True,
    uses_unlabelled=True,
    controls=("whitened",),
)
WHITENING = Part("whitening", lambda p, c: Whitening())
TRANSFER = Part(
    "transfer",
    _transfer,
    {"width": 4},
    [{"width": [2, 4, 8]}],
    uses_spectra=True,
    uses_unlabelled=True,
)
# Width 0 is no transfer, so that validation may decide against the spectra.
MAYBE_TRANSFER = replace(TRANSFER, grids=[{"width": [0, 2, 4, 8]}])

_READABLE: dict[str, Any] = {"cap": 4.0, "calibrated": True}
VARIANTS = {
    variant.name: variant
    for variant in (
        Variant("gmlvq", GMLVQ_PART),
        Variant("it-tb", GMLVQ_PART, ITML_PART, "gmlvq"),
        Variant("it-ext", GMLVQ_PART, ITML_PART, "gmlvq", join=ExtendedGMLVQ),
        Variant("mf-tb", GMLVQ_PART, FUSION, "gmlvq"),
        Variant("mf-ext", GMLVQ_PART, FUSION, "gmlvq", join=ExtendedGMLVQ),
        Variant("knn", KNN),
        Variant("knn-it-tb", KNN, ITML_PART, "knn"),
        Variant("knn-mf-tb", KNN, replace(FUSION, default={"gamma": 0.8}), "knn"),
        Variant("svm", SVM),
        Variant("svm+", SVM_PLUS, baseline="svm"),
        Variant("dsvm+", DSVM_PLUS, baseline="svm"),
        Variant("majority", MAJORITY, savable=False),
        Variant("boosted-trees", TREES, savable=False),
        Variant("local-gmlvq", LOCAL_GMLVQ, **_READABLE),
        Variant("kt-gmlvq", LOCAL_GMLVQ, TRANSFER, "local-gmlvq", **_READABLE),
        Variant("distilled-gmlvq", DISTILLED, baseline="local-gmlvq", cap=4.0),
        Variant("best", LOCAL_GMLVQ, MAYBE_TRANSFER, "local-gmlvq", **_READABLE),
    )
}
PAPER_EIGHT = list(VARIANTS)[:8]
