"""Labelling a table in pieces, each read and written by whoever runs its job."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa

from lupi_catalogs import Piece, Table
from lupi_catalogs.formats.hats.writer import write_partition
from lupi_catalogs.formats.parquet.copies import as_parquet
from lupi_catalogs.outputs.atomic import replacing
from lupi_catalogs.urls import redact
from lupi_flows.cluster.executor import Executor, Job
from lupi_flows.cluster.fingerprint import digest
from lupi_flows.forecast.figures import Forecast, forecast
from lupi_flows.predict.labelling import LabelledBatch, Labelling
from lupi_flows.predict.sampling import BATCH_ROWS, draw_sample
from lupi_flows.predict.settings import PredictSettings
from lupi_flows.predict.tally import Tally, total

PIECE_ROWS = 500_000
ROW_NUMBERS = pa.field("", pa.int64())  # nameless, so that it clashes with no column of a user's


def labelled_batches(
    labelling: Labelling, source: Table | Piece, first_row: int = 0
) -> Iterator[LabelledBatch]:
    for batch in source.batches(labelling.inputs, BATCH_ROWS):
        yield labelling.label(batch, first_row)
        first_row += len(batch)


def pieces_of(executor: Executor, labelling: Labelling, table: Table) -> list[Piece] | None:
    """Divide a table. None if it cannot be, and no worker needs it to be."""
    pieces = table.within(labelling.bounds).pieces(PIECE_ROWS)
    if pieces is None and executor.client:
        pieces = as_parquet(table, labelling.inputs, executor.folder).pieces(PIECE_ROWS)
    if pieces is not None:
        executor.require_visible([*dict.fromkeys(p.file for p in pieces), executor.folder])
    return pieces


def survey(
    executor: Executor,
    labelling: Labelling,
    table: Table,
    pieces: list[Piece] | None,
    settings: PredictSettings,
) -> Forecast:
    """Work out the table's figures from a sample, and have `labelling` flag its rows to match."""
    rows = draw_sample(executor, labelling.sampler, table, pieces)
    expected, rules = forecast(labelling.model, rows, labelling.pure, settings.adapt)
    labelling.follow(rules)
    return expected


def label_pieces(
    executor: Executor,
    labelling: Labelling,
    table: Table,
    pieces: list[Piece] | None,
    key: str,
    hats: Path | None = None,
) -> tuple[list[Path], Tally]:
    """Write each piece's labels to the executor's folder, or as a partition of `hats`.

    Each file has the input's row numbers as a last column. Returns the files in order.
    """
    work = executor.folder
    if pieces is None:
        jobs = [Job("the table", None, (labelling, table, 0, work / "whole.arrows", None))]
    else:
        keys = [digest(key, piece.key, piece.first_row, bool(hats)) for piece in pieces]
        jobs = [
            Job(
                f"{redact(piece.file)} from row {piece.first_row:,}",
                own,
                (labelling, piece, piece.first_row, hats or work / f"{own}.arrows", hats),
            )
            for piece, own in zip(pieces, keys, strict=True)
        ]
    with table.unchanged():
        tallies = executor.map("Labelling", _label_piece, jobs)
    return [job.arguments[3] for job in jobs], total(labelling.model, tallies)


def stored_batches(files: Iterable[Path]) -> Iterator[pa.RecordBatch]:
    for file in files:
        with pa.OSFile(str(file)) as stream:
            yield from pa.ipc.open_stream(stream)


def _label_piece(
    labelling: Labelling, source: Table | Piece, first_row: int, out: Path, hats: Path | None
) -> Tally:
    tallies = []

    def outputs() -> Iterator[LabelledBatch]:
        for labelled in labelled_batches(labelling, source, first_row):
            tallies.append(labelled.tally)
            yield labelled

    if hats and isinstance(source, Piece) and source.partition:
        write_partition(hats, source.partition, labelling.schema, (b.output for b in outputs()))
    else:
        schema = labelling.schema.append(ROW_NUMBERS)
        with replacing(out) as temporary, pa.ipc.new_stream(str(temporary), schema) as writer:
            for batch in outputs():
                writer.write_batch(pa.record_batch([*batch.output.columns, batch.rows], schema))
    return total(labelling.model, tallies)
