"""Workers that lupi starts: from a bare script, and as batch jobs that run out of time."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import dask
import httpx
import psutil
import pytest
from distributed import LocalCluster, get_worker
from distributed.system import MEMORY_LIMIT

from lupi_flows.cluster import ClusterSettings, JobQueue, connect, run_all, watching
from lupi_flows.errors import LupiError
from lupi_flows.study.settings import StudySettings
from lupi_flows.study.stage import run_study
from tests.deploy.servers import free_port
from tests.deploy.strangers import assert_strangers_are_refused, listening
from tests.problems import hidden_subspace, write_problem

pytestmark = pytest.mark.usefixtures("blank_figures")

BARE_SCRIPT = """
import os, signal
from lupi_flows.cluster import ClusterSettings, connect

def threads():
    return os.environ["OMP_NUM_THREADS"]

print("began")
with connect(ClusterSettings(workers=1)) as client:
    first = client.submit(os.getpid).result()
    os.kill(first, signal.SIGKILL)
    while first in client.run(os.getpid, on_error="ignore").values():
        pass
    found = client.submit(threads).result()
print(found, __spec__)
"""
# Each job is a process group, and its number is the job's ID.
SBATCH = """#!/bin/bash
script=$(cat "$1")
setsid bash -c "$script" &> /dev/null &
echo $! >> "$(dirname "$0")/groups"
echo "Submitted batch job $!"
"""
SCANCEL = '#!/bin/bash\nkill -KILL -- "-$1"\n'


def test_a_script_needs_no_main_guard_even_when_a_worker_is_restarted(tmp_path):
    (tmp_path / "bare.py").write_text(BARE_SCRIPT)
    environment = {name: value for name, value in os.environ.items() if "THREADS" not in name}
    done = subprocess.run(
        [sys.executable, tmp_path / "bare.py"], env=environment, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, "began\n1 None\n"), done.stderr


@pytest.fixture(autouse=True)
def quick_checks(monkeypatch):
    monkeypatch.setattr(watching, "SECONDS_BETWEEN_CHECKS", 0.1)
    with dask.config.set({"distributed.deploy.lost-worker-timeout": "0.1s"}):
        yield


@pytest.fixture
def submitted_jobs(tmp_path, monkeypatch):
    """Put a mock SLURM on the path, and give a function that lists its jobs."""
    for name, script in (("sbatch", SBATCH), ("scancel", SCANCEL)):
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("HOME", str(tmp_path))
    return lambda: list(map(int, (tmp_path / "groups").read_text().split()))


def test_a_study_outlives_its_jobs_walltime(submitted_jobs, client, tmp_path):
    table = tmp_path / "t.parquet"
    columns = write_problem(table, *hidden_subspace(300, m=6))
    settings = StudySettings(**columns, variants=["knn"], splits=8, tune=False, controls=False)

    def end_the_first_job(step, done, total):
        if 0 < done < total and len(submitted_jobs()) == 1:
            with suppress(ProcessLookupError):
                os.killpg(submitted_jobs()[0], signal.SIGKILL)

    before, on_ctrl_c = listening(psutil.Process()), signal.getsignal(signal.SIGINT)
    with connect(ClusterSettings(jobqueue=JobQueue(), wait_seconds=120)) as batch:
        ports = listening(psutil.Process(), psutil.Process(submitted_jobs()[0])) - before
        assert assert_strangers_are_refused(ports) == {"dask": 3}
        assert {key.stat().st_mode & 0o777 for key in tmp_path.glob(".lupi-*")} == {0o600}
        summary = run_study(table, tmp_path / "batch", settings, batch, end_the_first_job)
    assert len(submitted_jobs()) == 2 and not any(tmp_path.glob(".lupi-*"))
    assert signal.getsignal(signal.SIGINT) == on_ctrl_c
    expected = run_study(table, tmp_path / "local", settings, client)
    assert summary.variants["knn"].confusion == expected.variants["knn"].confusion


def test_a_cluster_that_has_lost_every_worker_is_not_waited_for():
    loopback = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", **loopback) as cluster:
        settings = ClusterSettings(scheduler=cluster.scheduler_address, wait_seconds=0.5)
        with pytest.raises(LupiError, match=r"no worker for 0\.5 s"), connect(settings) as client:
            cluster.scale(0)
            while client.nthreads():
                pass
            list(run_all(client, abs, {"never run": [1]}))


@pytest.mark.parametrize("others", [0, 1])
def test_a_worker_paused_for_memory_is_not_waited_for(others, caplog):
    loopback = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    finished = []

    def fill_memory_and_sleep(seconds):
        get_worker().monitor.get_process_memory = lambda: MEMORY_LIMIT
        time.sleep(seconds)
        return seconds

    with LocalCluster(
        n_workers=1 + others, threads_per_worker=1, host="127.0.0.1", **loopback
    ) as cluster:
        settings = ClusterSettings(scheduler=cluster.scheduler_address, wait_seconds=3)
        with pytest.raises(LupiError, match="paused for lack of memory"), connect(settings) as own:
            full = {"workers": list(own.nthreads())[:1], "pure": False}
            slow = own.submit(fill_memory_and_sleep, 5, **full)
            stuck = own.submit(abs, 1, priority=-1, **full)
            finished.append(slow.result())
            stuck.result()
    assert finished == [5] and "workers need a higher limit" in caplog.text


def test_one_worker_has_all_the_memory_and_a_dashboard_only_if_asked():
    port = free_port()
    with connect(ClusterSettings(workers=1, dashboard=f"127.0.0.1:{port}")) as own:
        [worker] = own.scheduler_info()["workers"].values()
        assert worker["memory_limit"] == MEMORY_LIMIT
        assert httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
