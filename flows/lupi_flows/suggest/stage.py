"""The suggest stage: which unlabelled rows are most worth labelling, or observing, next."""

import logging
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from lupi_catalogs import check_writable, open_table, write_table
from lupi_catalogs.outputs.ledger import replacing_sheet
from lupi_catalogs.outputs.paths import keep_input_safe
from lupi_flows.cluster.executor import Executor
from lupi_flows.errors import LupiError
from lupi_flows.forecast.figures import Estimate
from lupi_flows.intake.sheets import FIND
from lupi_flows.intake.sources import paths_of, provenance, table_name
from lupi_flows.model.opening import open_model
from lupi_flows.predict.labelling import Labelling
from lupi_flows.predict.pieces import survey
from lupi_flows.suggest.candidates import candidates_in
from lupi_flows.suggest.choosing import choose
from lupi_flows.suggest.finding import expected_members, sought
from lupi_flows.suggest.page import write_page
from lupi_flows.suggest.settings import SuggestSettings
from lupi_flows.suggest.sheet import sheet_of

log = logging.getLogger(__name__)


class Suggested(NamedTuple):
    sheet: pa.Table
    simulated: bool  # the model, or the table
    expected: Estimate | None  # how many of the rows are what `find` asked for


def run_suggest(
    model: Any, table: Any, settings: SuggestSettings, out: str | Path | None = None
) -> Suggested:
    """Choose rows that have no label in the table, and that the model was not trained on."""
    opened, source = open_model(model), open_table(table, settings.reading)
    target = None if out is None else Path(out).expanduser().resolve()
    as_page = target is not None and target.suffix.lower() == ".html"
    if target:
        check_writable(target.with_suffix(".csv") if as_page else target)
        for given in (*opened.paths, *paths_of(source)):
            keep_input_safe(given, [target])
    if settings.cutouts and not as_page:
        raise LupiError("--cutouts is for a page; give --out next.html")
    trained = opened.labeller
    judge, code = sought(trained, settings.find) if settings.find else (trained, None)
    labelling = Labelling(judge, source, settings)
    ranked_by = "" if code is None else f"p_{judge.classes[code]}"
    with source.unchanged():
        survey(Executor(None, Path()), labelling, source, None, settings)
        found = candidates_in(source, labelling, trained.target, ranked_by, settings.count)
    count = min(settings.count, len(found.sample))
    if count < settings.count:
        log.warning("only %s rows have no label", f"{count:,}")
    if code is None:
        places, drawn = choose(trained, found.sample, count, settings.seed)
        rows, expected = found.sample.take(places), None
    else:
        rows, expected = found.likeliest, expected_members(judge, code, found)
        drawn = [FIND] * len(rows)
    sheet, view = sheet_of(rows, drawn, found.total, labelling, source)
    simulated = trained.origin["simulated"] or source.simulated
    if target:
        notes = provenance(
            trained.origin["variant"], table_name(source), simulated, model_sha256=opened.sha256
        )
        view |= {"name": f"{target.stem}.csv", "classes": list(map(str, trained.classes))}
        with replacing_sheet(target) as temporary:
            if as_page:
                write_page(temporary, sheet, **view, cutouts=settings.cutouts, simulated=simulated)
            else:
                write_table(temporary, sheet.schema, sheet.to_batches, notes)
    return Suggested(sheet, simulated, expected)
