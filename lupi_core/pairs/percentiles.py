"""Exact and sampled percentiles of squared pair distances."""

from __future__ import annotations

from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lupi_core.arrays import Floats, Seed
from lupi_core.checks.parameters import require_at_least
from lupi_core.glossary import documented
from lupi_core.pairs.distances import Coordinates
from lupi_core.pairs.rows import BlockedRows, Progress, check_matrix
from lupi_core.pairs.sampling import sample_distances
from lupi_core.pairs.selection import count_pairs, select_distances

if TYPE_CHECKING:
    from distributed import Client

SAMPLE_PAIRS = 1_000_000
CONFIDENCE = 0.999


class SampledPercentiles(NamedTuple):
    """Squared distances, and a bound on the error of their ranks.

    With probability 0.999, every value lies between the exact percentiles at q - 100 * rank_error
    and q + 100 * rank_error.
    """

    values: Floats
    rank_error: float


@documented
def pairwise_percentiles(
    points: Any,
    q: ArrayLike,
    *,
    metric: ArrayLike | None = None,
    client: Client | None = None,
    progress: Progress | None = None,
) -> Floats:
    """Return exact percentiles of the squared distances between all pairs of rows.

    Equal to ``np.percentile(pdist(points, "sqeuclidean"), q)``, in memory that does not grow
    with the number of pairs.

    Returns
    -------
    float or ndarray
        The squared distances, in the shape of `q`.

    Examples
    --------
    >>> from lupi_core import pairwise_percentiles
    >>> pairwise_percentiles([[0], [1], [3]], [0, 50, 100]).tolist()
    [1.0, 4.0, 9.0]
    """
    rows = BlockedRows.of(check_matrix(points, "points"), client=client, progress=progress)
    return exact_from_rows(rows, q, metric)


@documented
def sampled_percentiles(
    points: Any,
    q: ArrayLike,
    *,
    metric: ArrayLike | None = None,
    client: Client | None = None,
    pairs: int = SAMPLE_PAIRS,
    random_state: Seed = 0,
    progress: Progress | None = None,
) -> SampledPercentiles:
    """Estimate `pairwise_percentiles` from a sample of pairs, in time linear in the rows.

    Parameters
    ----------
    pairs : int, default=1000000
        The number of pairs, drawn independently and uniformly.
    random_state : int, RandomState or None, default=0
        Seeds the draw.

    Returns
    -------
    SampledPercentiles
        The `values`, in the shape of `q`, and a bound `rank_error` on the error of their ranks.

    References
    ----------
    Massart (1990), "The tight constant in the Dvoretzky-Kiefer-Wolfowitz inequality", Annals of
    Probability 18, 1269.

    Examples
    --------
    >>> from lupi_core import sampled_percentiles
    >>> sampled_percentiles([[0], [1], [3]], [10, 50, 90], pairs=1000).values.tolist()
    [1.0, 4.0, 9.0]
    """
    rows = BlockedRows.of(check_matrix(points, "points"), client=client, progress=progress)
    return sampled_from_rows(rows, q, metric, pairs, random_state)


def exact_from_rows(rows: BlockedRows, q: ArrayLike, metric: ArrayLike | None) -> Floats:
    last = count_pairs(len(rows)) - 1
    position = last * (check_percentiles(q) / 100)
    lower = np.floor(position).astype(np.int64).clip(max=last)
    ranks = np.stack([lower, np.minimum(lower + 1, last)])
    found = select_distances(rows, Coordinates.of(rows, metric), ranks.ravel())
    a, b = _check_overflow(found).reshape(ranks.shape)
    # NumPy's own interpolation, which starts from the nearer end.
    t = position - lower
    values: Floats = np.where(t < 0.5, a + (b - a) * t, b - (b - a) * (1 - t))[()]
    return values


def sampled_from_rows(
    rows: BlockedRows, q: ArrayLike, metric: ArrayLike | None, pairs: int, random_state: Seed
) -> SampledPercentiles:
    q = check_percentiles(q)
    require_at_least("pairs", pairs, 1, Integral)
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    rng = np.random.default_rng(random_state)
    distances = _check_overflow(sample_distances(rows, Coordinates.of(rows, metric), pairs, rng))
    # The Dvoretzky-Kiefer-Wolfowitz bound, and one rank of interpolation on either side.
    error = np.sqrt(np.log(2 / (1 - CONFIDENCE)) / (2 * pairs))
    error += 1 / pairs + 1 / count_pairs(len(rows))
    values = np.percentile(distances, q, overwrite_input=True)
    return SampledPercentiles(values, min(float(error), 1.0))


def check_percentiles(q: ArrayLike) -> Floats:
    values = np.asarray(q, dtype=np.float64)
    if values.size == 0 or not ((values >= 0) & (values <= 100)).all():
        raise ValueError(f"percentiles must be one or more numbers from 0 to 100; got {values}")
    return values


def _check_overflow(distances: Floats) -> Floats:
    if not np.isfinite(distances).all():
        raise ValueError("squared distances overflow float64; rescale the columns")
    return distances
