"""The percentile stage: squared pair distances of Parquet columns, read by the workers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Literal, get_args

import numpy as np
from distributed import Client, KilledWorker

from lupi_catalogs import Cleaning
from lupi_core.metrics.precision import Whitener
from lupi_core.pairs.moments import Moments, pool
from lupi_core.pairs.percentiles import (
    check_percentiles,
    exact_from_rows,
    sampled_from_rows,
)
from lupi_core.pairs.rows import TILE_ROWS, Rows
from lupi_flows.cluster.progress import Progress, silent
from lupi_flows.errors import LupiError
from lupi_flows.fitting.settings import PercentileSettings
from lupi_flows.percentiles.parquet_rows import (
    ParquetPart,
    Selection,
    Span,
    divide,
    list_row_groups,
)

__all__ = ["Metric", "PercentileSettings", "Percentiles", "table_percentiles"]

Metric = Literal["euclidean", "mahalanobis"]


@dataclass(frozen=True)
class Percentiles:
    """Percentiles of the squared distances between a table's rows.

    Attributes
    ----------
    q, values : list of float
        The percentiles, and the squared distances at them.
    rows_used, rows_dropped : int
        Selected rows with only valid values, and the others.
    exact : bool
        Whether every pair was used.
    rank_error : float
        Zero if exact. Otherwise, with probability 0.999, every value lies between the exact
        percentiles at q - 100 * rank_error and q + 100 * rank_error.
    warnings : list of str
        About the columns.
    """

    q: list[float]
    values: list[float]
    rows_used: int
    rows_dropped: int
    exact: bool
    rank_error: float
    warnings: list[str]


def table_percentiles(
    files: Sequence[str],
    columns: Sequence[str],
    q: Sequence[float],
    *,
    metric: Metric,
    settings: PercentileSettings,
    client: Client,
    where: str | None = None,
    cleaning: Cleaning | None = None,
    progress: Progress = silent,
) -> Percentiles:
    """Return percentiles of the squared distances between the rows of Parquet files.

    Parameters
    ----------
    files : sequence of str
        Paths or fsspec URLs.
    columns : sequence of str
        The coordinates. Rows with a null, NaN or infinite value are left out and counted.
    q : sequence of float
        From 0 to 100.
    metric : {"euclidean", "mahalanobis"}
        The distance.
    settings : PercentileSettings
        When pairs are sampled.
    client : distributed.Client
        The cluster.
    where : str, optional
        A boolean column that selects rows.
    cleaning : Cleaning, optional
        Further values that count as missing.
    progress : callable, optional
        Called with the name of a step, the units done and the units in all.

    Returns
    -------
    Percentiles
    """
    if metric not in get_args(Metric):
        raise LupiError(f"the metric must be euclidean or mahalanobis, not {metric!r}")
    if not columns:
        raise LupiError("name at least one column")
    selection = Selection(tuple(columns), where, cleaning, settings.tile_rows)
    try:
        wanted = check_percentiles(q).ravel().tolist()
        groups = list_row_groups(files, selection)
        compute = partial(_compute, groups, selection, wanted, metric, settings)
        if sum(group.stop for group in groups) > min(settings.tile_rows, TILE_ROWS):
            _compile_kernels()
            return compute(client, progress)
        # One task on one worker spares a small table the round trips of several passes.
        result: Percentiles = client.submit(compute, None, silent, pure=False).result()
    except ValueError as error:
        raise LupiError(str(error)) from None
    except KilledWorker:
        raise LupiError(
            "computing percentiles killed every worker that tried; "
            "give them more memory, or lower tile_rows"
        ) from None
    progress("Pair distances", 1, 1)
    return result


@cache
def _compile_kernels() -> None:
    """Fill numba's cache here: a worker that compiles for itself grows by some 80 MB for good."""
    exact_from_rows(Rows.of(np.random.default_rng(0).random((300, 2))), 50, np.eye(2))


def _compute(
    groups: list[Span],
    selection: Selection,
    q: list[float],
    metric: Metric,
    settings: PercentileSettings,
    client: Client | None,
    progress: Progress,
) -> Percentiles:
    def survey(cut_groups: bool) -> tuple[Rows, Moments, int]:
        parts = divide(groups, selection, cut_groups=cut_groups)
        unsized = Rows(parts, [], len(selection.columns), client, progress)
        found = unsized.run(ParquetPart.survey, [(part,) for part in parts], "Reading rows")
        moments, dropped = zip(*found, strict=True)
        return replace(unsized, sizes=[part.count for part in moments]), pool(moments), sum(dropped)

    if not groups:
        raise LupiError("the table has no rows")
    surely_exact = sum(group.stop for group in groups) <= settings.exact_up_to
    rows, moments, dropped = survey(cut_groups=surely_exact)
    if len(rows) < 2:
        raise LupiError(
            f"pair distances need 2 rows with all of {', '.join(selection.columns)}; "
            f"{len(rows)} have them and {dropped:,} do not"
        )
    exact = len(rows) <= settings.exact_up_to
    if exact and not surely_exact and len(rows) > settings.tile_rows:
        rows, moments, dropped = survey(cut_groups=True)

    notes: list[str] = []
    matrix = None
    if metric == "mahalanobis":
        matrix = Whitener.of(moments, "the table", report=notes.append).precision
    if exact:
        values, error = exact_from_rows(rows, q, matrix), 0.0
    else:
        values, error = sampled_from_rows(rows, q, matrix, settings.sample_pairs, random_state=0)
    return Percentiles(q, values.tolist(), len(rows), dropped, exact, error, notes)
