"""From the outcomes of single fits to means, intervals and verdicts: summary.json."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from pydantic import BaseModel

from lupi_core.evaluation import scores
from lupi_core.evaluation.comparison import Estimate, Verdict, estimate, verdict
from lupi_flows.study.arms import Arm, controls_of
from lupi_flows.study.rows import Rows
from lupi_flows.study.settings import Goal, StudySettings
from lupi_flows.study.steps import Unit
from lupi_flows.study.work import Outcome, Point

FORMAT_VERSION = 1
BASELINE = "baseline"


class Interval(BaseModel):
    """A mean over splits with its 95% interval, as fractions."""

    mean: float
    low: float | None = None
    high: float | None = None

    @classmethod
    def of(cls, found: Estimate) -> Self:
        return cls.model_validate(found._asdict())


class Gain(Interval):
    """A control's error less the variant's, with an interval corrected for the variants' number."""

    detectable: float | None = None


class Scores(BaseModel):
    error: Interval
    balanced_error: Interval
    confusion: list[list[int]]  # summed over splits; true classes run down
    by_magnitude: list[list[int]]
    seconds: float

    def by(self, goal: Goal) -> Interval:
        return self.error if goal == "error" else self.balanced_error


class CurvePoint(BaseModel):
    curve: str
    value: float
    variant: str
    control: str
    score: Interval


class SavedModel(BaseModel):
    """The test scores of the saved variant, with its labels taken from its probabilities."""

    variant: str
    parameters: dict[str, Any]
    error: float
    balanced_error: float
    confusion: list[list[int]]
    calibration_error: float
    reliability: list[list[list[float]]]


class Summary(BaseModel):
    format_version: int = FORMAT_VERSION
    table: str
    simulated: bool
    verdicts: dict[str, Verdict]
    variants: dict[str, Scores]
    controls: dict[str, Scores]
    gains: dict[str, dict[str, Gain]]
    curves: list[CurvePoint]
    model: SavedModel | None
    selected: dict[str, int]  # in how many splits each privileged column was used
    percentile_rank_error: float  # 0 where the percentiles are exact
    warnings: list[str]
    rows: Rows
    settings: StudySettings
    versions: dict[str, str]

    @property
    def lead(self) -> str:
        """The variant that the report looks at closely."""
        return self.model.variant if self.model else next(iter(self.variants))


class Tally:
    """The outcomes, by arm, in the order of the splits."""

    def __init__(self, outcomes: dict[Unit, Outcome], rows: Rows, goal: Goal) -> None:
        self.rows, self.goal = rows, goal
        self.outcomes: dict[tuple[Arm, Point | None], list[Outcome]] = defaultdict(list)
        for unit in sorted(outcomes, key=lambda unit: unit.split):
            self.outcomes[unit.arm, unit.point].append(outcomes[unit])

    def _values(self, arm: Arm, measure: Goal, point: Point | None = None) -> Any:
        score = getattr(scores, measure)
        return np.array([score(np.array(o.confusion)) for o in self.outcomes[arm, point]])

    def _estimate(self, values: Any, comparisons: int = 1) -> Estimate:
        return estimate(values, self.rows.n_train, self.rows.n_test, comparisons)

    def _interval(self, arm: Arm, measure: Goal, point: Point | None = None) -> Interval:
        found = self._estimate(self._values(arm, measure, point))
        if found.low is not None and found.high is not None:
            found = found._replace(low=max(found.low, 0), high=min(found.high, 1))
        return Interval.of(found)

    def scores(self, arm: Arm) -> Scores:
        outcomes = self.outcomes[arm, None]
        return Scores(
            error=self._interval(arm, "error"),
            balanced_error=self._interval(arm, "balanced_error"),
            confusion=np.sum([o.confusion for o in outcomes], axis=0).tolist(),
            by_magnitude=np.sum([o.by_magnitude for o in outcomes], axis=0).tolist(),
            seconds=sum(o.seconds for o in outcomes),
        )

    def judge(
        self, variants: Sequence[str]
    ) -> tuple[dict[str, Verdict], dict[str, dict[str, Gain]]]:
        """Test each variant that used spectra against its controls."""
        judged = [name for name in variants if controls_of(name)]
        verdicts, gains = {}, {}
        for name in judged:
            own = self._values(Arm(name), self.goal)
            found = {
                str(arm.control or BASELINE): self._estimate(
                    self._values(arm, self.goal) - own, len(judged)
                )
                for arm in controls_of(name)
            }
            verdicts[name] = verdict(found[BASELINE], found["shuffled"])
            gains[name] = {control: Gain.of(gain) for control, gain in found.items()}
        return verdicts, gains

    def curves(self) -> list[CurvePoint]:
        return [
            CurvePoint(
                **point._asdict(), **arm._asdict(), score=self._interval(arm, self.goal, point)
            )
            for arm, point in self.outcomes
            if point is not None
        ]

    def saved_model(self, arm: Arm, parameters: dict[str, Any]) -> SavedModel:
        found = [o.probabilities for o in self.outcomes[arm, None] if o.probabilities]
        counts = np.sum([p.confusion for p in found], axis=0)
        return SavedModel(
            variant=arm.variant,
            parameters=parameters,
            error=scores.error(counts),
            balanced_error=scores.balanced_error(counts),
            confusion=counts.tolist(),
            calibration_error=scores.calibration_error(np.sum([p.of_likeliest for p in found], 0)),
            reliability=np.sum([p.by_class for p in found], axis=0).tolist(),
        )

    def warnings(self) -> list[str]:
        """Each thing that a fit warned of, once, with the variants that it concerns."""
        arms: dict[str, Counter[str]] = defaultdict(Counter)
        for (arm, _), outcomes in self.outcomes.items():
            for message in (message for o in outcomes for message in o.warnings):
                arms[message][arm.variant] += 1
        return [
            f"{message} ({found.total()} fit{'s' * (found.total() > 1)} of {', '.join(found)})"
            for message, found in arms.items()
        ]
