"""From the trials' held-out predictions to scores, gains and verdicts."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from lupi_core.arrays import Bools
from lupi_core.evaluation.heldout import Goal, HeldOut
from lupi_core.evaluation.intervals import (
    Design,
    Gain,
    Interval,
    Verdict,
    labels_needed,
    over_splits,
    verdict,
)
from lupi_core.protocol import controls
from lupi_core.protocol.variant import Variant
from lupi_flows.intake.prepare import Prepared
from lupi_flows.intake.rows_file import DESCRIPTORS
from lupi_flows.report.summary import BASELINE, CurvePoint, Rows
from lupi_flows.run.fit_tables import fit_row
from lupi_flows.study.trials import Series
from lupi_flows.targets.scores import Scored, Scores

Point = controls.Thinning | None


class Comparison:
    """Every variant met the same test rows, so their scores can be paired split by split."""

    def __init__(
        self,
        series: Sequence[Series],
        prepared: Prepared,
        tests: Sequence[Bools],
        account: Rows,
        goal: Goal,
    ) -> None:
        self._series = {(str(each.variant), each.point): each for each in series}
        self._target, self._account, self._goal = prepared.target, account, goal
        rows = prepared.file.table(DESCRIPTORS).combine_chunks()
        self._tests = [rows.filter(test) for test in tests]
        self._fixed_test = "reserved" in rows.column_names
        self._n_tested = int(np.any(tests, axis=0).sum())

    def _held(self, variant: Variant, point: Point = None) -> list[HeldOut]:
        pairs = zip(self._tests, self._series[str(variant), point].outcomes, strict=True)
        return [self._target.held_out(rows, outcome["judged"]) for rows, outcome in pairs]

    def _design(self, point: Point) -> Design:
        n_train, n_test = self._account.n_train, self._account.n_test
        overlap = 1.0 if self._fixed_test else None
        if point and point.curve == "labels":
            overlap = point.value / (n_train if self._fixed_test else n_train + n_test)
        return Design(n_train, n_test, self._n_tested, overlap)

    def _interval(self, variant: Variant, goal: Goal, point: Point = None) -> Interval | None:
        splits = self._held(variant, point)
        if goal == "log_loss" and splits[0].probabilities is None:
            return None
        found = over_splits(splits, goal, self._design(point))
        if found.low is None or found.high is None:
            return Interval(mean=found.mean)
        least, most = splits[0].limits(goal)
        return Interval(mean=found.mean, low=max(found.low, least), high=min(found.high, most))

    def scores(self, variant: Variant) -> Scores:
        splits = list(map(Scored, self._held(variant), self._tests))
        outcomes = self._series[str(variant), None].outcomes
        return Scores.model_validate(
            {goal: self._interval(variant, goal) for goal in self._target.goals}
            | self._target.breakdown(splits, self._account.magnitude_edges)
            | {"seconds": sum(outcome["fit"]["seconds"] for outcome in outcomes)}
        )

    def judge(
        self, variant: Variant, comparisons: int, point: Point = None
    ) -> tuple[Verdict | None, dict[str, Gain]]:
        """Test a taught variant against those of its controls that were run."""
        own, design = self._held(variant, point), self._design(point)
        gains = {
            str(other.control or BASELINE): over_splits(
                self._held(other, point), self._goal, design, own, comparisons
            )
            for other in variant.controls()
            if (str(other), point) in self._series
        }
        return verdict(gains[BASELINE], gains["shuffled"]), gains

    def curves(self, judged: Sequence[Variant], saved: Variant | None) -> list[CurvePoint]:
        """Score every point, and judge those of the label curve.

        The saved variant was chosen before any result, so its points are one family of tests,
        and those of all other variants are another.
        """
        on_labels = {point for _, point in self._series if point and point.curve == "labels"}
        names, found = {str(variant) for variant in judged}, []
        for variant, point, _ in self._series.values():
            if point is None:
                continue
            entry = CurvePoint.model_validate(
                point._asdict()
                | {"variant": variant.name, "control": variant.control}
                | {"score": self._interval(variant, self._goal, point)}
                | {"log_loss": self._interval(variant, "log_loss", point)}
            )
            if point in on_labels and str(variant) in names:
                family = 1 if str(variant) == str(saved) else len(names - {str(saved)})
                entry.verdict, entry.gains = self.judge(variant, family * len(on_labels), point)
            if entry.verdict == "helped" and variant.baseline:
                needed = self._labels_needed(variant.baseline, entry.score.mean, sorted(on_labels))
                entry.worth_labels = round(needed or self._account.n_train)
                entry.worth_more = needed is None
            found.append(entry)
        return found

    def _labels_needed(
        self, baseline: Variant, score: float, points: list[controls.Thinning]
    ) -> float | None:
        scores = [
            over_splits(self._held(baseline, point), self._goal, self._design(point)).mean
            for point in (*points, None)
        ]
        return labels_needed(score, [*(p.value for p in points), self._account.n_train], scores)

    def fit_rows(self) -> Iterator[dict[str, Any]]:
        for variant, point, outcomes in self._series.values():
            for split, held in enumerate(self._held(variant, point)):
                record = outcomes[split]["fit"]
                yield fit_row(
                    held,
                    self._target.goals,
                    record["parameters"],
                    variant=variant.name,
                    control=variant.control,
                    split=split,
                    seconds=record["seconds"],
                    **(point._asdict() if point else {}),
                )
