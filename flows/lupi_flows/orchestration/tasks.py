"""One Prefect task for each stage. The stages resume by themselves, so Prefect caches nothing."""

import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from distributed import Client
from distributed.client import ClosedClientError
from distributed.comm.core import CommClosedError
from prefect import State, task
from prefect.cache_policies import NO_CACHE

from lupi_catalogs import ArchiveUnavailable, Manifest, open_table
from lupi_catalogs.settings import Origin
from lupi_flows.cluster import ClusterSettings, connect
from lupi_flows.cluster.placement import client_for
from lupi_flows.errors import LupiError
from lupi_flows.evaluate.settings import EvaluateSettings
from lupi_flows.evaluate.stage import run_evaluate
from lupi_flows.fitting.settings import TrainSettings
from lupi_flows.intake.recipes import training_recipe
from lupi_flows.orchestration import artifacts
from lupi_flows.orchestration.watching import ProgressArtifacts, forward_messages
from lupi_flows.predict.settings import PredictSettings
from lupi_flows.predict.stage import Labelled, run_predict
from lupi_flows.report.summary import Summary
from lupi_flows.study.settings import StudySettings
from lupi_flows.study.stage import run_study
from lupi_flows.train.stage import run_train

log = logging.getLogger(__name__)
forward_messages()

LOST_CONNECTION = (CancelledError, ClosedClientError, CommClosedError)


class ClusterLost(LupiError):
    """The scheduler went away in the middle of the work."""


@contextmanager
def cluster_client(settings: ClusterSettings) -> Iterator[Client]:
    with _retryable(), connect(settings) as client:
        yield client


@contextmanager
def _retryable() -> Iterator[None]:
    try:
        yield
    except LOST_CONNECTION as error:
        raise ClusterLost(
            "the connection to the Dask cluster was lost; finished work is kept"
        ) from error


def _is_transient(task: Any, run: Any, state: State[Any]) -> bool:
    error = state.result(raise_on_failure=False)
    if transient := isinstance(error, ArchiveUnavailable | ClusterLost):
        log.warning("Attempt %d of %d failed: %s", run.run_count, task.retries + 1, error)
    return transient


retried_task = task(
    cache_policy=NO_CACHE,
    persist_result=False,
    retries=2,
    retry_delay_seconds=[10, 120],
    retry_condition_fn=_is_transient,
)


@retried_task
def catalog(settings: Origin, out: Path) -> Manifest:
    manifest = settings.build(out, ProgressArtifacts())
    kind = "simulated rows" if manifest.simulated else "rows"
    log.info("The catalogue has %s %s.", f"{manifest.rows:,}", kind)
    artifacts.show_catalog(manifest, out)
    return manifest


@retried_task
def study(
    table: str | Path, out: Path, settings: StudySettings, cluster: ClusterSettings
) -> Summary:
    source = open_table(table, settings.reading)
    training_recipe(source, settings)  # a misspelt column should not wait for a cluster
    with cluster_client(cluster) as client:
        summary = run_study(source, out, settings, client, ProgressArtifacts())
    artifacts.show_study(summary, out)
    return summary


@retried_task
def train(table: str, out: Path, settings: TrainSettings, cluster: ClusterSettings) -> Summary:
    source = open_table(table, settings.reading)
    training_recipe(source, settings)
    with _retryable(), client_for(cluster, source, "train") as client:
        summary = run_train(source, out, settings, client, ProgressArtifacts())
    artifacts.show_study(summary, out)
    return summary


@retried_task
def evaluate(
    model: Path, table: str, out: Path, settings: EvaluateSettings, cluster: ClusterSettings
) -> Summary:
    source = open_table(table, settings.reading)
    with _retryable(), client_for(cluster, source, "predict") as client:
        summary = run_evaluate(model, source, out, settings, client, ProgressArtifacts())
    artifacts.show_study(summary, out)
    return summary


@retried_task
def predict(
    model: Path, table: str, out: Path, settings: PredictSettings, cluster: ClusterSettings
) -> Labelled:
    source = open_table(table, settings.reading)
    with _retryable(), client_for(cluster, source, "predict") as client:
        found = run_predict(model, source, out, settings, client, ProgressArtifacts())
    artifacts.show_labels(found, out)
    return found
