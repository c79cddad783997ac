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
def no_server(tmp_path_factory):
    """An environment in which lupi must start its own Prefect server."""
    return environment(PREFECT_HOME=tmp_path_factory.mktemp("own"))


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


def test_ctrl_c_leaves_no_process(no_server, write_settings, tmp_path):
    file = write_settings()
    file.write_text(file.read_text().replace("splits = 2", "splits = 200"))
    log = tmp_path / "log"
    with (
        log.open("w") as stream,
        running(*LUPI, "run", file, "--workers", 1, env=no_server, stderr=stream) as process,
    ):
        eventually(lambda: "Fits: " in log.read_text() or process.poll(), "the first fits")
        press_ctrl_c(process)
    assert process.returncode != 0
    assert "Traceback" not in log.read_text()


def test_serve_publishes_a_first_model_on_loopback(no_server, write_settings, client, out):
    never = 'schedule = "0 0 29 2 *"'
    scheduler = f'scheduler = "{client.scheduler.address}"'
    file, port = write_settings(refresh=never, classify=never, cluster=scheduler), free_port()
    api = Api(f"http://127.0.0.1:{port}/api")
    with running(*LUPI, "serve", file, "--port", port, env=no_server) as process:
        eventually(lambda: api.is_up() or process.poll(), "the server")
        [run] = eventually(lambda: api.runs(name={"like_": "refresh "}), "the first refresh")
        assert api.finished(run)["state_name"] == "Published"
        assert (out / "model.lupi").exists()
        deployments = api.deployments()
        assert deployments.keys() == {"refresh", "classify", "study", "rebuild"}
        assert deployments["classify"]["schedules"][0]["schedule"]["cron"] == "0 0 29 2 *"
        assert deployments["refresh"]["global_concurrency_limit"]["limit"] == 1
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
