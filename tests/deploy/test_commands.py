"""`lupi run`, `lupi demo` and `lupi serve`, as a user meets them."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from lupi_flows.orchestration.secret import own_secret
from tests.deploy.servers import (
    PATIENCE,
    Api,
    environment,
    eventually,
    free_port,
    is_alive,
    running,
)
from tests.deploy.strangers import assert_strangers_are_refused, listening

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
    env = no_server | api.variables
    done = lupi("run", write_settings(), "--scheduler", client.scheduler.address, env=env)
    assert done.stdout.startswith("SIMULATED")
    assert str(out / "study/report.html") in done.stdout
    assert "Fits: 2 of 2" in done.stderr
    assert " | " not in done.stderr
    assert api.run_named(f"pipeline {out.name}")["state_type"] == "COMPLETED"


def test_a_failed_flow_gives_one_message(lupi, api, no_server, write_settings):
    env = no_server | api.variables
    done = lupi("run", write_settings(catalog='ids = "absent.txt"'), env=env, check=False)
    assert done.returncode == 1
    _, message = done.stderr.splitlines()
    assert message.startswith("Error: ")
    assert "absent.txt" in message


def test_a_server_whose_secret_we_lack_gets_one_message(lupi, api, no_server, write_settings):
    done = lupi("run", write_settings(), env=no_server | {"PREFECT_API_URL": api.url}, check=False)
    assert "set PREFECT_API_AUTH_STRING" in done.stderr.splitlines()[-1] and done.returncode == 1


def test_the_secret_is_kept_until_others_could_have_read_it(tmp_path):
    first, file = own_secret(tmp_path), tmp_path / "lupi-secret"
    assert own_secret(tmp_path) == first
    file.chmod(0o640)
    assert own_secret(tmp_path) == file.read_text() != first
    assert file.stat().st_mode & 0o777 == 0o600
    file.write_text("\n")
    assert len(own_secret(tmp_path)) == len(first)


def test_a_flow_called_from_python_gets_a_server_that_needs_the_secret(
    no_server, write_settings, sandbox
):
    script = (
        "import sys, lupi_flows.orchestration.flows as flows, lupi_flows.settings as settings;"
        "flows.pipeline(settings.read_settings(sys.argv[1]))"
    )
    sandbox.inject("stall")
    with running(sys.executable, "-c", script, write_settings(), env=no_server) as process:
        eventually(lambda: sandbox.requests or process.poll(), "the first request")
        [address] = ports = listening(psutil.Process(process.pid))
        assert assert_strangers_are_refused(ports, address.port) == {"prefect": 1}
        started = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        eventually(lambda: not any(map(is_alive, started)), "its server to end", seconds=30)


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


def test_serve_admits_only_its_owner_and_recovers_from_a_kill(
    no_server, spare_home, write_settings, tmp_path, out
):
    never = 'schedule = "0 0 29 2 *"'
    file, port = write_settings(refresh=never, classify=never, cluster="workers = 1"), free_port()
    quick, log = file.read_text(), tmp_path / "log"
    file.write_text(quick.replace("splits = 2", "splits = 200"))
    serve = (*LUPI, "serve", file, "--port", port)
    with (
        log.open("w") as stream,
        running(*serve, env=no_server, stdout=stream, stderr=stream) as process,
    ):
        eventually(lambda: any(out.glob("study/work/*/*")) or process.poll(), "the first fits")
        api = Api(f"http://127.0.0.1:{port}/api", (spare_home / "lupi-secret").read_text())
        root = psutil.Process(process.pid)
        # The silent port is the one on which Prefect's runs report, each with its own token.
        found = assert_strangers_are_refused(listening(root), port)
        assert found == {"prefect": 1, "dask": 3, "silent": 1}
        [killed] = api.runs(name={"like_": "refresh "})
        started = root.children(recursive=True)
        shown = [log.read_text(), api.log(killed), *(str(each.cmdline()) for each in started)]
        assert api.secret.partition(":")[2] not in str([killed, *shown])
        # As version 0.1.0 left its database: with one slot, which the killed run holds.
        api.patch(f"/deployments/{killed['deployment_id']}", concurrency_limit=1)
        slot = api.deployments()["refresh"]["global_concurrency_limit"]["id"]
        api.patch(f"/v2/concurrency_limits/{slot}", active_slots=1)
        process.kill()
        eventually(lambda: not any(map(is_alive, started)), "its processes to end", seconds=30)

    file.write_text(quick)
    with running(*serve, env=no_server) as process:
        eventually(lambda: api.is_up() or process.poll(), "the server")
        earlier = [killed["id"]]

        def next_refresh():
            later = {"id": {"not_any_": earlier}, "name": {"like_": "refresh "}}
            [run] = eventually(lambda: api.runs(**later), "another refresh")
            earlier.append(run["id"])
            return api.finished(run)["state_name"]

        assert next_refresh() == "Published"
        assert (out / "model.lupi").exists()
        deployments = api.deployments()
        assert deployments.keys() == {"refresh", "classify", "study", "rebuild"}
        assert deployments["classify"]["schedules"][0]["schedule"]["cron"] == "0 0 29 2 *"
        assert deployments["refresh"]["global_concurrency_limit"] is None

        printed = log.read_text().partition("To trigger a run:\n")[2].splitlines()[:2]
        path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        subprocess.run("\n".join(printed), shell=True, env=no_server | path, check=True)
        assert next_refresh() == "Unchanged"
        press_ctrl_c(process)
    assert process.returncode == 0
