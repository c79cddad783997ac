import os
import runpy
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

GUARD = Path(__file__).with_name("guard")
runpy.run_path(str(GUARD / "sitecustomize.py"))
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(GUARD), os.getenv("PYTHONPATH")]))

# A shell's background job ignores Ctrl-C, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of real public data, which is not part of the project."""
    folder = Path(os.environ.get("LUPI_TEST_DATA", Path(__file__).parents[2] / "shared"))
    if not (folder / "data").is_dir():
        pytest.skip(f"no real data in {folder}; set LUPI_TEST_DATA")
    return folder


@pytest.fixture(scope="module")
def blank_figures():
    """Spare reports their figures, which cost seconds each time. The rest is drawn as ever."""

    def draw_figures(summary, figures, folder):
        folder.mkdir(exist_ok=True)
        (folder / "errors.png").write_bytes(b"")  # Prefect's pages show this one
        return {}

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lupi_flows.report.page.draw_figures", draw_figures)
        yield


@pytest.fixture(scope="session")
def client():
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="session")
def lupi():
    """Run the command as a user would, and return the finished process."""

    def run(*arguments, check=True, **options):
        command = [sys.executable, "-m", "lupi_flows", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert not check or done.returncode == 0, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def command(lupi):
    """The same, for tests that also import the package."""
    return lupi
