"""The pair-distance percentiles that ITML's candidates share, computed once for a training set."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from lupi_core.arrays import Floats
from lupi_core.protocol.dataset import Dataset
from lupi_core.protocol.variant import Thresholds

LOW, HIGH = [2, 3, 5, 7, 10], [80, 85, 90, 95]
PERCENTILE_NAMES = ("a_star", "b_star", "a", "b")


def pair_thresholds(
    labelled: Dataset,
    also: Iterable[float],
    exact_up_to: int,
    sample_pairs: int,
    shrinkage: float = 0,
) -> Thresholds:
    """Find the percentiles of the search grid, and `also` those that a user fixed."""
    from lupi_core.metrics.precision import Whitener
    from lupi_core.pairs import pairwise_percentiles, sampled_percentiles
    from lupi_core.pairs.moments import Moments

    q = sorted({float(value) for value in (*LOW, *HIGH, *also)})

    def percentiles(values: Floats, shared_unit: bool) -> tuple[dict[float, float], float]:
        rows = values[~np.isnan(values).any(axis=1)]
        if len(rows) < 2 or not np.ptp(rows, axis=0).any():
            return dict.fromkeys(q, 0.0), 0.0  # the metric's own fit warns of this
        # The metric repeats this whitening, and reports any trouble with it.
        options: dict[str, Any] = {"shared_unit": shared_unit, "report": lambda note: None}
        points = Whitener.of(Moments.of(rows), "the rows", shrinkage, **options).apply(rows)
        if len(points) <= exact_up_to:
            found, error = pairwise_percentiles(points, q), 0.0
        else:
            found, error = sampled_percentiles(points, q, pairs=sample_pairs)
        return dict(zip(q, found.tolist(), strict=True)), error

    privileged, first = percentiles(labelled.Z, shared_unit=False)
    features, second = percentiles(labelled.X, shared_unit=True)
    return Thresholds(privileged, features, max(first, second))
