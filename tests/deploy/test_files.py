"""The files in deploy/, checked against their schemas and against each other."""

import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

from lupi_flows.settings import read_settings
from tests.deploy.servers import PRIVATE, environment

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
MOUNTED = "/etc/lupi/lupi.toml"
SETTINGS = read_settings(DEPLOY / "lupi.toml")
COMPOSE = yaml.safe_load((DEPLOY / "compose.yaml").read_text())
OBJECTS = list(yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text()))
WORKLOADS = {each["metadata"]["name"]: each for each in OBJECTS if "template" in each["spec"]}
PODS = {name: each["spec"]["template"] for name, each in WORKLOADS.items()}
VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
WRITERS = ("prefect-worker", "dask-worker")


def of_kind(kind):
    return {each["metadata"]["name"]: each["spec"] for each in OBJECTS if each["kind"] == kind}


def container(name):
    [only] = PODS[name]["spec"]["containers"]
    return only


@pytest.mark.parametrize(
    "command",
    [
        "check-jsonschema --builtin-schema vendor.compose-spec compose.yaml",
        "check-jsonschema --builtin-schema vendor.github-workflows ../.github/workflows/ci.yml",
        "kubernetes-validate --strict kubernetes.yaml",
    ],
)
def test_schemas(command):
    program, *arguments = command.split()
    script = Path(sys.executable).with_name(program)
    done = subprocess.run([script, *arguments], cwd=DEPLOY, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "WARN" not in done.stdout


def test_the_github_workflows_actions_run_on_node_24():
    first_on_node_24 = {"actions/checkout": 5, "actions/setup-python": 6}
    file = ROOT / ".github/workflows/ci.yml"
    jobs = yaml.safe_load(file.read_text())["jobs"].values()
    used = [step["uses"].split("@v") for job in jobs for step in job["steps"] if "uses" in step]
    assert used and all(int(major) >= first_on_node_24[action] for action, major in used)


def test_prefect_yaml_is_what_the_settings_give(lupi, tmp_path):
    # As Kubernetes mounts a ConfigMap: the dated folder differs from pod to pod.
    (tmp_path / "..2026_01_01").mkdir()
    shutil.copy(DEPLOY / "lupi.toml", tmp_path / "..2026_01_01")
    (tmp_path / "..data").symlink_to("..2026_01_01")
    (file := tmp_path / "lupi.toml").symlink_to("..data/lupi.toml")
    done = lupi("deployments", file, env=environment(PREFECT_HOME=tmp_path))
    written = done.stdout.replace(str(file), MOUNTED)
    assert yaml.safe_load(written) == yaml.safe_load((DEPLOY / "prefect.yaml").read_text())


def test_a_bad_schedule_is_refused(lupi, tmp_path):
    (file := tmp_path / "lupi.toml").write_text('[refresh]\nschedule = "nightly"')
    done = lupi("deployments", file, env=environment(PREFECT_HOME=tmp_path), check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert "refresh.schedule must be a cron expression" in done.stderr


def test_the_image_is_pinned_private_and_not_root():
    text = (DEPLOY / "Dockerfile").read_text()
    assert re.search(r"^FROM python:\d+\.\d+\.\d+-", text, re.MULTILINE)
    assert "--constraint /src/constraints.txt" in text
    assert re.findall(r"^USER (.*)", text, re.MULTILINE) == ["1000"]
    assert all(f"{name}={value}" in text for name, value in PRIVATE.items() if "HOST" not in name)
    lines = re.findall(r"^COPY (.*) \S+$", text, re.MULTILINE)
    allowed = (DEPLOY / "Dockerfile.dockerignore").read_text().split()
    for source in " ".join(lines).split():
        assert (ROOT / source).exists()
        assert f"!{source}" in allowed


def test_compose_publishes_only_the_ui_on_loopback():
    ports = [port for each in COMPOSE["services"].values() for port in each.get("ports", [])]
    assert ports == ["127.0.0.1:4200:4200"]


def test_no_service_starts_without_its_secret():
    services, pem = COMPOSE["services"], SETTINGS.cluster.tls.cert
    for name, pod, variable in (
        ("prefect-server", "prefect-server", "PREFECT_SERVER_API_AUTH_STRING"),
        ("prefect-worker", "prefect-worker", "PREFECT_API_AUTH_STRING"),
        ("deploy", "lupi-deploy", "PREFECT_API_AUTH_STRING"),
    ):
        assert services[name]["environment"][variable].startswith("${PREFECT_API_AUTH_STRING:?")
        source = {"secretKeyRef": {"name": "lupi-prefect", "key": "auth"}}
        assert {"name": variable, "valueFrom": source} in container(pod)["env"]
    for name in ("dask-scheduler", *WRITERS):
        assert services[name]["secrets"] == [{"source": "dask", "target": str(pem)}]
        assert {"name": "tls", "mountPath": str(pem.parent)} in container(name)["volumeMounts"]


def test_compose_refers_only_to_what_exists():
    services = COMPOSE["services"]
    for service in services.values():
        assert set(service.get("depends_on", [])) <= services.keys()
        for source in (volume.partition(":")[0] for volume in service["volumes"]):
            assert source in COMPOSE["volumes"] or (DEPLOY / source).is_file()
    for name in WRITERS:
        assert f"data:{SETTINGS.out}" in services[name]["volumes"]
    assert SETTINGS.cluster.scheduler in services["dask-worker"]["command"]


def test_kubernetes_runs_what_compose_does():
    assert len(PODS) == len(COMPOSE["services"])
    for name, service in COMPOSE["services"].items():
        found, command = container(name if name in PODS else f"lupi-{name}"), service.get("command")
        assert found["image"] == service["image"]
        if name != "postgres":
            assert found["image"] == f"lupi:{VERSION}"
            words = shlex.split(command) if isinstance(command, str) else command
            assert found["command"] + found.get("args", []) == words


def test_kubernetes_selects_and_mounts_what_exists():
    [policy] = of_kind("NetworkPolicy").values()
    for name, pod in PODS.items():
        labels, spec = pod["metadata"]["labels"].items(), pod["spec"]
        assert WORKLOADS[name]["spec"].get("selector", {}).get("matchLabels", {}).items() <= labels
        assert policy["podSelector"]["matchLabels"].items() <= labels
        assert spec["securityContext"]["runAsNonRoot"]
        volumes = {volume["name"]: volume for volume in spec.get("volumes", [])}
        assert {mount["name"] for mount in container(name).get("volumeMounts", [])} == set(volumes)
        for claim in filter(None, (each.get("persistentVolumeClaim") for each in volumes.values())):
            assert claim["claimName"] in of_kind("PersistentVolumeClaim")
    for name, service in of_kind("Service").items():
        assert "type" not in service
        assert service["selector"] == PODS[name]["metadata"]["labels"]
        assert service["ports"][0]["port"] == container(name)["ports"][0]["containerPort"]
    for name in WRITERS:
        assert {"name": "data", "mountPath": str(SETTINGS.out)} in container(name)["volumeMounts"]


@pytest.mark.parametrize("script", ["lupi.sbatch", "single-node.sh"])
def test_slurm_scripts_parse(script):
    assert subprocess.run(["bash", "-n", DEPLOY / "slurm" / script]).returncode == 0


def test_slurm_settings_make_a_job_script(tmp_path):
    from dask_jobqueue.slurm import SLURMJob

    cluster = read_settings(DEPLOY / "slurm/lupi.toml").cluster
    options = cluster.jobqueue.options | {"log_directory": str(tmp_path)}
    job = SLURMJob("tcp://127.0.0.1:1", "w", cores=1, memory=cluster.memory_limit, **options)
    assert "#SBATCH -t 04:00:00" in job.job_script()
    assert "--interface ib0" in job.job_script()
