"""The flows that run on a schedule. Each run reads the settings file anew."""

import logging
from contextlib import ExitStack
from datetime import UTC
from pathlib import Path
from typing import Any

from distributed import Client
from prefect import State, task
from prefect.cache_policies import NO_CACHE
from prefect.runtime import deployment, flow_run
from prefect.states import Cancelled, Completed

from lupi_catalogs import CatalogError, open_table
from lupi_catalogs.outputs.locking import exclusive
from lupi_flows.errors import LupiError
from lupi_flows.model.opening import open_model
from lupi_flows.orchestration import artifacts, tasks
from lupi_flows.orchestration.paths import require_absolute
from lupi_flows.orchestration.private_flow import flow
from lupi_flows.orchestration.watching import ProgressArtifacts
from lupi_flows.predict.settings import PredictSettings
from lupi_flows.predict.stage import run_predict
from lupi_flows.run.run import require_room
from lupi_flows.settings import read_settings
from lupi_flows.study.plan import plan_study
from lupi_flows.unattended.gate import Contest, contests
from lupi_flows.unattended.inbox import Arrival, Inbox
from lupi_flows.unattended.publishing import Models, training_key

__all__ = ["classify", "refresh"]

log = logging.getLogger(__name__)


def _run_name() -> str:
    due = flow_run.scheduled_start_time.astimezone(UTC)
    return f"{flow_run.flow_name.removeprefix('lupi-')} {due:%Y-%m-%d %H:%M:%S} UTC"


def _outcome(name: str, message: str) -> State[Any]:
    """End a run so that the list of runs shows what it did."""
    log.info("%s", message)
    return Completed(name=name, message=message)


def _take_turn(lock: ExitStack, folder: Path) -> State[Any] | None:
    """Lock a folder. If another run has it, give the state in which a deployed run ends."""
    try:
        lock.enter_context(exclusive(folder))
    except LupiError as busy:
        if not deployment.id:
            raise
        return Cancelled(message=str(busy))
    return None


@flow(name="lupi-refresh", flow_run_name=_run_name)
def refresh(settings_file: Path, force: bool = False) -> State[Any]:
    """Fetch what is new and, if the catalogue or the study's settings changed, publish a model.

    Args:
        settings_file: As `lupi init` writes it.
        force: Publish even a model that is clearly worse than the published one.
    """
    require_absolute(settings_file=settings_file)
    settings = read_settings(settings_file)
    if not plan_study(settings.study).saved:
        raise LupiError(
            "none of the study's variants can be saved, so there is no model to publish"
        )
    out, models = settings.out, Models(settings.out)
    with ExitStack() as lock:
        if overlap := _take_turn(lock, out):
            return overlap
        models.require_replaceable()
        require_room(out / "study")
        manifest = tasks.catalog(settings.origin, out / "catalog")
        key = training_key(manifest, settings.study)
        if models.is_current(key):
            return _outcome("Unchanged", "Nothing is new, so nothing was fitted.")
        if not force and (objection := models.objection(key)):
            return _withheld(objection)
        heldout = models.heldout(out / "study")
        tasks.study(out / "catalog", out / "study", settings.study, settings.cluster)
        notes = []
        if models.published.exists() and not force:
            found = compare(models.published, heldout, out)
            if lost := [str(each) for each in found if each.is_lost]:
                return _withheld(models.withhold(out / "study", key, lost[0]))
            notes = [str(found[0]) if found else "It could not be compared with the last one."]
        version = publish(models, out / "study", key)
    source = f"{manifest.rows:,} {'simulated ' if manifest.simulated else ''}rows"
    message = f"Published model {version.name}, from {source}."
    return _outcome("Published", " ".join([message, *notes]))


def _withheld(objection: str) -> State[Any]:
    return _outcome(
        "Withheld",
        f"The published model stays, since the new one is clearly worse. {objection} "
        "To publish it anyway, run the refresh with force=true.",
    )


@task(cache_policy=NO_CACHE, persist_result=False)
def compare(published: Path, its_heldout: Path | None, out: Path) -> list[Contest]:
    return contests(published, its_heldout, out / "study", open_table(out / "catalog"))


@task(cache_policy=NO_CACHE, persist_result=False)
def publish(models: Models, study: Path, key: str) -> Path:
    return models.publish(study, key)


@flow(name="lupi-classify", flow_run_name=_run_name)
def classify(settings_file: Path) -> State[Any]:
    """Label each new table in the inbox with the published model."""
    require_absolute(settings_file=settings_file)
    settings = read_settings(settings_file)
    inbox, model = Inbox(settings.classify, settings.out), Models(settings.out).published
    with ExitStack() as lock:
        if overlap := _take_turn(lock, inbox.outbox):
            return overlap
        if not (arrivals := inbox.waiting()):
            return _outcome("Unchanged", "No new table is ready.")
        if not model.exists():
            return _outcome("NoModel", "The inbox waits for a refresh to publish a model.")
        # A damaged model fails the run, and is not blamed on each table.
        open_model(model)
        failures = {}
        with tasks.cluster_client(settings.cluster) as client:
            for arrival in arrivals:
                try:
                    label(arrival, model, settings.predict, client)
                except tasks.LOST_CONNECTION:
                    raise
                except Exception as error:
                    plain = isinstance(error, CatalogError | LupiError | OSError)
                    failures[arrival.table.name] = reason = str(error) if plain else repr(error)
                    log.warning("%s was not labelled: %s", arrival.table.name, reason)
    if failures:
        artifacts.show_failures(failures)
    message = f"Labelled {len(arrivals) - len(failures)} of {len(arrivals)} new tables."
    return _outcome("BadTables" if failures else "Labelled", message)


@task(cache_policy=NO_CACHE, persist_result=False, task_run_name="label {arrival.table.name}")
def label(arrival: Arrival, model: Path, settings: PredictSettings, client: Client) -> None:
    with arrival.labelling() as draft:
        found = run_predict(model, arrival.table, draft, settings, client, ProgressArtifacts())
    artifacts.show_labels(found, arrival.labels)
