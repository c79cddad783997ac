"""What a variant is: a learner, perhaps a teacher, and how they are fitted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, NamedTuple, Self

from sklearn.base import clone
from sklearn.utils import get_tags

from lupi_core.arrays import Ints
from lupi_core.model.scaling import Standardiser
from lupi_core.protocol.controls import Control
from lupi_core.protocol.search import Grid, Parameters
from lupi_core.routing import takes


class Thresholds(NamedTuple):
    """Squared Mahalanobis distances between training rows, by percentile."""

    privileged: dict[float, float]
    features: dict[float, float]
    rank_error: float


class FitContext(NamedTuple):
    """What an estimator may know of its fit, besides its parameters."""

    seed: int
    class_sizes: Ints
    n_rows: int  # that the learner is given
    n_features: int
    n_privileged: int
    class_weight: str | None
    validating: bool  # whether the fit only serves to rank candidates
    thresholds: Callable[[float], Thresholds]  # for a shrinkage; computed on first use


@dataclass(frozen=True)
class Method:
    """An estimator, with its untuned parameters and the grids that a search draws from."""

    name: str
    build: Callable[[Parameters, FitContext], Any]
    default: Parameters = field(default_factory=dict)
    grids: Sequence[Grid] = ({},)
    uses_spectra: bool = False
    uses_unlabelled: bool = False
    refines: bool = False  # on a large table: fitted to a sample, and then refined on every row
    # Beyond the shuffles: controls, each with the method that then stands in for this one.
    controls: dict[Control, "Method"] = field(default_factory=dict)


@dataclass(frozen=True)
class Variant:
    """One way to train a classifier, as a study compares them.

    `Variant.of` makes one from any scikit-learn classifier.

    Attributes
    ----------
    name : str
    learner, teacher : Method
        The classifier, and the transformer (if any) whose output it learns from.
    baseline : Variant or None
        The same without privileged columns. A variant that has one gets a verdict.
    joined_by : {"basis", "extension"}
        Whether the learner is fitted in the teacher's basis, or GMLVQ adopts its metric.
    scaler : Standardiser or None
        For the features of a learner that does not scale them itself.
    takes_gaps : bool
        Whether rows may lack features.
    probabilities : {"none", "own", "calibrated"}
        Their source. Calibrated ones also decide the labels.
    savable, built_in : bool
        Whether a model file can hold it, and whether all its code is lupi's or scikit-learn's.
    control : str
        The control that it runs under, if any.
    description : str
    cites : tuple of str
        Keys of the report's references.
    """

    name: str
    learner: Method
    teacher: Method | None = None
    baseline: "Variant | None" = None
    joined_by: Literal["basis", "extension"] = "basis"
    scaler: Standardiser | None = field(default_factory=Standardiser, compare=False)
    takes_gaps: bool = False
    probabilities: Literal["none", "own", "calibrated"] = "none"
    savable: bool = False
    built_in: bool = False
    control: Control = ""
    description: str = ""
    cites: tuple[str, ...] = ()

    @classmethod
    def of(cls, estimator: Any, name: str | None = None, baseline: Any = None) -> "Variant":
        """Make a variant of a scikit-learn estimator, which is given standardised features.

        Parameters
        ----------
        estimator : classifier, or for a quantity a regressor
            If its `fit` takes `privileged`, it is given the standardised privileged columns of
            the labelled rows (NaN where missing), and is judged against placebos.
        name : str, optional
            By default the name of its class.
        baseline : classifier, optional
            What it must beat. By default itself, fitted with no privileged columns.

        Returns
        -------
        Variant

        Examples
        --------
        >>> from sklearn.linear_model import LogisticRegression
        >>> Variant.of(LogisticRegression(), "logistic").name
        'logistic'
        """
        if not (hasattr(estimator, "fit") and hasattr(estimator, "predict")):
            raise ValueError(f"a variant is a name or a scikit-learn classifier, not {estimator!r}")
        name = name or type(estimator).__name__

        def variant(name: str, estimator: Any, taught: bool) -> Variant:
            return cls(
                name,
                Method(name, partial(_seeded_clone, estimator), uses_spectra=taught),
                takes_gaps=get_tags(estimator).input_tags.allow_nan,
                probabilities="own" if hasattr(estimator, "predict_proba") else "none",
                description=" ".join(repr(estimator).split()),
            )

        if not takes(estimator, "privileged"):
            return variant(name, estimator, False)
        untaught = variant(f"{name}-untaught", estimator if baseline is None else baseline, False)
        return replace(variant(name, estimator, True), baseline=untaught)

    def __str__(self) -> str:
        return f"{self.name} ({self.control})" if self.control else self.name

    @property
    def methods(self) -> list[Method]:
        return [self.learner] if self.teacher is None else [self.teacher, self.learner]

    @property
    def uses_spectra(self) -> bool:
        return self.control == "sees-spectra" or any(m.uses_spectra for m in self.methods)

    @property
    def treatment(self) -> Control:
        """What is done to the spectra before the fit."""
        return self.control if self.uses_spectra else ""

    @property
    def minds_outliers(self) -> bool:
        """Whether wild values mislead it, as they do any method of standardised features."""
        return self.scaler is not None and not self.takes_gaps

    @property
    def identity(self) -> tuple[object, ...]:
        """Equal for variants that are the same fit, as it-tb and mf-tb are once whitened."""
        methods = [(method.name, method.default, method.grids) for method in self.methods]
        scaling = (self.scaler and self.scaler.get_params(), self.takes_gaps)
        return methods, self.joined_by, scaling, self.probabilities, self.treatment

    def renamed(self, name: str) -> Self:
        """Give a user's variant another name, and its own baseline a name to match."""
        baseline = self.baseline
        if baseline and baseline.name == f"{self.name}-untaught":
            baseline = replace(baseline, name=f"{name}-untaught")
        return replace(self, name=name, baseline=baseline, built_in=False)

    def under(self, control: Control) -> Self:
        """Give the same variant under a control."""
        stand_in = self.teacher and self.teacher.controls.get(control)
        return replace(self, control=control, teacher=stand_in or self.teacher)

    def controls(self) -> list["Variant"]:
        """The baseline, the placebo, and then the controls that explain where a gain came from."""
        if self.baseline is None:
            return []
        names: list[Control] = ["shuffled", "shuffled-in-class"]
        names += self.teacher.controls if self.teacher else []
        return [self.baseline, *map(self.under, names)]


def _seeded_clone(estimator: Any, parameters: Parameters, context: FitContext) -> Any:
    """Seed whatever the user left unseeded, so that one seed gives one result."""
    copy = clone(estimator)
    unseeded = [k for k, v in copy.get_params().items() if k.endswith("random_state") and v is None]
    return copy.set_params(**dict.fromkeys(unseeded, context.seed))
