"""Refuses to look up, or send to, any host but this one.

Python imports a module of this name as it starts, so with this folder on PYTHONPATH the guard
is in every Python process that a test starts.
"""

import ipaddress
import socket


def require_loopback(host):
    if host in (None, "localhost"):
        return
    try:
        allowed = ipaddress.ip_address(host).is_loopback
    except ValueError:
        allowed = False
    if not allowed:
        raise RuntimeError(f"tests may reach loopback only, not {host}")


def guard_method(method):
    def guarded(self, *arguments):
        if self.family in (socket.AF_INET, socket.AF_INET6):
            require_loopback(arguments[-1][0])
        return method(self, *arguments)

    return guarded


def guard_lookup(lookup):
    def guarded(host, *arguments, **options):
        require_loopback(host)
        return lookup(host, *arguments, **options)

    return guarded


for name in ("connect", "connect_ex", "sendto"):
    setattr(socket.socket, name, guard_method(getattr(socket.socket, name)))
for name in ("getaddrinfo", "gethostbyname", "gethostbyname_ex", "gethostbyaddr"):
    setattr(socket, name, guard_lookup(getattr(socket, name)))
