"""The built-in variants. A new method is one `Method` and one row here."""

from dataclasses import replace
from typing import Any

from lupi_core.model.scaling import Standardiser
from lupi_core.protocol import methods
from lupi_core.protocol.variant import Method, Variant

VARIANTS: dict[str, Variant] = {}


def _add(name: str, description: str, learner: Method, **options: Any) -> Variant:
    options = {"savable": True, "built_in": True} | options
    VARIANTS[name] = Variant(name, learner, description=description, **options)
    return VARIANTS[name]


def _add_taught(name: str, description: str, base: Variant, cites: str, **changes: Any) -> None:
    cited = (*base.cites, *cites.split())
    VARIANTS[name] = replace(
        base, name=name, description=description, baseline=base, cites=cited, **changes
    )


_ITML: dict[str, Any] = {"teacher": methods.ITML, "cites": "davis2007 fouad2013"}
_FUSION: dict[str, Any] = {"teacher": methods.FUSION, "cites": "fouad2013"}
_BY_ITML = "a metric learned by ITML from pairs that are alike, or unlike, in class and spectrum"
_BY_FUSION = "a metric whose distances imitate those between the spectra (metric fusion)"

_gmlvq = _add(
    "gmlvq",
    "Prototypes of each class under one learned metric (GMLVQ), without spectra.",
    methods.ONLINE_GMLVQ,
    cites=("schneider2009",),
)
_EXTENDED = "GMLVQ whose prototypes are trained again under"
_add_taught("it-tb", f"GMLVQ on features transformed by {_BY_ITML}.", _gmlvq, **_ITML)
_add_taught("it-ext", f"{_EXTENDED} {_BY_ITML}.", _gmlvq, joined_by="extension", **_ITML)
_add_taught("mf-tb", f"GMLVQ on features transformed by {_BY_FUSION}.", _gmlvq, **_FUSION)
_add_taught("mf-ext", f"{_EXTENDED} {_BY_FUSION}.", _gmlvq, joined_by="extension", **_FUSION)
_knn = _add("knn", "A vote of the nearest training rows (k-NN), without spectra.", methods.KNN)
_add_taught("knn-it-tb", f"k-NN under {_BY_ITML}.", _knn, **_ITML)
_add_taught(
    "knn-mf-tb",
    f"k-NN under {_BY_FUSION}.",
    _knn,
    "fouad2013",
    teacher=replace(methods.FUSION, default=methods.FUSION.default | {"gamma": 0.8}),
)
PAPER_EIGHT = list(VARIANTS)

_svm = _add(
    "svm",
    "A support vector machine with a Gaussian kernel, without spectra.",
    methods.SVM,
    cites=("pedregosa2011",),
)
_add_taught(
    "svm+",
    "An SVM whose slacks are modelled from the spectra (SVM+).",
    _svm,
    "vapnik2009",
    learner=methods.SVM_PLUS,
)
_add_taught(
    "dsvm+",
    "SVM+ on each row's deviation in an SVM of the spectra (dSVM+).",
    _svm,
    "vapnik2009",
    learner=methods.DSVM_PLUS,
)

_REFERENCE: dict[str, Any] = {"savable": False, "takes_gaps": True, "probabilities": "own"}
_add("majority", "The commonest class for every row: the floor.", methods.MAJORITY, **_REFERENCE)
_add(
    "boosted-trees",
    "scikit-learn's gradient-boosted trees with their defaults, without spectra.",
    methods.TREES,
    cites=("pedregosa2011",),
    **_REFERENCE,
)

_local = _add(
    "local-gmlvq",
    "GMLVQ with a metric for each class or prototype, without spectra.",
    methods.LOCAL_GMLVQ,
    scaler=Standardiser(cap=4.0),
    probabilities="calibrated",
    cites=("schneider2009",),
)
_add_taught(
    "kt-gmlvq",
    "Local GMLVQ that is also given the spectra as estimated from the features.",
    _local,
    "vapnik2015",
    teacher=methods.TRANSFER,
)
_add_taught(
    "distilled-gmlvq",
    "Local GMLVQ trained on the probabilities of a teacher that sees the spectra.",
    _local,
    "lopezpaz2016",
    learner=methods.DISTILLED,
    probabilities="none",
)

_soft = _add(
    "soft-gmlvq",
    "lupi's default model without spectra: probabilistic prototypes with local metrics.",
    methods.SOFT_GMLVQ,
    scaler=None,
    takes_gaps=True,
    probabilities="calibrated",
    cites=("schneider2009",),
)
_add_taught(
    "best",
    "lupi's default model: probabilistic prototypes with local metrics, taught by the spectra.",
    _soft,
    "lopezpaz2016 vapnik2015",
    learner=methods.TAUGHT_GMLVQ,
)

_regressor = replace(
    _soft,
    learner=methods.REGRESSOR,
    description="lupi's default regressor without spectra: prototypes with local metrics, each "
    "with a line and a width.",
    cites=("schneider2009", "jacobs1991"),
)
_POINTS: dict[str, Any] = {"takes_gaps": True, "built_in": True}
REGRESSORS = {
    variant.name: variant
    for variant in (
        _regressor,
        replace(
            _regressor,
            name="best",
            learner=methods.TAUGHT_REGRESSOR,
            baseline=_regressor,
            description="lupi's default regressor: prototypes with local metrics, each with a "
            "line and a width, taught by the spectra.",
            cites=(*_regressor.cites, "lopezpaz2016"),
        ),
        Variant("median", methods.MEDIAN, description="The median: the floor.", **_POINTS),
        Variant(
            "boosted-trees",
            methods.REGRESSION_TREES,
            description="scikit-learn's gradient-boosted trees for the absolute error, without "
            "spectra. They give no density.",
            cites=("pedregosa2011",),
            **_POINTS,
        ),
    )
}
# The variants that can learn each kind of target.
LEARNERS = {"classifiers": VARIANTS, "regressors": REGRESSORS}
