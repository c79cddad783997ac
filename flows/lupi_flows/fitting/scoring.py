"""From one held-out prediction for each row to the scores in a summary."""

from itertools import pairwise
from typing import Any, get_args

import numpy as np
import pyarrow as pa

from lupi_core.arrays import Bools, Floats
from lupi_core.evaluation import scores
from lupi_core.evaluation.heldout import HeldOut
from lupi_core.evaluation.intervals import Estimate, over_rows, proportion
from lupi_core.evaluation.purity import PurityCurves
from lupi_flows.report.summary import (
    Account,
    ClassScores,
    Cut,
    Interval,
    Mistake,
    Recovery,
    SavedModel,
    Scores,
)

_MISTAKES_LISTED = 20


def as_interval(found: Estimate) -> Interval:
    return Interval(mean=found.mean, low=found.low, high=found.high)


def confusion_counts(held: HeldOut, account: Account) -> Any:
    return scores.confusion(held.truth, held.labels, len(account.classes)).astype(np.int64)


def mistakes_by_magnitude(held: HeldOut, magnitudes: Floats, account: Account) -> Any:
    if not account.magnitude_edges:
        return np.empty(0)
    groups = (magnitudes, magnitudes[held.labels != held.truth])
    return np.array([np.histogram(group, account.magnitude_edges)[0] for group in groups])


def magnitudes_of(rows: pa.Table) -> Floats:
    if "magnitude" not in rows.column_names:
        return np.full(len(rows), np.nan)
    return np.asarray(rows["magnitude"].to_numpy())


def model_scores(
    held: HeldOut, rows: pa.Table, curves: PurityCurves, account: Account, **facts: Any
) -> SavedModel:
    """Score a model. `rows` says which row is which, and `facts` what the model is."""
    intervals = {goal: as_interval(over_rows(held, goal)) for goal in get_args(scores.Goal)}
    magnitudes, edges = magnitudes_of(rows), [*account.magnitude_edges[:-1], np.inf]
    bins = [(low <= magnitudes) & (magnitudes < high) for low, high in pairwise(edges)]
    bare = HeldOut(held.truth, held.labels, weight=held.weight, group=held.group)
    classes = [
        ClassScores(
            **dict(_recovery(bare, code)),
            share=np.average(held.truth == code, weights=held.weight),
            predicted_share=np.average(held.p[:, code], weights=held.weight),
            cuts=[
                Cut(**curves.at(code, int(place))._asdict())
                for place in np.flatnonzero(curves.completeness[code])
            ],
            by_magnitude=[_recovery(bare[inside], code) for inside in bins],
        )
        for code in range(len(account.classes))
    ]
    facts |= {goal: interval.mean for goal, interval in intervals.items()}
    return SavedModel(
        **facts,
        intervals=intervals,
        rows=len(held),
        confusion=confusion_counts(held, account).tolist(),
        calibration_error=scores.calibration_error(held),
        reliability=scores.reliability_by_class(held).tolist(),
        share_error=scores.share_error(held),
        classes=classes,
        mistakes=_worst_mistakes(held, rows, account),
    )


def as_variant_scores(
    model: SavedModel, held: HeldOut, rows: pa.Table, account: Account, seconds: float
) -> Scores:
    return Scores(
        **model.intervals,
        confusion=model.confusion,
        by_magnitude=mistakes_by_magnitude(held, magnitudes_of(rows), account).tolist(),
        seconds=seconds,
    )


def _recovery(held: HeldOut, code: int) -> Recovery:
    def share_right(among: Bools) -> Interval | None:
        rows = held[among]
        return as_interval(proportion(rows, rows.labels == rows.truth)) if len(rows) else None

    return Recovery(
        purity=share_right(held.labels == code), completeness=share_right(held.truth == code)
    )


def row_names(rows: pa.Table) -> list[str]:
    """Give each row's ID as text, or else its number."""
    ids = rows["id"].to_pylist() if "id" in rows.column_names else [None] * len(rows)
    numbers = rows["row"].to_pylist()
    return [f"row {n}" if id is None else str(id) for id, n in zip(ids, numbers, strict=True)]


def _worst_mistakes(held: HeldOut, rows: pa.Table, account: Account) -> list[Mistake]:
    wrong = np.flatnonzero(held.labels != held.truth)
    worst = wrong[np.argsort(-held.p[wrong, held.labels[wrong]], kind="stable")[:_MISTAKES_LISTED]]
    chosen = rows.take(worst)
    return [
        Mistake(
            id=name,
            position=[
                f"{row[axis]:.6f}" if isinstance(row[axis], float) else str(row[axis])
                for axis in ("ra", "dec")
                if row.get(axis) is not None
            ],
            truth=str(account.classes[held.truth[place]]),
            label=str(account.classes[held.labels[place]]),
            probability=held.p[place, held.labels[place]],
        )
        for place, name, row in zip(worst, row_names(chosen), chosen.to_pylist(), strict=True)
    ]
