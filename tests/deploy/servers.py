"""Starting real servers for a test, and waiting for them."""

import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx
import psutil

from lupi_flows.orchestration import PRIVATE

PATIENCE = 600
SECRET = "tester:s3cret-of-the-tests"
# Making a client loads every certificate, which costs more than a request.
_HTTP = httpx.Client(
    timeout=PATIENCE, trust_env=False, limits=httpx.Limits(max_keepalive_connections=0)
)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def environment(**variables):
    """The test's environment, without the developer's own Prefect settings."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    return kept | PRIVATE | {name: str(value) for name, value in variables.items()}


def eventually(found, what, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (result := found()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.25)
    return result


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@contextmanager
def running(*command, **options):
    """Run a program in a process group of its own, as a terminal does, and end it afterwards."""
    process = subprocess.Popen(list(map(str, command)), start_new_session=True, **options)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


class Api:
    """What a Prefect server's pages show."""

    def __init__(self, url, secret=SECRET):
        self.url, self.secret = url, secret

    @property
    def variables(self):
        return {"PREFECT_API_URL": self.url, "PREFECT_API_AUTH_STRING": self.secret}

    def post(self, path, **body):
        return self._send("POST", path, body)

    def patch(self, path, **body):
        return self._send("PATCH", path, body)

    def _send(self, method, path, body):
        def accepted():
            auth = tuple(self.secret.split(":"))
            reply = _HTTP.request(method, self.url + path, json=body, auth=auth)
            # The server says 503 while SQLite is locked, and Prefect's own client then retries.
            return reply.status_code != 503 and reply

        reply = eventually(accepted, "the server's database")
        return reply.raise_for_status().json() if reply.content or reply.is_error else None

    def is_up(self):
        with suppress(httpx.TransportError):
            return _HTTP.get(f"{self.url}/health").is_success

    def runs(self, **conditions):
        return self.post("/flow_runs/filter", flow_runs=conditions, sort="EXPECTED_START_TIME_ASC")

    def run_named(self, name):
        return self.runs(name={"any_": [name]})[-1]

    def deployments(self):
        found = self.post("/deployments/filter")
        return {each["entrypoint"].rpartition(".")[2]: each for each in found}

    def finished(self, run):
        final = {"type": {"any_": ["COMPLETED", "FAILED", "CRASHED", "CANCELLED"]}}
        return eventually(lambda: self.runs(id={"any_": [run["id"]]}, state=final), "the run")[0]

    def artifacts(self, run):
        return self.post("/artifacts/filter", artifacts={"flow_run_id": {"any_": [run["id"]]}})

    def log(self, run):
        found = self.post("/logs/filter", logs={"flow_run_id": {"any_": [run["id"]]}})
        return "\n".join(line["message"] for line in found)
