"""Deployments from the wheel, with a Prefect worker and a Dask cluster that have no checkout."""

import compileall
import re
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from lupi_catalogs import read_manifest
from lupi_catalogs.outputs.locking import exclusive
from lupi_core import load_model
from tests.deploy.servers import environment, eventually, free_port, running
from tests.deploy.strangers import demands_a_certificate

ROOT = Path(__file__).parents[2]
GUARD = ROOT / "tests/guard"
COMPOSE = (ROOT / "deploy/compose.yaml").read_text()
[MAKE_CERTIFICATE] = re.findall(r"LUPI_DASK_PEM=\$\((.*)\)", COMPOSE)


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """A new environment that has the wheel, and borrows our dependencies but not the checkout."""
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    subprocess.run(build, cwd=ROOT, check=True)
    home = folder / "venv"
    venv.create(home, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(packages)
    compileall.compile_dir(packages, quiet=1)  # as pip does; a dozen processes import it
    # The .pth files in a borrowed folder, such as the checkout's, are not followed.
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return home / "bin/python"


FIRST_SCRIPT = """
import lupi, pandas as pd
table = pd.DataFrame({"x": range(20), "kind": ["low"] * 10 + ["high"] * 10})
lupi.train(table, label="kind", features=["y"], define={"y": "2 * x"}, model="svm", out="model")
print(lupi.__file__, lupi.__version__, *lupi.predict("model", table)["label"][[0, 19]])
"""


def test_import_lupi_works_from_the_wheel(python, tmp_path):
    options = {"cwd": tmp_path, "env": environment(PYTHONPATH=GUARD), "text": True}
    file, *rest = subprocess.check_output([python, "-c", FIRST_SCRIPT], **options).split()
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert Path(file).is_relative_to(python.parents[1]) and rest == [version, "low", "high"]
    assert "held-out" in (tmp_path / "model/report.html").read_text()


def test_scheduled_refresh_from_the_wheel(python, api, sandbox, write_settings, tmp_path, out):
    env = environment(PREFECT_HOME=tmp_path / "home", PYTHONPATH=GUARD, **api.variables)
    options = {"cwd": tmp_path, "env": env}
    where = "import lupi_core, lupi_flows; print(lupi_core.__file__, lupi_flows.__file__)"
    assert subprocess.check_output([python, "-c", where], **options).count(b"/venv/lib/") == 2

    ids, id_file, port = sandbox.ids(), tmp_path / "ids.txt", free_port()
    old, new = ids[:200], ids[200:]
    id_file.write_text("\n".join(map(str, old)))
    scheduler, pem = f"tls://127.0.0.1:{port}", tmp_path / "dask.pem"
    pem.write_bytes(subprocess.check_output(MAKE_CERTIFICATE.split()))
    file = write_settings(
        catalog='ids = "ids.txt"',
        cluster=f'scheduler = "{scheduler}"\ntls = {{ca_file = "{pem}", cert = "{pem}"}}',
        refresh="schedule = 10",
        classify='schedule = "0 0 29 2 *"',
    )

    def here(service):
        """A command of compose.yaml, on this machine."""
        command = yaml.safe_load(COMPOSE)["services"][service]["command"]
        command = command.replace("/etc/dask-tls/dask.pem", str(pem)).replace("8786", str(port))
        return command.replace("dask-scheduler", "127.0.0.1")

    with ExitStack() as stack:
        for command in (
            f"{here('prefect-worker')} --limit 1",
            f"{here('dask-scheduler')} --host 127.0.0.1",
            f"{here('dask-worker')} --host 127.0.0.1 --no-nanny",
        ):
            quick = options | {"env": env | {"PREFECT_WORKER_QUERY_SECONDS": "1"}}
            stack.enter_context(running(python, "-m", *command.split(), **quick))
        text = subprocess.check_output([python, "-m", "lupi_flows", "deployments", file], **options)
        (tmp_path / "prefect.yaml").write_bytes(text)
        eventually(lambda: api.post("/work_pools/filter"), "the worker's pool")
        deploy = [python, "-m", "prefect", "--no-prompt", "deploy", "--all"]
        subprocess.run(deploy, check=True, **options)

        deployed = api.deployments()
        assert deployed.keys() == {"refresh", "classify", "study", "rebuild"}
        assert not any(each["pull_steps"] for each in deployed.values())
        assert deployed["classify"]["schedules"][0]["schedule"]["cron"] == "0 0 29 2 *"
        assert deployed["refresh"]["global_concurrency_limit"] is None
        form = deployed["study"]["parameter_openapi_schema"]["definitions"]["StudySettings"]
        assert form["properties"]["splits"]["type"] == "integer"

        def run(name, **parameters):
            path = f"/deployments/{deployed[name]['id']}/create_flow_run"
            return api.finished(api.post(path, parameters=parameters))

        refresh = deployed["refresh"]["id"]
        taken = {
            "deployment_id": {"any_": [refresh]},
            "state": {"type": {"any_": ["PENDING", "RUNNING", "COMPLETED", "FAILED", "CRASHED"]}},
        }
        first = eventually(lambda: api.runs(**taken), "a scheduled run")[0]
        # The later runs must not race with the schedule.
        api.post(f"/deployments/{refresh}/pause_deployment")
        first = api.finished(first)
        assert (first["state_name"], first["auto_scheduled"]) == ("Published", True), api.log(first)
        assert first["name"].startswith("refresh 20")
        model, summary = (out / "model.lupi").read_bytes(), (out / "study/summary.json").stat()

        assert demands_a_certificate(("127.0.0.1", port))

        second = run("refresh")
        assert second["state_name"] == "Unchanged"
        eventually(lambda: "nothing was fitted" in api.log(second), "the run's log")
        assert read_manifest(out / "catalog").pages_fetched == 0
        assert (out / "study/summary.json").stat().st_mtime_ns == summary.st_mtime_ns

        id_file.write_text("\n".join(map(str, ids)))
        sandbox.requests.clear()
        assert run("refresh")["state_name"] == "Published"
        asked = {int(n) for each in sandbox.requests for n in re.findall(r"\d{18}", each.sql)}
        assert asked.intersection(ids) == set(new)
        assert sum(load_model(out / "model.lupi").origin["class_sizes"]) > len(old)
        kept = [each.read_bytes() for each in sorted(out.glob("models/*/model.lupi"))]
        assert kept == [model, (out / "model.lupi").read_bytes()]

        with exclusive(out):
            assert run("refresh")["state_type"] == "CANCELLED"

        lost = run("study", out="relative")
        assert lost["state_type"] == "FAILED"
        assert "out must be an absolute path" in lost["state"]["message"]

        again = tmp_path / "again"
        rebuilt = run("rebuild", ids=str(out / "catalog/catalog_ids.txt"), out=str(again))
        assert rebuilt["state_type"] == "COMPLETED", api.log(rebuilt)
        assert read_manifest(again).content_hash == read_manifest(out / "catalog").content_hash
