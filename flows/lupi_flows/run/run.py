"""What training and a study both do around their fits: read the table, and publish a folder."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lupi_catalogs import Recipe, Table
from lupi_core import save_model
from lupi_core.protocol.trial import Split
from lupi_core.protocol.variant import Variant
from lupi_flows.cluster.executor import Executor
from lupi_flows.cluster.fingerprint import versions
from lupi_flows.cluster.progress import Progress
from lupi_flows.fitting.choices import require_whole_spectra
from lupi_flows.fitting.trained import Trained, train_model
from lupi_flows.intake.models import paths_of, surveys_of, table_name
from lupi_flows.intake.prepare import Prepared, prepare, remove_other_rows_files
from lupi_flows.intake.scan import Scan
from lupi_flows.report import REPORT_FILES, draw_report
from lupi_flows.report.summary import Summary, write_summary
from lupi_flows.run.fit_tables import write_fit_tables
from lupi_flows.run.folder import DATA_FILES, MODEL, ResultsFolder, require_free, results_folder
from lupi_flows.study.settings import StudySettings

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger(__name__)


@dataclass
class Run:
    """A locked folder, the prepared rows in it, and the means to fit them."""

    table: Table
    settings: StudySettings
    folder: ResultsFolder
    prepared: Prepared
    executor: Executor

    def train(self, base: Split, variant: Variant) -> Trained:
        table = (table_name(self.table), self.table.simulated)
        return train_model(self.executor, self.prepared, base, variant, self.folder.staging, table)

    def finish(
        self, trained: Trained | None, fits: list[dict[str, Any]], report: bool, **found: Any
    ) -> Summary:
        """Write and publish everything. `found` holds the summary's fields that the fits gave."""
        if not self.executor.computed and any(self.executor.folder.glob("*.lupi")):
            log.info("Nothing had changed, so no stored fit was repeated.")
        summary = Summary(
            table=table_name(self.table),
            simulated=self.table.simulated,
            sources=surveys_of(self.table),
            model=trained.scores if trained else None,
            portrait=trained.portrait if trained else None,
            recipe=self.prepared.recipe,
            selection=self.prepared.selection,
            settings=self.settings,
            versions=versions(),
            **found,
        )
        for warning in summary.warnings:
            log.warning("%s", warning)
        staging = self.folder.staging
        if trained:
            save_model(trained.labeller(self.prepared, summary), staging / MODEL)
        write_fit_tables(staging, fits, summary)
        write_summary(staging, summary)
        if report:
            draw_report(staging, staging)
        self.folder.publish()
        return summary


def require_room(out: Path) -> None:
    """Refuse a folder that a run could not publish in, before hours of fetching lead up to it."""
    require_free(out, [*DATA_FILES, *REPORT_FILES])


@contextmanager
def running(
    table: Table,
    out: str | Path,
    settings: StudySettings,
    recipe: Recipe,
    select: int | None,
    variants: Sequence[Variant],
    client: "Client | None",
    progress: Progress,
) -> Iterator[Run]:
    scan = Scan(
        table,
        recipe,
        allows_gaps=any(variant.takes_gaps for variant in variants),
        use_unlabelled=settings.use_unlabelled,
        test_where=settings.test_where,
    )
    with results_folder(out, [*DATA_FILES, *REPORT_FILES], paths_of(table)) as folder:
        rows_folder = settings.scratch or str(folder.work)
        prepared = prepare(
            scan, folder.temporary, rows_folder, seed=settings.seed, n_folds=settings.folds
        )
        prepared.account.columns.select = select
        require_whole_spectra(variants, prepared.account)
        executor = Executor(client, folder.work / "fits", progress)
        executor.require_visible([prepared.file.path])
        remove_other_rows_files(folder.work, prepared.file)
        yield Run(table, settings, folder, prepared, executor)
