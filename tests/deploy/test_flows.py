"""The flows, called from Python against a real Prefect server."""

import base64
import json
import os
import shutil
from contextlib import ExitStack
from importlib import import_module
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed import LocalCluster

from lupi_catalogs import ArchiveUnavailable, CatalogError, Cleaning
from lupi_catalogs.outputs.locking import exclusive
from lupi_core import load_model
from lupi_flows.cluster import ClusterSettings
from lupi_flows.errors import LupiError
from lupi_flows.fitting.settings import TrainSettings
from lupi_flows.settings import read_settings
from lupi_flows.study.outputs import read_summary
from tests.catalogs.tap_service import TapService
from tests.deploy.servers import environment, eventually, free_port

pytestmark = pytest.mark.usefixtures("blank_figures")


@pytest.fixture(scope="module")
def lupi_on_prefect(api, prefect_home):
    """Import the flows only now, since Prefect reads its settings as it is imported."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "environ", environment(PREFECT_HOME=prefect_home))
        names = ("flows", "scheduled", "tasks", "watching", "artifacts")
        modules = {name: import_module(f"lupi_flows.orchestration.{name}") for name in names}
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker
    from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL, temporary_settings

    access = {PREFECT_API_URL: api.url, PREFECT_API_AUTH_STRING: api.secret}
    with pytest.MonkeyPatch.context() as patch, temporary_settings(access):
        for name in ("catalog", "study"):
            prompt = getattr(modules["tasks"], name).with_options(retry_delay_seconds=[0])
            patch.setattr(modules["tasks"], name, prompt)
        yield SimpleNamespace(**modules)
        APILogWorker.drain_all()
        EventsWorker.drain_all()


@pytest.fixture
def flows(lupi_on_prefect):
    return lupi_on_prefect.flows


@pytest.fixture
def scheduled(lupi_on_prefect):
    return lupi_on_prefect.scheduled


@pytest.fixture
def on_cluster(write_settings, client):
    return lambda **lines: write_settings(
        cluster=f'scheduler = "{client.scheduler.address}"', **lines
    )


def last_artifact(api, key):
    found = api.post("/artifacts/filter", artifacts={"key": {"any_": [key]}}, sort="CREATED_DESC")
    return found[0]["data"]


def test_a_run_shows_its_messages_progress_and_results(flows, api, on_cluster, out):
    settings = read_settings(on_cluster())
    # JSON, in which Prefect stores parameters, has no infinity.
    settings.study.cleaning = Cleaning(ranges={"u_g": (-10, float("inf"))})
    summary = flows.pipeline(settings)

    run = api.run_named(f"pipeline {out.name}")
    assert run["state_type"] == "COMPLETED"
    eventually(lambda: "this catalogue is simulated" in api.log(run), "the stage's message")
    found = api.artifacts(run)
    by_key = {each["key"]: each for each in found}
    assert by_key["lupi-catalog"]["data"].startswith("**SIMULATED")
    assert by_key["lupi-verdict"]["data"].startswith("**SIMULATED")
    assert by_key["lupi-errors"]["data"].startswith("data:image/png;base64,")
    assert by_key["lupi-results"]["description"].startswith("SIMULATED")
    [row] = json.loads(by_key["lupi-results"]["data"])
    assert f"{100 * summary.variants['knn'].error.mean:.2f}" in row["error % (95% interval)"]
    bars = [(each["description"], each["data"]) for each in found if each["type"] == "progress"]
    assert {("DR7 imaging", 100), ("Fits", 100)} <= set(bars)
    assert len(bars) == len(dict(bars))

    labels = out / "labels.parquet"
    model, table = out / "study/model.lupi", str(out / "catalog")
    labelled = flows.predict(model, table, labels, cluster=settings.cluster)
    assert labelled.rows == pq.read_metadata(labels).num_rows == summary.rows.counts["read"]
    assert last_artifact(api, "lupi-labels").startswith("**SIMULATED")

    quick = TrainSettings(model="knn", tune=False)
    trained = flows.train(table, out / "trained", quick)
    assert trained.kind == "train" and "held-out error" in last_artifact(api, "lupi-verdict")
    scored = flows.evaluate(out / "trained/model.lupi", table, out / "scored")
    assert scored.model.rows == trained.model.rows and "trained on" in scored.warnings[0]


def test_a_strangers_file_in_the_studys_folder_is_refused_before_any_fetch(
    flows, write_settings, sandbox, out
):
    (out / "study").mkdir(parents=True)
    (out / "study/report.html").write_text("mine")
    with pytest.raises(LupiError, match="is in the way"):
        flows.pipeline(read_settings(write_settings()))
    assert not sandbox.requests


def test_a_deployment_refuses_a_relative_sheet_of_answers(flows, tmp_path, monkeypatch):
    monkeypatch.setenv("PREFECT__RUNTIME__DEPLOYMENT__ID", "any")
    settings = TrainSettings(answers=["memory://first.csv", "next.csv"])
    with pytest.raises(LupiError, match=r"answers must be an absolute path .* not next\.csv"):
        flows.train(str(tmp_path / "table.csv"), tmp_path, settings)


def test_an_outage_is_retried_twice_and_no_more(flows, write_settings, sandbox, out):
    settings = read_settings(write_settings()).catalog
    sandbox.inject("503", times=3)
    with pytest.raises(ArchiveUnavailable):
        flows.catalog(out, settings)
    assert len(sandbox.requests) == 3

    sandbox.inject("503", times=2)
    assert flows.catalog(out, settings).rows > 200


def test_a_mistake_is_not_retried(flows, write_settings, sandbox, out):
    settings = read_settings(write_settings(**{"catalog.cuts": "min_votes = 9000"})).catalog
    settings.cuts.random_sample = 0
    with pytest.raises(CatalogError, match="no galaxy passes"):
        flows.catalog(out, settings)
    assert len({request.sql for request in sandbox.requests}) == len(sandbox.requests)


def test_a_misspelt_variant_costs_no_request(flows, write_settings, sandbox):
    with pytest.raises(LupiError, match="no variant 'gmlq'"):
        flows.pipeline(read_settings(write_settings(study='model = "gmlq"')))
    assert not sandbox.requests


def test_a_study_outlives_its_scheduler(lupi_on_prefect, flows, api, write_settings, out):
    settings, port, clusters = read_settings(write_settings()), free_port(), []
    flows.catalog(out / "catalog", settings.catalog)
    with ExitStack() as stack:

        def start_cluster():
            cluster = LocalCluster(
                n_workers=1,
                threads_per_worker=1,
                host="127.0.0.1",
                scheduler_port=port,
                dashboard_address="127.0.0.1:0",
                worker_dashboard_address="127.0.0.1:0",
            )
            clusters.append(stack.enter_context(cluster))

        def replace_cluster_once(step, done, total):
            if step == "Fits" and 0 < done < total and len(clusters) == 1:
                clusters[0].close()
                start_cluster()

        start_cluster()
        settings.study.splits = 10
        cluster = ClusterSettings(scheduler=f"tcp://127.0.0.1:{port}")
        with lupi_on_prefect.watching.also_reporting_to(replace_cluster_once):
            summary = flows.study(str(out / "catalog"), out, settings.study, cluster)
    assert list(summary.variants) == ["knn"]
    run = api.run_named(f"study {out.name}")
    eventually(lambda: "Dask cluster was lost" in api.log(run), "the note of the retry")


def test_only_a_whole_refresh_replaces_the_model(scheduled, on_cluster, sandbox, out):
    def refresh(**lines):
        return scheduled.refresh(on_cluster(**lines), return_state=True)

    assert refresh().name == "Published"
    first = (out / "model.lupi").read_bytes()

    assert refresh(study='features = ["no_such_column"]').is_failed()
    with exclusive(out):
        assert "another lupi run" in refresh(study="seed = 1").message
    assert refresh().name == "Unchanged"
    assert (out / "model.lupi").read_bytes() == first

    (out / "model.lupi").write_text("mine")
    sandbox.requests.clear()
    assert (
        "changed since lupi wrote it" in refresh(study="seed = 1").message and not sandbox.requests
    )
    (out / "model.lupi").write_bytes(first)

    assert refresh(study="seed = 1").name == "Published"
    kept = {file.read_bytes() for file in out.glob("models/*/model.lupi")}
    assert len(kept) == 2
    assert kept == {first, (out / "model.lupi").read_bytes()}


def test_a_refresh_publishes_a_model_of_the_random_sample(scheduled, on_cluster, out):
    file = on_cluster(**{"catalog.cuts": "random_sample = 150"})
    assert scheduled.refresh(file, return_state=True).name == "Published"
    drawn = pq.read_table(out / "catalog/catalog.parquet")["in_random_sample"].to_pylist()
    model = load_model(out / "model.lupi")
    assert model.recipe.votes == {"elliptical": "p_el", "spiral": "p_cs"}
    assert read_summary(out / "study").model.rows == sum(drawn) < len(drawn)


def test_a_quantity_is_refreshed_and_predicted_on_a_schedule(scheduled, on_cluster, out):
    file = on_cluster(study='quantity = "log_mass"\nprivileged = []', classify="settle_seconds = 0")
    file.write_text(file.read_text().replace('"knn"', '"best"'))
    assert scheduled.refresh(file, return_state=True).name == "Published"
    (out / "inbox").mkdir(exist_ok=True)
    shutil.copy(table := out / "catalog/catalog.parquet", out / "inbox/new.parquet")
    assert scheduled.classify(file, return_state=True).name == "Labelled"
    found = pq.read_table(out / "labels/new.parquet.labels.parquet").to_pandas()["log_mass_p50"]
    assert found.corr(pq.read_table(table).to_pandas()["log_mass"]) > 0.5


def test_a_worse_model_is_withheld_until_the_user_insists(scheduled, on_cluster, out):
    def refresh(label, **options):
        file = on_cluster(study=f'label = "kind"\ndefine = {{kind = "{label}"}}')
        return scheduled.refresh(file, **options, return_state=True)

    honest = "p_el > p_cs"
    spoiled = f"({honest}) <> (floor(ra * 1000) % 3 = 0)"
    assert refresh(honest).name == "Published"
    first = (out / "model.lupi").read_bytes()
    state = refresh(spoiled)
    assert state.name == "Withheld" and "force=true" in state.message
    fitted = (out / "study/summary.json").stat().st_mtime_ns
    assert refresh(spoiled).message == state.message
    assert (out / "study/summary.json").stat().st_mtime_ns == fitted
    assert refresh(honest).name == "Unchanged"
    assert (out / "model.lupi").read_bytes() == first

    assert refresh(spoiled, force=True).name == "Published"
    assert (out / "model.lupi").read_bytes() == (out / "study/model.lupi").read_bytes() != first
    assert refresh(spoiled).name == "Unchanged"


def test_a_refresh_follows_a_tap_table_and_records_no_password(
    scheduled, flows, api, client, tmp_path, out
):
    rows = pa.table({"id": range(120), "x": [n % 2 + n / 200 for n in range(120)]})
    rows = rows.append_column("kind", [["a", "b"] * 60])
    with TapService({"sky.main": rows}) as service:
        service.authorization = "Basic " + base64.b64encode(b"me:SECRET").decode()
        (file := tmp_path / "tap.toml").write_text(
            f"""out = "{out.name}"
            cluster.scheduler = "{client.scheduler.address}"
            study = {{variants = ["knn"], splits = 2, tune = false, controls = false}}
            [query]
            service = "{service.url.replace("//", "//me:SECRET@")}"
            table = "sky.main"
            id = "id"
            label = "kind"
            features = ["x"]
            """
        )
        states = [scheduled.refresh(file, return_state=True).name for _ in range(2)]
        service.database.execute("UPDATE sky.main SET x = 0.5 WHERE id = 0")
        states.append(scheduled.refresh(file, return_state=True).name)
        assert states == ["Published", "Unchanged", "Published"]

        settings = read_settings(file)
        (ids := tmp_path / "ids.txt").write_text("3\n5\n")
        assert flows.rebuild(ids, tmp_path / "listed", settings.query).rows == 2
    run = api.run_named("rebuild listed from ids.txt")
    eventually(lambda: "has 2 rows" in api.log(run), "the run's log")
    assert "sky.main" in str(run) and "SECRET" not in str(run) + api.log(run)
    deployed = import_module("lupi_flows.orchestration.deployments").deployments(file, settings)
    assert "sky.main" in str(deployed[-1].parameters) and "SECRET" not in str(deployed)


def test_each_table_is_labelled_once_despite_bad_ones(scheduled, api, on_cluster, out):
    file = on_cluster(classify="settle_seconds = 0")
    inbox, outbox = out / "inbox", out / "labels"

    def classify():
        return scheduled.classify(file, return_state=True)

    assert classify().name == "Unchanged"
    pq.write_table(pa.table({"x": [1.0]}), inbox / "a [b](c).parquet")
    assert classify().name == "NoModel"

    scheduled.refresh(file)
    table = out / "catalog/catalog.parquet"
    (inbox / "cut.parquet").write_bytes(table.read_bytes()[:5000])
    shutil.copy(table, inbox / "whole.parquet")
    state = classify()
    assert (state.name, state.message) == ("BadTables", "Labelled 1 of 3 new tables.")
    reported = last_artifact(api, "lupi-not-labelled")
    assert "- ` a [b](c).parquet `: " in reported
    assert "- ` cut.parquet `: " in reported
    [labels] = outbox.glob("*.parquet")
    assert pq.read_metadata(labels).num_rows == pq.read_metadata(table).num_rows

    labels.unlink()
    (inbox / "a [b](c).parquet").unlink()
    shutil.copy(table, inbox / "cut.parquet")
    assert classify().name == "Labelled"
    assert [each.name for each in outbox.glob("*.parquet")] == ["cut.parquet.labels.parquet"]
    assert classify().name == "Unchanged"


def test_a_name_cannot_leave_its_quotes(lupi_on_prefect):
    assert lupi_on_prefect.artifacts.verbatim("a`` <b>\n\n# c`") == "``` a`` <b> # c` ```"
