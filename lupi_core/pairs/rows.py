"""A table as parts that are read one block at a time, in this thread or on a Dask cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from dask.base import compute, is_dask_collection
from dask.delayed import delayed

from lupi_core.arrays import Floats, unmasked

if TYPE_CHECKING:
    from distributed import Client

Result = TypeVar("Result")

# Consecutive rows, as blocks. A part can be pickled, and read any number of times.
Part = Iterable[Floats]
# Called with the name of a step, the tasks done and the tasks in all.
Progress = Callable[[str, int, int], None]

TILE_ROWS = 32_768


class ArrayPart:
    """The same rows of one or more arrays, side by side."""

    def __init__(self, *arrays: Any) -> None:
        self.arrays = arrays

    def __iter__(self) -> Iterator[Floats]:
        arrays = [np.ascontiguousarray(unmasked(array), dtype=np.float64) for array in self.arrays]
        yield arrays[0] if len(arrays) == 1 else np.hstack(arrays)


@dataclass(frozen=True)
class BlockedRows:
    """Parts (or Dask tasks that give them), their sizes, and where work on them runs."""

    parts: Sequence[Any]
    sizes: Sequence[int]
    n_columns: int
    client: Client | None = None
    progress: Progress | None = None

    @classmethod
    def of(
        cls, *arrays: Any, client: Client | None = None, progress: Progress | None = None
    ) -> BlockedRows:
        """Cut matrices of one length into parts, whatever chunks they came in."""
        n_rows = len(arrays[0])
        starts = range(0, n_rows, TILE_ROWS)
        pieces = [
            array.rechunk((TILE_ROWS, -1)).to_delayed().ravel()
            if is_dask_collection(array)
            else [array[start : start + TILE_ROWS] for start in starts]
            for array in arrays
        ]
        make_part = delayed(ArrayPart) if any_lazy(arrays) else ArrayPart
        return cls(
            [make_part(*side_by_side) for side_by_side in zip(*pieces, strict=True)],
            [min(TILE_ROWS, n_rows - start) for start in starts],
            sum(array.shape[1] for array in arrays),
            client,
            progress,
        )

    def __len__(self) -> int:
        return sum(self.sizes)

    @property
    def fits_one_tile(self) -> bool:
        return len(self.parts) == 1 and len(self) <= TILE_ROWS

    def first_block(self) -> Floats:
        """Return the first rows of the table."""
        part = next(part for part, size in zip(self.parts, self.sizes, strict=True) if size)
        (block,) = self.run(_first_rows, [(part,)])
        return block

    def map(self, function: Callable[[Part], Result], step: str | None = None) -> Iterator[Result]:
        """Apply a function to each part. Results keep their order, so sums are repeatable."""
        return self.run(function, [(part,) for part in self.parts], step)

    def run(
        self,
        function: Callable[..., Result],
        tasks: Sequence[tuple[Any, ...]],
        step: str | None = None,
        *,
        ordered: bool = True,
    ) -> Iterator[Result]:
        """Call a function on each tuple of arguments, which may hold parts or lists of them."""
        if self.client is not None:
            results = _on_cluster(function, tasks, self.client, ordered)
        elif any_lazy(self.parts[:1]):
            # Naming the scheduler keeps the work away from any client that happens to exist.
            results = (function(*compute(*task, scheduler="synchronous")) for task in tasks)
        else:
            results = (function(*task) for task in tasks)
        for done, result in enumerate(results, start=1):
            if step and self.progress:
                self.progress(step, done, len(tasks))
            yield result


def any_lazy(arrays: Iterable[Any]) -> bool:
    return any(is_dask_collection(array) for array in arrays)


def check_matrix(points: Any, name: str) -> Any:
    """Return a NumPy or Dask matrix of two rows or more, without reading its values."""
    if np.ma.is_masked(points):
        raise ValueError(f"{name} has masked values; drop their rows first")
    if not is_dask_collection(points):
        points = np.asarray(points)
    if points.dtype.kind not in "biufO":
        raise ValueError(f"{name} must hold real numbers, not {points.dtype}")
    if np.isnan(points.shape).any():
        raise ValueError(f"{name} has chunks of unknown size; call compute_chunk_sizes() first")
    if points.ndim != 2 or points.shape[0] < 2 or points.shape[1] < 1:
        raise ValueError(
            f"{name} must be a matrix of at least 2 rows and 1 column; its shape is {points.shape}"
        )
    return points


def check_finite(block: Floats, name: str) -> Floats:
    if not np.isfinite(block).all():
        raise ValueError(f"{name} contains NaN or infinity")
    return block


def _first_rows(part: Part) -> Floats:
    return next(block for block in part if len(block))[:101].copy()


def _on_cluster(
    function: Callable[..., Result], tasks: Sequence[tuple[Any, ...]], client: Client, ordered: bool
) -> Iterator[Result]:
    from distributed import as_completed

    lazy = delayed(function, pure=False)
    futures = client.compute([lazy(*task) for task in tasks])
    try:
        for future in futures if ordered else as_completed(futures, loop=client.loop):
            yield future.result()
            future.release()
    finally:
        for future in futures:
            future.release()
