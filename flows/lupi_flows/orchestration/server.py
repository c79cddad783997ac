"""The user's Prefect server, or else one of our own that cannot outlive us."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO

import httpx
from filelock import FileLock
from prefect import get_client
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import (
    PREFECT_API_AUTH_STRING,
    PREFECT_API_URL,
    get_current_settings,
    temporary_settings,
)

from lupi_catalogs.archives.proxy import bypass_proxy
from lupi_flows.errors import LupiError
from lupi_flows.orchestration import lifeline
from lupi_flows.orchestration.secret import own_secret

_START_SECONDS = 300
_STOP_SECONDS = 15


def configured_api() -> str | None:
    return get_current_settings().api.url


@contextmanager
def prefect_api(port: int | None = None) -> Iterator[str]:
    """Direct flows to a server, and yield its API's URL.

    If none is configured we start one, which needs the secret kept in PREFECT_HOME. Given a `port`,
    it also has a UI and runs schedules.
    """
    bypass_proxy("127.0.0.1")
    if url := configured_api():
        _require_access(url)
        yield url
        return
    with (
        _own_server(port) as (url, secret),
        temporary_settings({PREFECT_API_URL: url, PREFECT_API_AUTH_STRING: secret}),
    ):
        try:
            yield url
        finally:
            APILogWorker.drain_all(timeout=_STOP_SECONDS)
            EventsWorker.drain_all(timeout=_STOP_SECONDS)


def _require_access(url: str) -> None:
    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise LupiError(
                f"no Prefect server answers at {url} ({error}); start it, or unset PREFECT_API_URL"
            )
        try:
            client.read_flows(limit=1)
        except httpx.HTTPStatusError as refusal:
            raise LupiError(
                f"the Prefect server at {url} refuses us ({refusal.response.reason_phrase}); "
                "set PREFECT_API_AUTH_STRING to its secret"
            ) from None


@contextmanager
def _own_server(port: int | None) -> Iterator[tuple[str, str]]:
    """Yield the URL and the secret of a new server."""
    home, mode = get_current_settings().home, "runs" if port is None else "schedules"
    home.mkdir(0o700, parents=True, exist_ok=True)
    with ExitStack() as stack:
        output = stack.enter_context(tempfile.TemporaryFile("w+"))
        # Two servers would otherwise both create the secret, and the tables of a new database.
        with FileLock(home / "lupi-server.lock"):
            secret = own_secret(home)
            # Bound here, so that nobody can take the port first and be sent the secret.
            with _listen(port or 0) as listener:
                url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
                # By default the UI is unpacked in the installed package, which may be read-only.
                environment = {"PREFECT_UI_STATIC_DIRECTORY": str(home / "ui"), **os.environ}
                environment |= lifeline.offered() | {
                    "PREFECT_UI_API_URL": "/api",
                    "PREFECT_SERVER_API_PORT": str(listener.getsockname()[1]),
                    "PREFECT_SERVER_API_AUTH_STRING": secret,
                }
                descriptor = listener.fileno()
                server = subprocess.Popen(
                    [sys.executable, "-m", f"{__package__}.server_process", str(descriptor), mode],
                    env=environment,
                    stdout=output,
                    stderr=output,
                    pass_fds=[descriptor],
                    # In its own session it is spared Ctrl-C, and can record the interrupted run.
                    start_new_session=True,
                )
            stack.callback(_stop, server)
            _wait_for(server, url, output)
        yield url, secret


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError:
        raise LupiError(
            f"port {port} is taken; give another --port, or set PREFECT_API_URL to use the "
            "Prefect server that is there, if it is yours"
        ) from None


def _stop(server: subprocess.Popen[bytes]) -> None:
    server.terminate()
    with suppress(subprocess.TimeoutExpired):
        server.wait(_STOP_SECONDS)
    server.kill()
    server.wait()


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
