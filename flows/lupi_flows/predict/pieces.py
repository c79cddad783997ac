"""Labelling a table in pieces, each read and written by whoever runs its job."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import pyarrow as pa

from lupi_catalogs import Piece, Table, write_table
from lupi_catalogs.formats.hats.writer import write_partition
from lupi_catalogs.formats.parquet.copies import as_parquet
from lupi_catalogs.outputs.atomic import replacing
from lupi_catalogs.outputs.checksums import checksum
from lupi_catalogs.urls import redact
from lupi_flows.cluster.executor import Executor, Job
from lupi_flows.cluster.fingerprint import digest
from lupi_flows.forecast.figures import Forecast, forecast
from lupi_flows.intake.sharing import PIECE_ROWS, joined_pieces, numbered, some_files
from lupi_flows.predict.labelling import LabelledBatch, Labelling
from lupi_flows.predict.sampling import BATCH_ROWS, draw_sample
from lupi_flows.predict.settings import PredictSettings
from lupi_flows.predict.tally import Tally, total

ROW_NUMBERS = pa.field("", pa.int64())  # nameless, so that it clashes with no column of a user's


class Done(TypedDict):
    """What a job reports."""

    tally: Tally
    checksums: dict[str, str]  # of the files that it wrote in a `Folder`


class Folder(NamedTuple):
    """An output whose files the jobs write: Parquet parts, or the partitions of HATS."""

    path: Path
    notes: dict[str, Any]
    is_hats: bool


def pieces_of(executor: Executor, labelling: Labelling, table: Table) -> list[Piece] | None:
    """Divide a table. None if it cannot be, and no worker needs it to be."""
    pieces = joined_pieces(table.within(labelling.bounds), PIECE_ROWS)
    if pieces is None and executor.client:
        pieces = joined_pieces(as_parquet(table, labelling.inputs, executor.folder), PIECE_ROWS)
    if pieces is not None:
        executor.require_visible([*some_files(pieces), executor.folder])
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


class Labels:
    """A table's labels, which jobs write to the executor's folder, or else to an output folder."""

    def __init__(
        self,
        executor: Executor,
        labelling: Labelling,
        table: Table,
        pieces: list[Piece] | None,
        key: str,
        folder: Folder | None = None,
    ) -> None:
        jobs, self._files, self._done = [], list[Path](), list[Done]()
        for number, piece in enumerate(pieces or [None]):
            name, own = "the table", None
            if piece:
                name = f"{redact(piece.file)} from row {piece.first_row:,}"
                own = digest(key, piece.key, folder and str(folder.path))
            file = folder.path / f"part-{number:05}.parquet" if folder else f"{own}.arrows"
            self._files.append(executor.folder / file)
            jobs.append(Job(name, own, (labelling, piece or table, self._files[-1], folder)))
        self._model, self._table = labelling.model, table
        self._jobs = executor.stream("Labelling", _label_piece, jobs)

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Yield them as soon as they are ready, with the input's row numbers as a last column."""
        with self._table.unchanged():
            for number, file in enumerate(self._files):
                if number == len(self._done):
                    self._done.append(next(self._jobs))
                with pa.memory_map(str(file)) as stream:
                    yield from pa.ipc.open_stream(stream)

    def finish(self) -> Done:
        """Wait for every job, and add up what they report."""
        with self._table.unchanged():
            self._done.extend(self._jobs)
        checksums = {
            name: value for done in self._done for name, value in done["checksums"].items()
        }
        return Done(tally=total(self._model, (d["tally"] for d in self._done)), checksums=checksums)

    def close(self) -> None:
        self._jobs.close()


def _label_piece(
    labelling: Labelling, source: Table | Piece, out: Path, folder: Folder | None
) -> Done:
    tallies, schema, written = [], labelling.schema, list[Path]()

    def labelled() -> Iterator[LabelledBatch]:
        for first_row, batch in numbered(source, labelling.inputs, BATCH_ROWS):
            tallies.append((found := labelling.label(batch, first_row)).tally)
            yield found

    if folder is None:
        schema = schema.append(ROW_NUMBERS)
        with replacing(out) as temporary, pa.ipc.new_stream(str(temporary), schema) as writer:
            for batch in labelled():
                writer.write_batch(pa.record_batch([*batch.output.columns, batch.rows], schema))
    elif folder.is_hats and isinstance(source, Piece):
        for part, batches in _by_part(source.parts, labelled()):
            write_partition(folder.path, str(part.partition), schema, batches)
            written.append(folder.path / str(part.partition))
    else:
        with replacing(out) as temporary:
            write_table(temporary, schema, lambda: (b.output for b in labelled()), folder.notes)
        written.append(out)
    checksums = {f.relative_to(folder.path).as_posix(): checksum(f) for f in written if folder}
    return Done(tally=total(labelling.model, tallies), checksums=checksums)


def _by_part(
    parts: Sequence[Piece], labelled: Iterator[LabelledBatch]
) -> Iterator[tuple[Piece, Iterable[pa.RecordBatch]]]:
    """Give each partition its own rows. Those that were joined are small enough to hold."""
    if len(parts) == 1:
        yield parts[0], (batch.output for batch in labelled)
        return
    held = [(batch.output, batch.rows) for batch in labelled]
    for part in parts:
        ends = part.first_row, part.first_row + part.rows
        yield part, [output[slice(*rows.searchsorted(ends))] for output, rows in held]
