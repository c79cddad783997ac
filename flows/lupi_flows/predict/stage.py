"""The predict stage: one output row for every input row, in the same order."""

import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from lupi_catalogs import Table, check_writable, open_table, write_table
from lupi_catalogs.formats.hats.writer import finish_catalog, require_replaceable
from lupi_catalogs.outputs.atomic import put_in_place
from lupi_catalogs.outputs.ledger import Ledger, files_in
from lupi_catalogs.outputs.locking import working_beside
from lupi_catalogs.outputs.paths import keep_input_safe, require_local
from lupi_core.arrays import Ints
from lupi_flows.cluster.executor import Executor
from lupi_flows.cluster.fingerprint import code_digest, digest
from lupi_flows.cluster.progress import Progress, silent
from lupi_flows.errors import LupiError
from lupi_flows.forecast.figures import Forecast
from lupi_flows.intake.sources import paths_of, provenance, table_name
from lupi_flows.model.opening import OpenModel, open_model
from lupi_flows.predict.labelling import Labelling
from lupi_flows.predict.pieces import ROW_NUMBERS, Folder, Labels, pieces_of, survey
from lupi_flows.predict.settings import PredictSettings
from lupi_flows.predict.tally import Labelled, Tally, cautions, findings

if TYPE_CHECKING:
    from distributed import Client

__all__ = ["Labelled", "forecast_table", "predict_in_memory", "run_predict"]

log = logging.getLogger(__name__)

_PARQUET_SUFFIXES = ("", ".parquet", ".pq", ".hats")


def run_predict(
    model: Any,
    table: Any,
    out: str | Path,
    settings: PredictSettings,
    client: "Client | None" = None,
    progress: Progress = silent,
) -> Labelled:
    """Label a table into a file. A run that was killed goes on from its finished pieces.

    Parameters
    ----------
    model : str, path or Labeller
        A file is read once, so publishing a new model cannot change a run halfway.
    table : str, path or table
        Anything that `lupi_catalogs.open_table` takes.
    out : str or path
        Its suffix names the format. For a HATS catalogue, none or ".hats" gives HATS again.
        A folder, or a name that ends in "/", gets Parquet files that the workers write.
    settings : PredictSettings
        The columns to define and to keep, and the samples to flag.
    client : distributed.Client, optional
        Without one, the work runs in this process.
    progress : callable, optional
        Called with the name of a step, the units done and the units in all.

    Returns
    -------
    Labelled
    """
    is_folder, out = str(out).endswith(("/", os.sep)), Path(out).expanduser().resolve()
    opened, source = open_model(model), open_table(table, settings.reading)
    as_hats = _wants_hats(source, out)
    is_folder = as_hats or is_folder or out.is_dir()
    for given in (*opened.paths, *paths_of(source)):
        keep_input_safe(given, [out])
    _require_writable(out, is_folder)
    carried = tuple(source.hats.carried) if as_hats and source.hats else ()
    labelling, origin = (
        Labelling(opened.labeller, source, settings, carried),
        opened.labeller.origin,
    )
    simulated = origin["simulated"] or source.simulated
    notes = provenance(origin["variant"], table_name(source), simulated, model_sha256=opened.sha256)
    with working_beside(out) as work:
        executor = Executor(client, work, progress)
        pieces = pieces_of(executor, labelling, source)
        expected = survey(executor, labelling, source, pieces, settings)
        key = _key(opened, labelling, settings)
        # The output takes shape inside the work folder, so whatever a kill leaves is cleared too.
        parts = [piece.key for piece in pieces or ()] if is_folder and not as_hats else []
        unfinished = work / digest(key, is_folder, parts) / out.name
        unfinished.parent.mkdir(exist_ok=True)
        folder = Folder(unfinished, notes, as_hats) if is_folder else None
        with closing(Labels(executor, labelling, source, pieces, key, folder)) as labels:
            if not is_folder:
                write_table(unfinished, labelling.schema, lambda: _outputs(labels), notes)
            done = labels.finish()
        if as_hats:
            finish_catalog(unfinished, source, labelling.schema, notes, out.stem, done["checksums"])
        elif is_folder:
            for unwanted in set(files_in(unfinished)) - done["checksums"].keys():
                (unfinished / unwanted).unlink()  # a killed job's
            Ledger(unfinished).record_all(done["checksums"])
        as_parquet = is_folder or out.suffix.lower() in _PARQUET_SUFFIXES
        result = _result(labelling, done["tally"], expected, source, as_parquet)
        _require_writable(out, is_folder)
        put_in_place(unfinished, out)
    return result


def predict_in_memory(
    model: Any, table: Any, settings: PredictSettings, client: "Client | None" = None
) -> tuple[pa.Table, Ints, Labelled]:
    """Label a table, and return the output, its rows' numbers in the input, and the findings."""
    opened, source = open_model(model), open_table(table, settings.reading)
    labelling = Labelling(opened.labeller, source, settings)
    with tempfile.TemporaryDirectory(prefix="lupi-") as work:
        executor = Executor(client, Path(work))
        pieces = pieces_of(executor, labelling, source)
        expected = survey(executor, labelling, source, pieces, settings)
        with closing(Labels(executor, labelling, source, pieces, "")) as labels:
            stored = labelling.schema.append(ROW_NUMBERS)
            copies = [b.copy_to(pa.default_cpu_memory_manager()) for b in labels.batches()]
            output = pa.Table.from_batches(copies, stored)
            found = _result(labelling, labels.finish()["tally"], expected, source)
    return output.drop_columns([""]), output[""].to_numpy(), found


def forecast_table(
    model: Any, table: Any, settings: PredictSettings, client: "Client | None" = None
) -> tuple[Forecast, bool]:
    """Give a table's figures without labelling it, and whether it or the model is simulated."""
    labeller, source = open_model(model).labeller, open_table(table, settings.reading)
    labelling = Labelling(labeller, source, settings)
    with tempfile.TemporaryDirectory(prefix="lupi-") as work:
        executor = Executor(client, Path(work))
        pieces = pieces_of(executor, labelling, source)
        expected = survey(executor, labelling, source, pieces, settings)
    for warning in cautions(labeller, expected, source.simulated):
        log.warning("%s", warning)
    return expected, labeller.origin["simulated"] or source.simulated


def _wants_hats(source: Table, out: Path) -> bool:
    if source.hats is None and out.suffix.lower() == ".hats":
        raise LupiError(f"{source.source} is not a HATS catalogue, so {out.name} cannot be one")
    return source.hats is not None and out.suffix.lower() in ("", ".hats")


def _require_writable(out: Path, is_folder: bool) -> None:
    require_local(out)
    if any((out / record).exists() for record in ("summary.json", "manifest.json")):
        raise LupiError(f"{out} holds a model or a catalogue, which the labels would replace")
    (require_replaceable if is_folder else check_writable)(out)


def _key(model: OpenModel, labelling: Labelling, settings: PredictSettings) -> str:
    code = code_digest("lupi_core", "lupi_catalogs", "lupi_flows")
    cuts, frontier, adaptation = labelling.rules
    decided = [*(vars(frontier).values() if frontier else ()), *(adaptation or ())]
    rules = [np.asarray(part).tolist() for part in decided]
    return digest(code, model.sha256, settings.model_dump(), labelling.schema, str(cuts), rules)


def _outputs(labels: Labels) -> Iterator[pa.RecordBatch]:
    return (batch.drop_columns([""]) for batch in labels.batches())


def _result(
    labelling: Labelling, tally: Tally, expected: Forecast, source: Table, as_parquet: bool = False
) -> Labelled:
    result = findings(labelling.model, tally, expected, labelling.rules, source.simulated)
    if no_id := tally["rows"].get("no_id"):
        hint = "; astropy and pandas round such a Parquet column, so write FITS for them"
        rounded = as_parquet and pa.types.is_integer(labelling.schema[0].type)
        result.warnings.append(f"{no_id:,} rows have no {labelling.id}{hint if rounded else ''}")
    for warning in result.warnings:
        log.warning("%s", warning)
    return result
