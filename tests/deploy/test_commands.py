"""`lupi run`, `lupi demo` and `lupi serve`, as a user meets them."""

import os
import signal
import sys

import psutil
import pytest

from tests.deploy.servers import (
    PATIENCE,
    Api,
    environment,
    eventually,
    free_port,
    is_alive,
    running,
)

LUPI = (sys.executable, "-m", "lupi_flows")


@pytest.fixture(scope="module")
def no_server(spare_home):
    """An environment in which lupi must start its own Prefect server."""
    return environment(PREFECT_HOME=spare_home)


def press_ctrl_c(process):
    """Interrupt a command as a terminal does, and wait until all that it started has ended."""
    started = psutil.Process(process.pid).children(recursive=True)
    assert started
    os.killpg(process.pid, signal.SIGINT)
    process.wait(PATIENCE)
    eventually(lambda: not any(map(is_alive, started)), "its processes to end")


def test_run_uses_the_users_server_quietly(lupi, api, no_server, write_settings, client, out):
    env = no_server | {"PREFECT_API_URL": api.url}
    done = lupi("run", write_settings(), "--scheduler", client.scheduler.address, env=env)
    assert done.stdout.startswith("SIMULATED")
    assert str(out / "study/report.html") in done.stdout
    assert "Fits: 2 of 2" in done.stderr
    assert " | " not in done.stderr
    assert api.run_named(f"pipeline {out.name}")["state_type"] == "COMPLETED"


def test_a_failed_flow_gives_one_message(lupi, api, no_server, write_settings):
    env = no_server | {"PREFECT_API_URL": api.url}
    done = lupi("run", write_settings(catalog='ids = "absent.txt"'), env=env, check=False)
    assert done.returncode == 1
    _, message = done.stderr.splitlines()
    assert message.startswith("Error: ")
    assert "absent.txt" in message


def test_demo_leaves_real_data_alone(lupi, no_server, tmp_path):
    (tmp_path / "catalog").mkdir()
    (tmp_path / "catalog/manifest.json").write_text('{"simulated": false}')
    done = lupi("demo", "--out", tmp_path, env=no_server, check=False)
    assert done.returncode == 1
    assert "holds real data" in done.stderr


def test_demo_refuses_a_strangers_catalogue_before_it_starts_anything(lupi, no_server, tmp_path):
    (tmp_path / "catalog").mkdir()
    (mine := tmp_path / "catalog/catalog_ids.txt").write_text("mine")
    done = lupi("demo", "--out", tmp_path, env=no_server, check=False)
    [message] = done.stderr.splitlines()
    assert "catalog_ids.txt is in the way" in message and mine.read_text() == "mine"


def test_ctrl_c_leaves_no_process(no_server, write_settings, tmp_path, out):
    file = write_settings()
    file.write_text(file.read_text().replace("splits = 2", "splits = 200"))
    log = tmp_path / "log"
    with (
        log.open("w") as stream,
        running(*LUPI, "run", file, "--workers", 1, env=no_server, stderr=stream) as process,
    ):
        eventually(lambda: any(out.glob("study/work/*/*")) or process.poll(), "the first fits")
        press_ctrl_c(process)
    assert process.returncode != 0
    assert "Traceback" not in log.read_text()


def test_serve_publishes_a_first_model_on_loopback_even_after_a_power_cut(
    no_server, write_settings, sandbox, client, out
):
    never = 'schedule = "0 0 29 2 *"'
    scheduler = f'scheduler = "{client.scheduler.address}"'
    file, port = write_settings(refresh=never, classify=never, cluster=scheduler), free_port()
    api = Api(f"http://127.0.0.1:{port}/api")
    sandbox.inject("stall", matching="objID IN")
    with running(*LUPI, "serve", file, "--port", port, env=no_server) as process:
        eventually(
            lambda: any(each.fault for each in sandbox.requests) or process.poll(), "a refresh"
        )
        [killed] = api.runs(name={"like_": "refresh "})
        # As version 0.1.0 left its database: with one slot, which the killed run holds.
        api.patch(f"/deployments/{killed['deployment_id']}", concurrency_limit=1)
        slot = api.deployments()["refresh"]["global_concurrency_limit"]["id"]
        api.patch(f"/v2/concurrency_limits/{slot}", active_slots=1)
        started = psutil.Process(process.pid).children(recursive=True)
        for each in [process, *started]:
            each.kill()
        eventually(lambda: not any(map(is_alive, started)), "its processes to end")

    with running(*LUPI, "serve", file, "--port", port, env=no_server) as process:
        eventually(lambda: api.is_up() or process.poll(), "the server")
        later = {"id": {"not_any_": [killed["id"]]}, "name": {"like_": "refresh "}}
        [run] = eventually(lambda: api.runs(**later), "another refresh")
        assert api.finished(run)["state_name"] == "Published"
        assert (out / "model.lupi").exists()
        deployments = api.deployments()
        assert deployments.keys() == {"refresh", "classify", "study", "rebuild"}
        assert deployments["classify"]["schedules"][0]["schedule"]["cron"] == "0 0 29 2 *"
        assert deployments["refresh"]["global_concurrency_limit"] is None
        listening = {
            connection.laddr.ip
            for child in psutil.Process(process.pid).children()
            if "server_process" in " ".join(child.cmdline())
            for connection in child.net_connections()
            if connection.status == psutil.CONN_LISTEN
        }
        assert listening == {"127.0.0.1"}
        press_ctrl_c(process)
    assert process.returncode == 0
