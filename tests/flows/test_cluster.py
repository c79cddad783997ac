"""The command line on real processes: lost workers, kills, and clusters that do not match."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pyarrow.parquet as pq
import pytest
from distributed import Client

import lupi_core
from lupi_flows.cluster import require_visible
from lupi_flows.errors import LupiError
from lupi_flows.fitting.settings import TrainSettings
from lupi_flows.intake.rows_file import BATCH_ROWS
from lupi_flows.train.stage import run_train
from tests.deploy.servers import free_port, is_alive
from tests.deploy.strangers import assert_strangers_are_refused, listening
from tests.problems import hidden_subspace, write_problem

LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
FITS = 3 * 8


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


@contextmanager
def running(*arguments, **options):
    command = [sys.executable, "-m", *map(str, arguments)]
    process = subprocess.Popen(command, start_new_session=True, text=True, **options)
    try:
        yield process
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def scheduler():
    port = free_port()
    with running("dask", "scheduler", "--port", port, *LOOPBACK):
        yield f"tcp://127.0.0.1:{port}"


def worker(address, **options):
    return running("dask", "worker", address, "--no-nanny", "--nthreads", 1, *LOOPBACK, **options)


def finished(out):
    return {file: file.stat().st_mtime_ns for file in out.glob("work/fits/[!.]*.lupi")}


def numbers(out):
    return pq.read_table(out / "results.parquet").drop_columns("seconds")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    table = tmp_path_factory.mktemp("table") / "t.parquet"
    columns = write_problem(table, *hidden_subspace(1500, m=6))
    return [
        "study", table, "--label", "kind", "--features", ",".join(columns["features"]),
        "--privileged", "s0,s1", "--variants", "gmlvq,it-ext,knn-mf-tb", "--splits", 8,
        "--budget", 2, "--folds", 2, "--no-controls",
    ]  # fmt: skip


@pytest.fixture(scope="module")
def on_one_worker(study, lupi, tmp_path_factory):
    out = tmp_path_factory.mktemp("one")
    done = lupi(*study, "--out", out, "--workers", 1)
    assert "it-ext" in done.stdout and f"Fits: {FITS} of {FITS}" in done.stderr
    return numbers(out)


def test_killing_one_of_two_workers_changes_no_number(study, on_one_worker, tmp_path):
    with (
        scheduler() as address,
        worker(address) as doomed,
        worker(address),
        running("lupi_flows", *study, "--out", tmp_path, "--scheduler", address) as run,
    ):
        wait_for(lambda: len(finished(tmp_path)) >= 4 or run.poll() is not None)
        doomed.kill()
        assert len(finished(tmp_path)) < FITS
        assert run.wait() == 0
    assert numbers(tmp_path) == on_one_worker


def test_training_out_of_core_survives_losing_a_worker_with_the_same_result(tmp_path):
    rows = 4 * BATCH_ROWS + 1000  # one job's on a core, and shared on two workers
    columns = write_problem(tmp_path / "t.parquet", *hidden_subspace(rows, m=2))
    settings = TrainSettings(**columns | {"privileged": []}, folds=2)
    run_train(tmp_path / "t.parquet", tmp_path / "inline", settings, report=False)
    with (
        scheduler() as address,
        worker(address) as doomed,
        worker(address),
        Client(address, set_as_default=False) as both,
    ):
        both.wait_for_workers(2)

        def progress(step, done, total):
            if (step, done) == ("Refining on every row", 1):
                doomed.kill()

        run_train(tmp_path / "t.parquet", tmp_path / "two", settings, both, progress, report=False)
        assert doomed.poll() is not None
    inline, two = (pq.read_table(tmp_path / name / "heldout.parquet") for name in ("inline", "two"))
    assert len(two) == rows and two.equals(inline)


def test_ctrl_c_and_kill_leave_no_process_and_lose_no_fit(study, on_one_worker, lupi, tmp_path):
    for stop in (lambda run: os.killpg(run.pid, signal.SIGINT), subprocess.Popen.kill):
        target = len(finished(tmp_path)) + 3
        with running("lupi_flows", *study, "--out", tmp_path, stderr=subprocess.PIPE) as run:
            wait_for(lambda n=target: len(finished(tmp_path)) >= n or run.poll() is not None)
            children = psutil.Process(run.pid).children(recursive=True)
            stop(run)
            assert "Traceback" not in run.communicate()[1] and run.returncode != 0
        wait_for(lambda found=children: not any(map(is_alive, found)), 60)
    kept = finished(tmp_path)
    lupi(*study, "--out", tmp_path)
    assert kept.items() < finished(tmp_path).items()
    assert numbers(tmp_path) == on_one_worker


@pytest.mark.parametrize(("name", "flags"), [("study", []), ("train", ["--workers", 1])])
def test_every_port_refuses_a_stranger(study, tmp_path, name, flags):
    arguments = study[1:] if name == "study" else study[1 : study.index("--variants")]
    with running("lupi_flows", name, *arguments, "--out", tmp_path, *flags) as run:
        wait_for(lambda: any(tmp_path.glob("work/*/*")) or run.poll() is not None)
        found = assert_strangers_are_refused(listening(psutil.Process(run.pid)))
    # The scheduler, and each worker and its nanny.
    assert found.keys() == {"dask"} and found["dask"] in ([3] if flags else range(3, 999, 2))


def test_a_worker_of_another_version_is_refused_before_any_work(study, lupi, tmp_path):
    shutil.copytree(Path(lupi_core.__file__).parent, tmp_path / "lupi_core")
    (tmp_path / "lupi_core" / "added.py").write_text("NEW = 1\n")
    with scheduler() as address, worker(address, cwd=tmp_path):
        done = lupi(*study, "--out", tmp_path / "out", "--scheduler", address, check=False)
    assert done.returncode == 1 and "another revision of lupi" in done.stderr
    assert not (tmp_path / "out").exists()


def test_data_that_workers_cannot_see_is_named(client):
    import fsspec

    fsspec.filesystem("memory").pipe("/only-here.parquet", b"rows")
    with pytest.raises(LupiError, match=r"cannot see memory://only-here\.parquet"):
        require_visible(client, ["memory://only-here.parquet"])


def test_workers_that_compile_say_so_once(study, lupi, tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "empty")}
    # k-NN has few kernels to compile. A second --variants would add to the first.
    quick = [*study[: study.index("--variants")], "--variants", "knn", "--no-tune", "--no-controls"]
    done = lupi(*quick, "--splits", 2, "--out", tmp_path / "out", env=environment)
    assert done.stderr.count("lupi is compiling") == 1


def test_help_imports_nothing_heavy(lupi):
    imported = lupi("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    names = {line.split("|")[-1].strip() for line in imported.splitlines()}
    assert "typer" in names and not names & {"numpy", "pyarrow", "prefect", "distributed"}


FIT = "import lupi_core; lupi_core.LVQ1(tol=0).fit([[0.], [1.]], [0, 1]); "
COMPILED = "from lupi_core.lvq.online import _lvq1_steps as k; print(len(k.stats.cache_misses))"


def test_kernels_compile_once_and_run_where_no_cache_can_be_written(tmp_path):
    package = tmp_path / "lupi_core"
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(lupi_core.__file__).parent, package, ignore=ignore)

    def compilations(**environment):
        command = [sys.executable, "-B", "-c", FIT + COMPILED]
        environment = os.environ | {"NUMBA_CACHE_DIR": ""} | environment
        return int(subprocess.check_output(command, cwd=tmp_path, env=environment))

    assert [compilations(), compilations()] == [1, 0]
    # Files in the way stop even root from making the cache's folders.
    for folder in {file.parent for file in package.rglob("*.py")}:
        shutil.rmtree(folder / "__pycache__", ignore_errors=True)
        (folder / "__pycache__").touch()
    assert compilations(HOME=os.devnull, XDG_CACHE_HOME=os.devnull) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--splits", 0], "splits: input should be greater than or equal to 1"),
        (["--scheduler", "tcp://127.0.0.1:1", "--workers", 2], "a scheduler has its own workers"),
        (["--label", "knid"], "no column 'knid'; did you mean kind?"),
        (["--settings", "absent.toml"], "absent.toml does not exist"),
    ],
)
def test_a_mistake_gets_one_line(study, lupi, tmp_path, arguments, message):
    done = lupi(*study, "--out", tmp_path, *arguments, check=False)
    assert done.returncode == 1 and message in done.stderr and len(done.stderr.splitlines()) == 1
