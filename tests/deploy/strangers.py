"""What a client with no credential gets from the ports of processes that a test started."""

import socket
import ssl
from collections import Counter
from contextlib import suppress

import httpx
import psutil
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.deploy.servers import PATIENCE

WEBSOCKETS = (
    "events/in",
    "events/out",
    "logs/out",
    "task_runs/subscriptions/scheduled",
    "work_pools/lupi/workers/connect",
)


def listening(*processes):
    """Give the addresses on which these processes and their descendants listen."""
    found = set()
    for each in [*processes, *(c for p in processes for c in p.children(recursive=True))]:
        with suppress(psutil.NoSuchProcess):
            found |= {c.laddr for c in each.net_connections() if c.status == psutil.CONN_LISTEN}
    return found


def assert_strangers_are_refused(addresses, prefect_port=None):
    """Try each port, and count them by what they turn out to be."""
    kinds = Counter()
    for address in addresses:
        assert address.ip == "127.0.0.1"
        if address.port == prefect_port:
            assert_prefect_refuses(f"127.0.0.1:{address.port}")
            kinds["prefect"] += 1
            continue
        with socket.create_connection(address, PATIENCE) as plain, suppress(ConnectionError):
            plain.sendall(b"GET /health HTTP/1.0\r\n\r\n")
            assert plain.recv(100)[:1] in (b"", b"\x15"), "neither silence nor a TLS alert"
        kinds["dask" if demands_a_certificate(address) else "silent"] += 1
    return kinds


def demands_a_certificate(address):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    try:
        secure = context.wrap_socket(socket.create_connection(address, PATIENCE))
    except (ssl.SSLError, ConnectionError):
        return False
    # TLS 1.3 refuses a client after the handshake. Dask greets one that it admits.
    with secure, suppress(ssl.SSLError, ConnectionError):
        assert secure.recv(1) == b""
    return True


def assert_prefect_refuses(host):
    with httpx.Client(base_url=f"http://{host}/api", trust_env=False, timeout=PATIENCE) as http:
        for auth in (None, ("lupi", ""), ("lupi", "wrong")):
            for path in ("/deployments/filter", "/flow_runs/filter", "/logs/filter", "/flows/"):
                assert http.post(path, json={}, auth=auth).status_code == 401
            for path in ("/admin/settings", "/version", "/docs", "/openapi.json"):
                assert http.get(path, auth=auth).status_code == 401
        assert http.get("/health").json() is True
    for path in WEBSOCKETS:
        for protocols in (None, ["prefect"]):
            with (
                pytest.raises((InvalidStatus, ConnectionClosed)),
                connect(f"ws://{host}/api/{path}", subprotocols=protocols, proxy=None) as stream,
            ):
                stream.send('{"type": "auth", "token": null}')
                stream.recv(PATIENCE)
