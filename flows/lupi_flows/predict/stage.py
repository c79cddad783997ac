"""The predict stage: one output row for every input row, in the same order."""

import hashlib
import logging
import math
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from lupi_catalogs import Table, open_table
from lupi_catalogs.files import checksum
from lupi_core import Labeller
from lupi_core.labeller import UNFAMILIAR_SHARE
from lupi_flows.cluster import require_visible, run_all
from lupi_flows.files import exclusive, keep_input_safe, read_finished, replacing, write_json
from lupi_flows.fingerprint import code_digest, digest
from lupi_flows.predict.layout import Layout, find_layout, open_labeller, output_schema
from lupi_flows.predict.settings import PredictSettings
from lupi_flows.predict.work import Counts, Piece, label_piece
from lupi_flows.predict.writers import Output, writer_for
from lupi_flows.progress import Progress, silent

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger(__name__)

PIECE_ROWS = 500_000
_NOTABLE_SHIFT = 0.5  # of a feature's mean, in training standard deviations


class Labelled(BaseModel):
    """What a run of `run_predict` found."""

    rows: int
    labels: dict[str, int]
    uncertain: int
    unfamiliar: int
    unusable: dict[str, int]  # by reason
    simulated: bool
    warnings: list[str]


def run_predict(
    model: str | Path,
    table: str | Path,
    out: str | Path,
    settings: PredictSettings,
    client: "Client",
    progress: Progress = silent,
) -> Labelled:
    """Label a table into the file `out`. A run that was killed goes on from its finished pieces."""
    out = Path(out).expanduser().resolve()
    write, labeller, source = writer_for(out), open_labeller(model), open_table(table)
    for given in (model, table):
        keep_input_safe(given, [out])
    layout = find_layout(labeller, source, settings)
    schema = output_schema(labeller, source, layout)
    work = out.with_name(f".{out.name}.work")
    with exclusive(work):
        # Workers read a copy, so that publishing a new model cannot change this run halfway.
        content = Path(model).read_bytes()
        model_digest = hashlib.sha256(content).hexdigest()
        (work / "model.lupi").write_bytes(content)
        files = source.parquet_files or [_as_parquet(source, layout, work)]
        require_visible(client, [*files, work / "model.lupi"])
        inputs = (code_digest("lupi_core", "lupi_catalogs", "lupi_flows"), model_digest, layout)
        pieces = {
            work / f"{digest(inputs, stamp, piece)}.arrow": piece for stamp, piece in _pieces(files)
        }
        counts = _label_pieces(pieces, work / "model.lupi", layout, schema, client, progress)

        result = _result(counts, labeller, source, layout, schema)
        notes = {
            "format_version": 1,
            "simulated": result.simulated,
            "variant": labeller.origin["variant"],
            "model_sha256": model_digest,
        }
        with replacing(out) as temporary:
            write(
                temporary, Output(schema, result.rows, counts.widths, notes, _batches(list(pieces)))
            )
        shutil.rmtree(work)
    for warning in result.warnings:
        log.warning("%s", warning)
    return result


def _as_parquet(table: Table, layout: Layout, work: Path) -> str:
    """Copy the columns needed, under a name that follows their content."""
    schema = pa.schema([table.schema.field(name) for name in layout.columns])
    copy = work / "input.parquet"
    with pq.ParquetWriter(copy, schema, use_dictionary=False, compression="none") as writer:
        for batch in table.batches(layout.columns):
            writer.write_batch(batch.cast(schema))
    named = work / f"input-{checksum(copy)}.parquet"
    if not named.exists():
        copy.replace(named)
    return str(named)


def _pieces(files: list[str]) -> Iterator[tuple[str, Piece]]:
    """Yield runs of row groups, each with a stamp that changes whenever its file does."""
    first_row = 0
    for file in files:
        storage, path = fsspec.core.url_to_fs(file)
        with storage.open(path) as stream:
            metadata = pq.read_metadata(stream)
        stamp, groups, rows = storage.ukey(path), [], 0
        for group in range(metadata.num_row_groups):
            groups.append(group)
            rows += metadata.row_group(group).num_rows
            if rows >= PIECE_ROWS or group == metadata.num_row_groups - 1:
                yield stamp, Piece(file, groups, first_row)
                first_row, groups, rows = first_row + rows, [], 0


def _label_pieces(
    pieces: dict[Path, Piece],
    model: Path,
    layout: Layout,
    schema: pa.Schema,
    client: "Client",
    progress: Progress,
) -> Counts:
    todo = {
        f"{piece.file} from row {piece.first_row:,}": path
        for path, piece in pieces.items()
        if not (path.exists() and read_finished(path.with_suffix(".json")))
    }
    done = len(pieces) - len(todo)
    progress("Labelling", done, len(pieces))
    calls = {name: (model, layout, schema, pieces[path], path) for name, path in todo.items()}
    for name, found in run_all(client, label_piece, calls):
        write_json(todo[name].with_suffix(".json"), found.model_dump())
        done += 1
        progress("Labelling", done, len(pieces))
    counts = Counts()
    for path in pieces:
        counts.add(Counts.model_validate(read_finished(path.with_suffix(".json"))))
    return counts


def _batches(paths: list[Path]) -> Iterator[pa.RecordBatch]:
    for path in paths:
        with pa.OSFile(str(path)) as file:
            reader = pa.ipc.open_file(file)
            yield from map(reader.get_batch, range(reader.num_record_batches))


def _result(
    counts: Counts, model: Labeller, table: Table, layout: Layout, schema: pa.Schema
) -> Labelled:
    warnings = _differences(counts)
    if model.origin["simulated"] and not table.simulated:
        warnings.append("the model was trained on simulated galaxies; its labels mean nothing")
    if counts.rows["no_id"]:
        hint = "; astropy and pandas round such a Parquet column, so write FITS for them"
        rounded = pa.types.is_integer(schema[0].type)
        warnings.append(f"{counts.rows['no_id']:,} rows have no {layout.id}{hint * rounded}")
    return Labelled(
        rows=counts.rows["all"],
        labels=counts.labels,
        uncertain=counts.rows["uncertain"],
        unfamiliar=counts.rows["unfamiliar"],
        unusable=counts.reasons,
        simulated=model.origin["simulated"] or table.simulated,
        warnings=warnings,
    )


def _differences(counts: Counts) -> list[str]:
    """Say how the table as a whole differs from the training rows, beyond chance."""
    usable = counts.rows["all"] - counts.rows["unusable"]
    if not usable:
        return []
    signs = [
        f"{name} is {abs(shift):.1f} standard deviations {'higher' if shift > 0 else 'lower'}"
        for name, total in counts.shifts.items()
        if abs(shift := total / usable) > _NOTABLE_SHIFT + 3 / math.sqrt(usable)
    ]
    if counts.rows["unfamiliar"] > 5 * UNFAMILIAR_SHARE * usable + 3:
        share = counts.rows["unfamiliar"] / usable
        signs.append(f"{share:.1%} of the rows are unfamiliar, against {UNFAMILIAR_SHARE:.1%}")
    if not signs:
        return []
    return [
        f"this table is unlike the training set ({'; '.join(signs)}), "
        "so expect more errors than the study measured, and probabilities that are off"
    ]
