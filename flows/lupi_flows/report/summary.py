"""summary.json: everything that a report is drawn from. Scores are fractions, not percentages.

Every field that came after format 1 has a default, so an older file opens as it is.
"""

import json
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel

from lupi_catalogs import Recipe
from lupi_catalogs.outputs.atomic import write_json
from lupi_core.evaluation.explanation import Portrait
from lupi_core.evaluation.heldout import Goal
from lupi_core.evaluation.intervals import Gain, Interval, Verdict
from lupi_core.protocol.variant import Variant
from lupi_flows.forecast.figures import Forecast
from lupi_flows.forecast.unlabelled import SelectionEffect
from lupi_flows.intake.account import Account
from lupi_flows.targets import kind_of
from lupi_flows.targets.scores import ModelScores, Scores

FORMAT_VERSION = 3
SUMMARY = "summary.json"
BASELINE = "baseline"

Matrix = list[list[float]]


class About(BaseModel):
    """What a variant is."""

    description: str
    baseline: str | None
    cites: list[str]

    @classmethod
    def of(cls, variant: Variant) -> Self:
        baseline = variant.baseline.name if variant.baseline else None
        return cls(description=variant.description, baseline=baseline, cites=list(variant.cites))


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


class Recalibration(BaseModel):
    """Scores of the rows not trained on, before and after each is corrected without its label."""

    before: dict[str, float]  # error, balanced_error, log_loss and calibration_error
    after: dict[str, float]


class Rows(Account):
    """What became of the table's rows, with the labelled ones in a split or fold."""

    n_train: int
    n_test: int
    compared: int | None = None  # labelled rows that a study split, if its model learned from votes


class Asked(BaseModel, extra="allow"):
    """The stage's settings, as they were recorded. Those that the report reads are named."""

    goal: Goal
    seed: int
    splits: int = 1
    folds: int = 5
    controls: bool = False
    tune: bool = False
    tune_curves: bool = False
    test_where: str | None = None


class Summary(BaseModel):
    """What training, a study or an evaluation found.

    Attributes
    ----------
    kind : {"study", "train", "evaluate"}
        The stage.
    table, simulated, sources
        The table's name, whether it is simulated, and the surveys that it is known to come
        from.
    model : ModelScores or None
        The saved model's held-out `error`, `balanced_error` and `log_loss`, their `intervals`,
        and its `confusion`, `classes` and worst `mistakes`. For a quantity, its `bias`,
        `scatter`, `outliers`, `crps`, `cde_loss`, `coverage_68` and `coverage_95`.
    variants, controls : dict of str to Scores
        Each score has a `mean`, and a 95% interval from `low` to `high`.
    verdicts, gains : dict
        By variant, its verdict, and its gain on "baseline" and on each control. One split gives
        no verdict.
    curves : list of CurvePoint
        Scores, and any verdicts, with fewer labels or spectra.
    forecast : Forecast or None
        The `error` and other figures to expect on the unlabelled rows, as `Labelled` has them.
    selection : SelectionEffect or None
        How the labelled rows compare with the others.
    recalibration : Recalibration or None
        Scores `before` and `after`, on the rows that the model was not trained on.
    seen_in_training : bool
        Whether an evaluation may have met rows that the model was trained on.
    rows : Rows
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
    model: ModelScores | None
    selected: dict[str, int] = {}
    percentile_rank_error: float = 0
    warnings: list[str]
    rows: Rows
    settings: Asked
    versions: dict[str, str]
    about: dict[str, About] = {}  # every variant named anywhere above
    recipe: Recipe | None = None
    sources: list[str] = []
    forecast: Forecast | None = None
    selection: SelectionEffect | None = None
    portrait: Portrait | None = None
    metrics: dict[str, tuple[Matrix, Matrix]] = {}  # by teacher: the prior, and what was learned
    recalibration: Recalibration | None = None
    seen_in_training: bool = False

    @property
    def goals(self) -> tuple[Goal, ...]:
        """The scores by which variants of this kind of target are compared."""
        return kind_of(self.recipe).goals

    @property
    def lead(self) -> str:
        """The variant that the report looks at closely."""
        return self.model.variant if self.model else next(iter(self.variants))


def write_summary(folder: Path, summary: Summary) -> None:
    # Only pydantic's own JSON spells out the infinite end of a range.
    write_json(folder / SUMMARY, json.loads(summary.model_dump_json()), indent=1)
