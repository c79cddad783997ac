"""The suite's network guard. Neither call could send a packet even without it."""

import socket

import pytest

DOCUMENTATION_ADDRESS = ("192.0.2.1", 80)


def test_only_loopback_may_be_looked_up():
    assert socket.getaddrinfo("127.0.0.1", 80, flags=socket.AI_NUMERICHOST)
    with pytest.raises(RuntimeError, match="loopback only"):
        socket.getaddrinfo(*DOCUMENTATION_ADDRESS, flags=socket.AI_NUMERICHOST)


@pytest.mark.parametrize("method", ["connect", "connect_ex"])
def test_only_loopback_may_be_connected_to(method):
    closed = socket.socket()
    closed.close()
    with pytest.raises(RuntimeError, match="loopback only"):
        getattr(closed, method)(DOCUMENTATION_ADDRESS)
