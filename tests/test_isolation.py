"""The suite's network guard, tried on a port of our own so that nothing could leave."""

import os
import socket
import subprocess
import sys

import pytest

# The system reads this as 127.0.0.1, but the guard takes it for another host's name.
ALIAS = "127.1"


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()[1]


@pytest.mark.parametrize(
    "call",
    [
        lambda own, address: own.connect(address),
        lambda own, address: own.connect_ex(address),
        lambda own, address: own.sendto(b"", address),
        lambda own, address: socket.getaddrinfo(*address),
        lambda own, address: socket.gethostbyname(address[0]),
    ],
)
def test_only_loopback_may_be_reached(call):
    with socket.socket(type=socket.SOCK_DGRAM) as own:
        own.bind(("127.0.0.1", 0))
        call(own, own.getsockname())
        with pytest.raises(RuntimeError, match="loopback only"):
            call(own, (ALIAS, own.getsockname()[1]))


def test_the_guard_is_in_subprocesses(port):
    command = [sys.executable, "-c", f"import socket; socket.socket().connect({(ALIAS, port)})"]
    assert "loopback only" in subprocess.run(command, capture_output=True, text=True).stderr
    subprocess.run(command, env=os.environ | {"PYTHONPATH": ""}, check=True)


def test_the_guard_is_in_dask_workers(client, port):
    with pytest.raises(RuntimeError, match="loopback only"):
        client.submit(lambda: socket.create_connection((ALIAS, port)).close()).result()
