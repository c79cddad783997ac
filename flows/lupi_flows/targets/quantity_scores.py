"""From held-out predictions of a quantity to the scores in a summary."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, cast

import numpy as np

from lupi_core.arrays import Floats
from lupi_core.evaluation.estimates import Estimates
from lupi_core.evaluation.heldout import Goal
from lupi_core.evaluation.intervals import Interval, over_rows, proportion
from lupi_flows.targets.scores import Band, Miss, ModelScores, QuantityScores, Scored, row_names

_POINT_SCORES: tuple[Goal, ...] = ("bias", "scatter", "outliers")
_BANDS, _FEWEST_IN_A_BAND, _PIT_BINS = 6, 10, 20
_POINTS_SHOWN, _OUTLIERS_LISTED = 4000, 20


def model_scores(
    scored: Scored, edges: Sequence[float], about: dict[str, Any], **facts: Any
) -> ModelScores:
    held = cast(Estimates, scored.held)
    intervals = _scores(held) | {g: over_rows(held, g) for g in ("crps", "log_loss", "cde_loss")}
    levels = np.linspace(0, 1, 1 + np.clip(len(held) // (3 * _FEWEST_IN_A_BAND), 1, _BANDS))
    shown = np.random.default_rng(0).permutation(len(held))[:_POINTS_SHOWN]
    details = QuantityScores(
        **about,
        by_magnitude=_bands(held, scored.magnitudes, edges),
        by_prediction=_bands(held, held.labels, np.quantile(held.labels, levels).tolist()),
        pit=np.histogram(held.pit, _PIT_BINS, (0, 1), True, held.weights)[0].tolist(),
        points=[[float(f"{x:.6g}") for x in each[shown]] for each in (held.truth, held.labels)],
        worst=_worst(held, scored),
    )
    means: dict[str, Any] = {name: interval.mean for name, interval in intervals.items()}
    return ModelScores(**facts, **means, intervals=intervals, rows=len(held), quantity=details)


def _scores(held: Estimates) -> dict[str, Interval]:
    distances = np.abs(2 * held.pit - 1)
    covered = {
        f"coverage_{level}": proportion(held, distances <= level / 100) for level in (68, 95)
    }
    return {goal: over_rows(held, goal) for goal in _POINT_SCORES} | covered


def _bands(held: Estimates, values: Floats, edges: Sequence[float]) -> list[Band]:
    places = np.where(np.isnan(values), -1, np.digitize(values, edges[1:-1]))
    return [
        Band(low=low, high=high, rows=len(inside), scores=_scores(inside))
        for place, (low, high) in enumerate(pairwise(edges))
        if len(inside := held[places == place]) >= _FEWEST_IN_A_BAND
    ]


def _worst(held: Estimates, scored: Scored) -> list[Miss]:
    outliers = np.flatnonzero(held.losses("outliers"))
    worst = outliers[np.argsort(-np.abs(held.errors[outliers]), kind="stable")[:_OUTLIERS_LISTED]]
    rows, names = held[worst], row_names(scored.rows.take(worst))
    ends, rivals = rows.densities.quantiles([0.025, 0.975]), rows.densities.peaks()[1]
    return [
        Miss(id=name, truth=truth, predicted=Interval(mean=median, low=a, high=b), multimodal=rival)
        for name, truth, median, (a, b), rival in zip(
            names, rows.truth, rows.labels, ends, rivals.tolist(), strict=True
        )
    ]
