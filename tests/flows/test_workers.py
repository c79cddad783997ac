"""Workers that lupi starts: from a bare script, and as batch jobs that run out of time."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

import dask
import pytest
from distributed import LocalCluster

from lupi_flows.cluster import ClusterSettings, JobQueue, connect, connecting, run_all
from lupi_flows.errors import LupiError
from lupi_flows.study.settings import StudySettings
from lupi_flows.study.stage import run_study
from tests.problems import hidden_subspace, write_problem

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
    monkeypatch.setattr(connecting, "_SECONDS_BETWEEN_CHECKS", 0.1)
    with dask.config.set({"distributed.deploy.lost-worker-timeout": "0.1s"}):
        yield


@pytest.fixture
def submitted_jobs(tmp_path, monkeypatch):
    """Put a mock SLURM on the path, and give a function that lists its jobs."""
    for name, script in (("sbatch", SBATCH), ("scancel", SCANCEL)):
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    return lambda: list(map(int, (tmp_path / "groups").read_text().split()))


def test_a_study_outlives_its_jobs_walltime(submitted_jobs, client, tmp_path):
    table = tmp_path / "t.parquet"
    columns = write_problem(table, *hidden_subspace(300, m=6))
    settings = StudySettings(**columns, variants=["knn"], splits=8, tune=False, controls=False)

    def end_the_first_job(step, done, total):
        if 0 < done < total and len(submitted_jobs()) == 1:
            with suppress(ProcessLookupError):
                os.killpg(submitted_jobs()[0], signal.SIGKILL)

    with connect(ClusterSettings(jobqueue=JobQueue(), wait_seconds=120)) as batch:
        summary = run_study(table, tmp_path / "batch", settings, batch, end_the_first_job)
    assert len(submitted_jobs()) == 2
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
