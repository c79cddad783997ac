"""Sharing out the reading of a table, so that the driver need not do it."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import pyarrow as pa

from lupi_catalogs import Piece, Table
from lupi_flows.cluster.executor import Executor, Job
from lupi_flows.errors import LupiError

if TYPE_CHECKING:
    from distributed import Client

Result = TypeVar("Result")
Source = Table | Piece

PIECE_ROWS = 500_000
MOST_FILES = 250  # in one piece; opening a file takes as long as labelling 2,000 rows


def joined_pieces(table: Table, most_rows: int) -> list[Piece] | None:
    """Divide a table, and join its small files. None if its format cannot be divided."""
    if (pieces := table.pieces(most_rows)) is None:
        return None
    runs, rows = list[list[Piece]](), 0
    for piece in pieces:
        if not runs or (rows := rows + piece.rows) > most_rows or len(runs[-1]) == MOST_FILES:
            runs.append([])
            rows = piece.rows
        runs[-1].append(piece)
    return list(map(Piece.joined, runs))


def some_files(pieces: Sequence[Piece]) -> list[str]:
    """Give enough of the files to show that a worker can see them."""
    files = [part.file for piece in pieces for part in piece.parts]
    return list(dict.fromkeys(files[:: 1 + len(files) // 100]))


def numbered(source: Source, columns: list[str], rows: int) -> Iterator[tuple[int, pa.RecordBatch]]:
    """Yield batches, each after the number of its first row in the table."""
    first_row = source.first_row if isinstance(source, Piece) else 0
    for batch in source.batches(columns, rows):
        yield first_row, batch
        first_row += len(batch)


def in_shares(
    client: "Client | None",
    table: Table,
    function: Callable[..., Result],
    *arguments: Any,
    writing_in: Sequence[Path] = (),
) -> Iterator[Result]:
    """Yield `function(*arguments, sources)` for each worker's share of a table's pieces.

    Workers that cannot see the files leave the reading to this machine.
    """
    if len(pieces := joined_pieces(table, PIECE_ROWS) or []) < 2:
        yield function(*arguments, [table])
        return
    executor = Executor(client, Path())
    try:
        executor.require_visible([*some_files(pieces), *writing_in])
    except LupiError:
        executor.client = None
    count = min(executor.n_workers, len(pieces))
    jobs = [Job(f"reading, part {n}", None, (*arguments, pieces[n::count])) for n in range(count)]
    with table.unchanged():
        yield from executor.stream("", function, jobs)
