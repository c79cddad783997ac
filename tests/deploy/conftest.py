import shutil
import sqlite3
import sys
from contextlib import closing

import pytest

from lupi_catalogs.sandbox import Sandbox
from tests.deploy.servers import SECRET, Api, environment, eventually, free_port, running


@pytest.fixture(scope="session")
def prefect_home(tmp_path_factory):
    return tmp_path_factory.mktemp("prefect")


@pytest.fixture(scope="package")
def server(prefect_home, tmp_path_factory):
    port = free_port()
    command = ["prefect", "server", "start", "--host", "127.0.0.1", "--port", port, "--no-ui"]
    env = environment(PREFECT_HOME=prefect_home, PREFECT_SERVER_API_AUTH_STRING=SECRET)
    with running(sys.executable, "-m", *command, env=env) as process:
        api = Api(f"http://127.0.0.1:{port}/api")
        eventually(lambda: api.is_up() or process.poll() is not None, "Prefect's server")
        assert api.is_up()
        # Building the database takes longer than starting a server, so it is done only once.
        spare = tmp_path_factory.mktemp("own")
        shutil.copy(prefect_home / "memo_store.toml", spare)
        with (
            closing(sqlite3.connect(prefect_home / "prefect.db")) as built,
            closing(sqlite3.connect(spare / "prefect.db")) as copy,
        ):
            built.backup(copy)
        yield api, spare


@pytest.fixture(scope="package")
def api(server):
    return server[0]


@pytest.fixture(scope="package")
def spare_home(server):
    """A second PREFECT_HOME, whose database is built but has no runs."""
    return server[1]


@pytest.fixture(scope="module")
def sky():
    with Sandbox(galaxies=300) as sandbox:
        yield sandbox


@pytest.fixture
def sandbox(sky):
    sky.heal()
    sky.requests.clear()
    return sky


@pytest.fixture
def write_settings(sandbox, tmp_path):
    """Write the settings of a tiny study of the sandbox, with more lines for any section."""

    def write(**lines):
        sections = {
            "catalog": f'skyserver = "{sandbox.url}"\nmin_interval = 0\nretries = 0',
            "catalog.cuts": "mergers = false",
            "study": 'variants = ["knn"]\nsplits = 2\nfolds = 2\ntune = false\ncontrols = false',
        }
        for name, more in lines.items():
            sections[name] = f"{sections.get(name, '')}\n{more}"
        file = tmp_path / "galaxies.toml"
        body = "".join(f"[{name}]\n{text}\n" for name, text in sections.items())
        file.write_text(f'out = "{tmp_path.name}"\n{body}')
        return file

    return write


@pytest.fixture
def out(tmp_path):
    """Where those settings send their output. Runs are named after it."""
    return tmp_path / tmp_path.name
