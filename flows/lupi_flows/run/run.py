"""What training, a study and an evaluation do around their fits: read a table, publish a folder."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from pydantic import BaseModel

from lupi_catalogs import open_table
from lupi_catalogs.tables.angles import sky_link, sky_positions
from lupi_core import save_model
from lupi_flows.cluster.executor import Executor
from lupi_flows.cluster.fingerprint import versions
from lupi_flows.cluster.progress import Progress
from lupi_flows.forecast.unlabelled import for_unlabelled
from lupi_flows.intake.prepare import Prepared, prepare, remove_other_rows_files
from lupi_flows.intake.recipes import caution_for
from lupi_flows.intake.scan import Scan
from lupi_flows.intake.sources import paths_of, table_name
from lupi_flows.model.labeller import Labeller
from lupi_flows.report import REPORT, REPORT_FILES, draw_report, import_drawing
from lupi_flows.report.summary import Asked, Rows, Summary, write_summary
from lupi_flows.run.fit_tables import write_fit_tables
from lupi_flows.run.folder import (
    DATA_FILES,
    HELDOUT,
    MODEL,
    ResultsFolder,
    require_free,
    results_folder,
)
from lupi_flows.targets.scores import Mistake

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger(__name__)

RUN_FILES = (*DATA_FILES, *REPORT_FILES)


@dataclass
class Run:
    """A locked folder, the prepared rows in it, and the means to fit them."""

    asked: Asked
    folder: ResultsFolder
    prepared: Prepared
    executor: Executor
    compared: Prepared  # the rows on which variants are compared; usually the same

    @property
    def heldout(self) -> Path:
        return self.folder.staging / HELDOUT

    def rows(self, n_train: int, n_test: int) -> Rows:
        return Rows(**dict(self.prepared.account), n_train=n_train, n_test=n_test)

    def finish(
        self,
        saved: Labeller | None,
        fits: list[dict[str, Any]],
        report: bool,
        scored: Labeller | None = None,
        **found: Any,
    ) -> Summary:
        """Write and publish everything. `found` holds the summary's fields that the fits gave.

        The summary describes the `saved` model, unless another was `scored`.
        """
        if not self.executor.computed and any(self.executor.folder.glob("*.lupi")):
            log.info("Nothing had changed, so no stored fit was repeated.")
        table, staging = self.prepared.table, self.folder.staging
        found.setdefault("simulated", table.simulated)
        if caution := caution_for(table, self.prepared.recipe):
            found["warnings"] = [*found["warnings"], caution]
        if described := scored or saved:
            found["forecast"], found["selection"] = for_unlabelled(described, self.prepared)
        summary = Summary(
            **found,
            table=table_name(table),
            sources=table.roles.sources if table.roles else [],
            recipe=self.prepared.recipe,
            settings=self.asked,
            versions=versions(),
        )
        self._link_to_sky(summary.model.mistakes if summary.model else [])
        for warning in summary.warnings:
            log.warning("%s", warning)
        if saved:
            save_model(saved, staging / MODEL)
        write_fit_tables(staging, fits, summary)
        write_summary(staging, summary)
        if report:
            draw_report(summary, staging)
        table.require_unchanged()
        self.folder.publish()
        return summary

    def _link_to_sky(self, mistakes: list[Mistake]) -> None:
        if placed := [each for each in mistakes if len(each.position) == 2]:
            fields = [self.prepared.fields[axis].with_type(pa.string()) for axis in ("ra", "dec")]
            axes = list(zip(*(each.position for each in placed), strict=True))
            positions = sky_positions(open_table(pa.table(axes, schema=pa.schema(fields))))
            for each, position in zip(placed, positions, strict=True):
                each.sky = sky_link(position)


def as_asked(settings: BaseModel, **implied: Any) -> Asked:
    # Only pydantic's own JSON spells out the infinite end of a range.
    return Asked(**json.loads(settings.model_dump_json(exclude={"scratch"})) | implied)


@contextmanager
def running(
    scan: Scan,
    out: str | Path,
    asked: Asked,
    client: "Client | None",
    progress: Progress,
    *,
    scratch: str | None = None,
    scoring: Sequence[str] | None = None,
    comparing: Scan | None = None,
) -> Iterator[Run]:
    """Lock a folder and prepare a table's rows in it.

    A run that is only `scoring` a model, which these files hold, keeps no work for a later run.
    """
    learning = scoring is None
    with results_folder(out, RUN_FILES, [*paths_of(scan.table), *(scoring or ())]) as folder:
        if not learning:
            folder.require_no_training()
        work = folder.work if learning else folder.temporary
        options = {"seed": asked.seed, "n_folds": asked.folds}
        prepared = [
            prepare(
                each, client, folder.temporary, scratch or str(work), **options, learning=learning
            )
            for each in filter(None, [scan, comparing])
        ]
        executor = Executor(client, work / "fits", progress, meanwhile=import_drawing)
        executor.require_visible([each.file.path for each in prepared])
        remove_other_rows_files(work, [each.file for each in prepared])
        yield Run(asked, folder, prepared[0], executor, prepared[-1])


def require_room(out: Path) -> None:
    """Refuse a folder that a run could not publish in, before hours of fetching lead up to it."""
    require_free(out, RUN_FILES)


def redraw_report(folder: str | Path, summary: Summary) -> Path:
    """Draw a finished folder's report again, and return the page."""
    with results_folder(folder, REPORT_FILES) as locked:
        draw_report(summary, locked.staging)
        locked.publish(keep=RUN_FILES)
    return Path(folder, REPORT)
