"""summary.json: everything that a report is drawn from. Scores are fractions, not percentages.

Every field that came with format 2 has a default, so a format 1 file opens as it is.
"""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from lupi_catalogs import Recipe
from lupi_catalogs.outputs.atomic import read_finished, write_json
from lupi_flows.errors import LupiError, explain
from lupi_flows.fitting.settings import Goal
from lupi_flows.study.settings import StudySettings

FORMAT_VERSION = 2
SUMMARY = "summary.json"
BASELINE = "baseline"

Verdict = Literal["helped", "no measurable gain", "hurt"]
Matrix = list[list[float]]


class Interval(BaseModel):
    """An estimate with its 95% interval, where one can be given."""

    mean: float
    low: float | None = None
    high: float | None = None


class Gain(Interval):
    """A control's score less the variant's, with an interval corrected for the number of tests."""

    detectable: float | None = None


class Scores(BaseModel):
    """A variant's scores on the test rows."""

    error: Interval
    balanced_error: Interval
    confusion: list[list[int]]  # summed over splits; true classes run down
    by_magnitude: list[list[int]]  # rows, then mistakes
    seconds: float
    log_loss: Interval | None = None

    def by(self, goal: Goal) -> Interval:
        found: Interval = getattr(self, goal)
        return found


class About(BaseModel):
    """What a variant is."""

    description: str
    baseline: str | None
    cites: list[str]


class CurvePoint(BaseModel):
    """A score with fewer labels or spectra. On the label curve a taught variant is judged too."""

    curve: str
    value: float
    variant: str
    control: str
    score: Interval
    log_loss: Interval | None = None
    verdict: Verdict | None = None
    gains: dict[str, Gain] = {}
    # Where it helped: the labels that the baseline needs to do as well, or all that there were.
    worth_labels: int | None = None
    worth_more: bool = False  # the baseline never did as well


class Cut(BaseModel):
    """The rows whose probability of a class is at least `threshold`."""

    threshold: float
    purity: float
    least_purity: float  # holds at all thresholds at once, with 95% confidence
    completeness: float


class Recovery(BaseModel):
    """How well a class is found; None where there are no rows to judge by."""

    purity: Interval | None
    completeness: Interval | None


class ClassScores(Recovery):
    share: float  # of the rows, by their true class
    predicted_share: float  # the mean probability
    cuts: list[Cut]
    by_magnitude: list[Recovery]


class Mistake(BaseModel):
    id: str  # or the row's number
    position: list[str]
    truth: str
    label: str
    probability: float  # of the label


class SavedModel(BaseModel):
    """The held-out scores of the saved variant, with its labels taken from its probabilities."""

    variant: str
    parameters: dict[str, Any]
    error: float
    balanced_error: float
    confusion: list[list[int]]  # each row once; in format 1, summed over splits
    calibration_error: float
    reliability: list[list[list[float]]]  # by class: rows, summed probability, successes
    rows: int | None = None  # that were scored
    log_loss: float | None = None
    intervals: dict[str, Interval] = {}  # of error, balanced_error and log_loss
    share_error: float | None = None  # with votes, the rms error of their shares
    classes: list[ClassScores] = []
    mistakes: list[Mistake] = []  # the most confident first
    teaching: str | None = None  # how the default model chose to use the spectra


class Prototype(BaseModel):
    code: int
    rows: int  # labelled rows for which it is the nearest
    share: float  # of all labelled rows
    purity: float | None  # the share of them that are of its class
    typical: list[float | None]  # the medians of those that are
    examples: list[str]  # IDs of a few of those
    projected: list[float] | None


class Portrait(BaseModel):
    relevances: list[float]
    prototypes: list[Prototype]
    points: list[list[float]]  # some training rows in the two leading eigen-directions
    point_codes: list[int]


class FeatureDifference(BaseModel):
    name: str
    distance: float  # Kolmogorov-Smirnov
    labelled_median: float | None
    unlabelled_median: float | None


class SelectionEffect(BaseModel):
    """How the labelled rows compare with the unlabelled ones."""

    differs: bool
    auc: float  # of boosted trees that tell them apart
    unlabelled: int
    features: list[FeatureDifference]

    def warning(self) -> str | None:
        if not self.differs:
            return None
        named = [
            f"{f.name} (median {f.labelled_median:.3g} against {f.unlabelled_median:.3g})"
            if f.labelled_median is not None and f.unlabelled_median is not None
            else f.name
            for f in self.features[:3]
        ]
        how = f"most in {', '.join(named)}" if named else "in how their features go together"
        return (
            f"The labelled rows differ from the {self.unlabelled:,} unlabelled ones, {how}, so "
            "errors and purities measured on them may not hold for the rest. Train on the votes "
            "of all rows, or label a random sample."
        )


class Recalibration(BaseModel):
    """Scores of the rows not trained on, before and after each is corrected without its label."""

    before: dict[str, float]  # error, balanced_error, log_loss and calibration_error
    after: dict[str, float]


class Columns(BaseModel):
    label: str
    features: list[str]
    privileged: list[str]
    select: int | None
    id: str | None
    magnitude: str | None
    units: dict[str, str]


class Account(BaseModel):
    """What became of the table's rows and columns."""

    columns: Columns
    classes: list[str] | list[int]
    class_sizes: list[int]
    n_train: int
    n_test: int
    counts: dict[str, int]
    bad_values: dict[str, dict[str, int]]
    magnitude_edges: list[float]
    notes: list[str]
    content: str


class Summary(BaseModel):
    """What training, a study or an evaluation found.

    Attributes
    ----------
    kind : {"study", "train", "evaluate"}
        The stage.
    table, simulated, sources
        The table's name, whether it is simulated, and the surveys that it is known to come
        from.
    model : SavedModel or None
        The saved model's held-out `error`, `balanced_error` and `log_loss`, their `intervals`,
        and its `confusion`, `classes` and worst `mistakes`.
    variants, controls : dict of str to Scores
        Each score has a `mean`, and a 95% interval from `low` to `high`.
    verdicts, gains : dict
        By variant, its verdict, and its gain on "baseline" and on each control. One split gives
        no verdict.
    curves : list of CurvePoint
        Scores, and any verdicts, with fewer labels or spectra.
    selection : SelectionEffect or None
        How the labelled rows compare with the others.
    recalibration : Recalibration or None
        Scores `before` and `after`, on the rows that the model was not trained on.
    seen_in_training : bool
        Whether an evaluation may have met rows that the model was trained on.
    rows : Account
        What became of the table's rows and columns.
    selected : dict of str to int
        In how many splits each privileged column was used.
    percentile_rank_error : float
        Of the pair percentiles; 0 where they are exact.
    about, portrait, metrics
        For the report: what each variant is, the prototypes, and the learned metrics.
    warnings : list of str
        Those of the fits, or of an evaluation.
    format_version, settings, recipe, versions
        How it was made.
    """

    format_version: int = FORMAT_VERSION
    kind: Literal["study", "train", "evaluate"] = "study"
    table: str
    simulated: bool
    verdicts: dict[str, Verdict] = {}
    variants: dict[str, Scores]
    controls: dict[str, Scores] = {}
    gains: dict[str, dict[str, Gain]] = {}
    curves: list[CurvePoint] = []
    model: SavedModel | None
    selected: dict[str, int] = {}
    percentile_rank_error: float = 0
    warnings: list[str]
    rows: Account
    settings: StudySettings
    versions: dict[str, str]
    about: dict[str, About] = {}  # every variant named anywhere above
    recipe: Recipe | None = None
    sources: list[str] = []
    selection: SelectionEffect | None = None
    portrait: Portrait | None = None
    metrics: dict[str, tuple[Matrix, Matrix]] = {}  # by teacher: the prior, and what was learned
    recalibration: Recalibration | None = None
    seen_in_training: bool = False

    @property
    def lead(self) -> str:
        """The variant that the report looks at closely."""
        return self.model.variant if self.model else next(iter(self.variants))


def write_summary(folder: Path, summary: Summary) -> None:
    # Only pydantic's own JSON spells out the infinite end of a range.
    write_json(folder / SUMMARY, json.loads(summary.model_dump_json()), indent=1)


def read_summary(folder: str | Path) -> Summary:
    """Open the summary of a finished folder.

    Parameters
    ----------
    folder : str or path
        Where `train`, `study` or `evaluate` wrote, in this version of lupi or an earlier one.

    Returns
    -------
    Summary
    """
    path = Path(folder, SUMMARY).expanduser()
    stored = read_finished(path)
    if not isinstance(stored, dict) or not isinstance(stored.get("format_version"), int):
        raise LupiError(f"{folder} holds no finished study, training or evaluation")
    if stored["format_version"] > FORMAT_VERSION:
        raise LupiError(
            f"{path} has study format {stored['format_version']}, and this lupi reads up to "
            f"{FORMAT_VERSION}; upgrade lupi"
        )
    try:
        summary = Summary.model_validate(stored)
    except ValidationError as error:
        raise LupiError(f"{path} is damaged: {explain(error)[:300]}") from None
    if summary.settings.splits < 2:
        summary.verdicts = {}  # format 1 said "no measurable gain" where nothing could be tested
    return summary
