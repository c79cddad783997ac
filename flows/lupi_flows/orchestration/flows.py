"""The flows that are run on demand: each stage alone, and the whole pipeline."""

from pathlib import Path

from lupi_catalogs import CatalogSettings, Manifest, QuerySettings
from lupi_catalogs.outputs.locking import exclusive
from lupi_flows.cluster import ClusterSettings
from lupi_flows.evaluate.settings import EvaluateSettings
from lupi_flows.fitting.settings import TrainSettings
from lupi_flows.orchestration import tasks
from lupi_flows.orchestration.paths import require_absolute
from lupi_flows.orchestration.private_flow import flow
from lupi_flows.predict.settings import PredictSettings
from lupi_flows.predict.stage import Labelled
from lupi_flows.report.summary import Summary
from lupi_flows.run.run import require_room
from lupi_flows.settings import Settings
from lupi_flows.study.plan import plan_study
from lupi_flows.study.settings import StudySettings

__all__ = ["catalog", "evaluate", "pipeline", "predict", "rebuild", "study", "train"]

# Defaults are shown in Prefect's forms. No flow changes them.
_STUDY, _PREDICT, _CLUSTER = StudySettings(), PredictSettings(), ClusterSettings()
_TRAIN, _EVALUATE = TrainSettings(), EvaluateSettings()


@flow(name="lupi-pipeline", flow_run_name="pipeline {settings.out.name}")
def pipeline(settings: Settings) -> Summary:
    """Build the catalogue, then study it."""
    require_absolute(settings=settings)
    # A misspelt variant should not wait for hours of fetching.
    plan_study(settings.study)
    out = settings.out.expanduser().absolute()
    with exclusive(out):
        require_room(out / "study")
        tasks.catalog(settings.origin, out / "catalog")
        return tasks.study(out / "catalog", out / "study", settings.study, settings.cluster)


@flow(name="lupi-catalog", flow_run_name="catalog {out.name}")
def catalog(out: Path, settings: CatalogSettings | QuerySettings) -> Manifest:
    """Build a catalogue from SkyServer or a TAP service, resuming any that was stopped."""
    require_absolute(out=out, settings=settings)
    return tasks.catalog(settings, out.expanduser())


@flow(name="lupi-rebuild", flow_run_name="rebuild {out.name} from {ids.name}")
def rebuild(ids: Path, out: Path, settings: CatalogSettings | QuerySettings) -> Manifest:
    """Build a catalogue from a list of IDs.

    Args:
        ids: A file of IDs, such as another catalogue's catalog_ids.txt.
        out: The folder for the catalogue.
        settings: The archive, and the cuts.
    """
    require_absolute(ids=ids, out=out, settings=settings)
    listed = settings.model_validate(dict(settings) | {"ids": ids})
    return tasks.catalog(listed, out.expanduser())


@flow(name="lupi-study", flow_run_name="study {out.name}")
def study(
    table: str, out: Path, settings: StudySettings = _STUDY, cluster: ClusterSettings = _CLUSTER
) -> Summary:
    """Train and compare classifiers on a table, and say whether its spectra helped.

    Args:
        table: A table, a folder of Parquet files or a catalogue.
        out: The folder for the results.
        settings: Columns, variants, splits and tuning.
        cluster: Where the work runs.
    """
    require_absolute(table=table, out=out, settings=settings, cluster=cluster)
    return tasks.study(table, out.expanduser(), settings, cluster)


@flow(name="lupi-train", flow_run_name="train {out.name}")
def train(
    table: str, out: Path, settings: TrainSettings = _TRAIN, cluster: ClusterSettings = _CLUSTER
) -> Summary:
    """Train a model on a table, and measure it on rows that it did not see."""
    require_absolute(table=table, out=out, settings=settings, cluster=cluster)
    return tasks.train(table, out.expanduser(), settings, cluster)


@flow(name="lupi-evaluate", flow_run_name="evaluate {out.name}")
def evaluate(
    model: Path,
    table: str,
    out: Path,
    settings: EvaluateSettings = _EVALUATE,
    cluster: ClusterSettings = _CLUSTER,
) -> Summary:
    """Score a saved model on the labelled rows of a table."""
    require_absolute(model=model, table=table, out=out, settings=settings, cluster=cluster)
    return tasks.evaluate(model, table, out.expanduser(), settings, cluster)


@flow(name="lupi-predict", flow_run_name="predict {out.name}")
def predict(
    model: Path,
    table: str,
    out: Path,
    settings: PredictSettings = _PREDICT,
    cluster: ClusterSettings = _CLUSTER,
) -> Labelled:
    """Label every row of a table from its photometry."""
    require_absolute(model=model, table=table, out=out, settings=settings, cluster=cluster)
    return tasks.predict(model, table, out, settings, cluster)
