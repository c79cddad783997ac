"""From held-out predictions of classes to the scores in a summary."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from lupi_core.arrays import Bools
from lupi_core.evaluation import scores
from lupi_core.evaluation.heldout import HeldOut
from lupi_core.evaluation.intervals import Interval, over_rows, proportion
from lupi_core.evaluation.purity import PurityCurves
from lupi_flows.targets.scores import (
    GOALS,
    ClassScores,
    Mistake,
    ModelScores,
    Recovery,
    Scored,
    row_names,
)

_MISTAKES_LISTED = 20


def model_scores(
    scored: Scored, classes: list[Any], edges: Sequence[float], **facts: Any
) -> ModelScores:
    held, magnitudes, curves = scored.held, scored.magnitudes, PurityCurves.of(scored.held)
    intervals: dict[str, Interval] = {goal: over_rows(held, goal) for goal in GOALS}
    bins = [(a <= magnitudes) & (magnitudes < b) for a, b in pairwise([*edges[:-1], np.inf])]
    bare = HeldOut(held.truth, held.labels, weight=held.weight, group=held.group)
    by_class = [
        ClassScores(
            **dict(_recovery(bare, code)),
            share=np.average(held.truth == code, weights=held.weight),
            predicted_share=np.average(held.p[:, code], weights=held.weight),
            cuts=curves.cuts(code),
            top=_top_of_list(held, code),
            by_magnitude=[_recovery(bare[inside], code) for inside in bins],
        )
        for code in range(len(classes))
    ]
    facts |= {goal: interval.mean for goal, interval in intervals.items()}
    return ModelScores(
        **facts,
        intervals=intervals,
        rows=len(held),
        confusion=_confusion(held, classes).tolist(),
        calibration_error=scores.calibration_error(held),
        reliability=scores.reliability_by_class(held).tolist(),
        share_error=scores.share_error(held),
        classes=by_class,
        mistakes=_worst_mistakes(scored, classes),
    )


def _top_of_list(held: HeldOut, code: int) -> Interval | None:
    members = held.truth == code
    top = np.argsort(-held.p[:, code], kind="stable")[: members.sum()]
    return proportion(held[top], members[top]) if len(top) else None


def breakdown(
    splits: Sequence[Scored], classes: list[Any], edges: Sequence[float]
) -> dict[str, Any]:
    def by_magnitude(scored: Scored) -> list[Any]:
        groups = (scored.magnitudes, scored.magnitudes[scored.held.labels != scored.held.truth])
        return [np.histogram(group, edges)[0] for group in groups] if edges else []

    return {
        "confusion": np.sum([_confusion(each.held, classes) for each in splits], 0).tolist(),
        "by_magnitude": np.sum([by_magnitude(each) for each in splits], 0).tolist(),
    }


def _confusion(held: HeldOut, classes: list[Any]) -> Any:
    return scores.confusion(held.truth, held.labels, len(classes)).astype(np.int64)


def _recovery(held: HeldOut, code: int) -> Recovery:
    def share_right(among: Bools) -> Interval | None:
        rows = held[among]
        return proportion(rows, rows.labels == rows.truth) if len(rows) else None

    return Recovery(
        purity=share_right(held.labels == code), completeness=share_right(held.truth == code)
    )


def _worst_mistakes(scored: Scored, classes: list[Any]) -> list[Mistake]:
    held, wrong = scored.held, np.flatnonzero(scored.held.labels != scored.held.truth)
    worst = wrong[np.argsort(-held.p[wrong, held.labels[wrong]], kind="stable")[:_MISTAKES_LISTED]]
    chosen = scored.rows.take(worst)
    return [
        Mistake(
            id=name,
            position=[
                f"{row[axis]:.6f}" if isinstance(row[axis], float) else str(row[axis])
                for axis in ("ra", "dec")
                if row.get(axis) is not None
            ],
            truth=str(classes[held.truth[place]]),
            label=str(classes[held.labels[place]]),
            probability=held.p[place, held.labels[place]],
        )
        for place, name, row in zip(worst, row_names(chosen), chosen.to_pylist(), strict=True)
    ]
