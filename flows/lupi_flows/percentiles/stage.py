"""The percentile stage: squared pair distances of Parquet columns, read by the workers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import groupby
from typing import Literal

import numpy as np
from distributed import Client, KilledWorker

from lupi_catalogs import Cleaning, Piece, Table, clean_numbers
from lupi_core.arrays import Floats
from lupi_core.metrics.precision import Whitener
from lupi_core.pairs.moments import Moments, pool
from lupi_core.pairs.percentiles import (
    check_percentiles,
    exact_from_rows,
    sampled_from_rows,
)
from lupi_core.pairs.rows import TILE_ROWS, BlockedRows
from lupi_flows.cluster.progress import Progress, silent
from lupi_flows.errors import LupiError
from lupi_flows.fitting.settings import PercentileSettings

Metric = Literal["euclidean", "mahalanobis"]

# A table is cut into this many parts at most, which keeps the task graph small.
_MAX_PARTS = 64


@dataclass(frozen=True)
class Percentiles:
    """The squared distances at some percentiles. `SampledPercentiles` explains `rank_error`."""

    q: list[float]
    values: list[float]
    rows_used: int
    rows_dropped: int  # for a missing or bad value
    exact: bool
    rank_error: float
    warnings: list[str]


class _Part:
    """Consecutive pieces of a table. Yields their rows that have every value, a tile at a time."""

    def __init__(
        self, pieces: list[Piece], columns: list[str], cleaning: Cleaning, tile_rows: int
    ) -> None:
        self.pieces, self.rows = pieces, sum(piece.rows for piece in pieces)
        self.columns, self.cleaning, self.tile_rows = columns, cleaning, tile_rows

    def __iter__(self) -> Iterator[Floats]:
        for piece in self.pieces:
            for batch in piece.batches(self.columns, self.tile_rows):
                values, _ = clean_numbers(batch, self.columns, self.cleaning)
                yield np.ascontiguousarray(values[~np.isnan(values).any(axis=1)])

    def moments(self) -> Moments:
        return sum(map(Moments.of, self), Moments.of(np.empty((0, len(self.columns)))))

    def divide(self, cut_groups: bool) -> list["_Part"]:
        """Cutting row groups pays only when there is much more to compute than to read."""
        size = self.tile_rows * -(-self.rows // (_MAX_PARTS * self.tile_rows))
        pieces = [
            p for piece in self.pieces for p in piece.split(size if cut_groups else self.rows)
        ]
        runs = groupby(pieces, lambda piece: piece.first_row // size)
        return [_Part(list(run), self.columns, self.cleaning, self.tile_rows) for _, run in runs]


def table_percentiles(
    table: Table,
    columns: Sequence[str],
    q: Sequence[float],
    *,
    metric: Metric,
    settings: PercentileSettings,
    client: Client,
    cleaning: Cleaning,
    progress: Progress = silent,
) -> Percentiles:
    """Return the percentiles `q` of the squared distances between the rows of a Parquet table.

    Rows with a missing or bad value are left out and counted.
    """
    try:
        wanted = check_percentiles(q).ravel().tolist()
        pieces = table.pieces(settings.tile_rows) or []
        whole = _Part(pieces, table.resolve(columns), cleaning, settings.tile_rows)
        compute = partial(_compute, whole, wanted, metric, settings)
        if whole.rows > min(settings.tile_rows, TILE_ROWS):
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
    exact_from_rows(BlockedRows.of(np.random.default_rng(0).random((300, 2))), 50, np.eye(2))


def _compute(
    whole: _Part,
    q: list[float],
    metric: Metric,
    settings: PercentileSettings,
    client: Client | None,
    progress: Progress,
) -> Percentiles:
    def survey(cut_groups: bool) -> tuple[BlockedRows, Moments]:
        unsized = BlockedRows(whole.divide(cut_groups), [], len(whole.columns), client, progress)
        found = list(unsized.run(_Part.moments, [(p,) for p in unsized.parts], "Reading rows"))
        return replace(unsized, sizes=[part.count for part in found]), pool(found)

    if not whole.rows:
        raise LupiError("the table has no rows")
    surely_exact = whole.rows <= settings.exact_up_to
    rows, moments = survey(cut_groups=surely_exact)
    dropped, exact = whole.rows - len(rows), len(rows) <= settings.exact_up_to
    if len(rows) < 2:
        raise LupiError(
            f"pair distances need 2 rows with all of {', '.join(whole.columns)}; "
            f"{len(rows)} have them and {dropped:,} do not"
        )
    if exact and not surely_exact and len(rows) > settings.tile_rows:
        rows, moments = survey(cut_groups=True)

    notes: list[str] = []
    matrix = None
    if metric == "mahalanobis":
        matrix = Whitener.of(moments, "the table", report=notes.append).precision
    if exact:
        values, error = exact_from_rows(rows, q, matrix), 0.0
    else:
        values, error = sampled_from_rows(rows, q, matrix, settings.sample_pairs, random_state=0)
    return Percentiles(q, values.tolist(), len(rows), dropped, exact, error, notes)
