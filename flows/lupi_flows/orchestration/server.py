"""The user's Prefect server, or else one of our own that cannot outlive us."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

import httpx
from filelock import FileLock
from prefect import get_client
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings

from lupi_catalogs.archives.proxy import bypass_proxy
from lupi_flows.errors import LupiError

_START_SECONDS = 300
_STOP_SECONDS = 15


@contextmanager
def prefect_api(port: int | None = None) -> Iterator[str]:
    """Direct flows to a server, and yield its API's URL.

    If none is configured we start one. Given a `port`, it also has a UI and runs schedules.
    """
    bypass_proxy("127.0.0.1")
    if url := get_current_settings().api.url:
        with get_client(sync_client=True) as client:
            if error := client.api_healthcheck():
                raise LupiError(
                    f"no Prefect server answers at {url} ({error}); "
                    "start it, or unset PREFECT_API_URL"
                )
        yield url
        return
    with _own_server(port) as url, temporary_settings({PREFECT_API_URL: url}):
        try:
            yield url
        finally:
            APILogWorker.drain_all(timeout=_STOP_SECONDS)
            EventsWorker.drain_all(timeout=_STOP_SECONDS)


@contextmanager
def _own_server(port: int | None) -> Iterator[str]:
    home, mode = get_current_settings().home, "runs" if port is None else "schedules"
    home.mkdir(parents=True, exist_ok=True)
    port = _free(port or 0)
    url = f"http://127.0.0.1:{port}/api"
    # By default the UI is unpacked inside the installed package, which may be read-only.
    environment = {"PREFECT_UI_STATIC_DIRECTORY": str(home / "ui"), **os.environ}
    environment |= {"PREFECT_UI_API_URL": url, "PREFECT_SERVER_API_PORT": str(port)}
    command = [sys.executable, "-m", f"{__package__}.server_process", str(port), mode]
    # Two servers would otherwise both create the tables of a new database.
    starting = FileLock(home / "lupi-server.lock")
    with tempfile.TemporaryFile("w+") as output:
        starting.acquire()
        # In its own session it is spared Ctrl-C, and can record the interrupted run.
        server = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            _wait_for(server, url, output)
            starting.release()
            yield url
        finally:
            starting.release()
            with suppress(subprocess.TimeoutExpired):
                server.communicate(timeout=_STOP_SECONDS)
            server.kill()
            server.wait()


def _free(port: int) -> int:
    try:
        with socket.create_server(("127.0.0.1", port)) as probe:
            return int(probe.getsockname()[1])
    except OSError:
        raise LupiError(
            f"port {port} is taken; give another --port, or set PREFECT_API_URL to use the "
            "Prefect server that is there"
        ) from None


def _wait_for(server: subprocess.Popen[bytes], url: str, output: IO[str]) -> None:
    deadline = time.monotonic() + _START_SECONDS
    with httpx.Client(trust_env=False) as http:
        while server.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if http.get(f"{url}/health").is_success:
                    return
            time.sleep(0.2)
    output.seek(0)
    errors = [line.strip() for line in output if "Error" in line] or ["it gave no answer"]
    raise LupiError(
        f"Prefect's server did not start: {errors[-1]}; "
        f"its database is in {get_current_settings().home}, which PREFECT_HOME changes"
    )
