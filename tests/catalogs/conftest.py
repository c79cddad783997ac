import logging
import signal
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

from lupi_catalogs import CatalogSettings, build_catalog
from lupi_catalogs.sandbox import Sandbox
from lupi_flows.cli import main
from lupi_flows.cli.terminal import LOGGERS


@pytest.fixture(scope="session")
def served():
    with Sandbox(galaxies=240, seed=3) as sandbox:
        yield sandbox


@pytest.fixture
def sandbox(served):
    served.requests.clear()
    yield served
    served.heal()


@pytest.fixture(scope="session")
def settings(served):
    """Make settings that reach the sandbox, in several pages and with no waiting."""

    def make(**changes):
        quick = {"min_interval": 0, "retry_wait": 0, "rate_limit_wait": 0, "page_rows": 100}
        return CatalogSettings(**{"skyserver": served.url, **quick, **changes})

    return make


@pytest.fixture(scope="session")
def clean(settings, tmp_path_factory):
    """The folder of a build that met no fault."""
    folder = tmp_path_factory.mktemp("clean")
    build_catalog(settings(), folder)
    return folder


@pytest.fixture(scope="session")
def rows_of():
    return lambda folder: pq.read_table(folder / "catalog.parquet")


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """Run the command in this process and in `tmp_path`, which saves a second of imports."""

    def run(*arguments, check=True):
        monkeypatch.setattr(sys, "argv", ["lupi", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        done = subprocess.CompletedProcess(arguments, ended.value.code, *capsys.readouterr())
        assert not check or done.returncode == 0, done.stderr
        return done

    monkeypatch.chdir(tmp_path)
    on_sigterm = signal.getsignal(signal.SIGTERM)
    loggers = [(x, x.handlers, x.propagate, x.level) for x in map(logging.getLogger, LOGGERS)]
    yield run
    signal.signal(signal.SIGTERM, on_sigterm)
    for logger, handlers, propagate, level in loggers:
        logger.handlers, logger.propagate = handlers, propagate
        logger.setLevel(level)


@pytest.fixture(autouse=True)
def votables_written_in_python(monkeypatch):
    """Astropy's C writer overruns its buffer on a row of just 256 bytes, and corrupts the heap."""
    monkeypatch.setattr("astropy.io.votable.tree._has_c_tabledata_writer", False, raising=False)
