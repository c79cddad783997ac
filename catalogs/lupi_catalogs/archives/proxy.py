"""Compute nodes often have an HTTP proxy, which cannot reach this machine's own ports."""

import os


def bypass_proxy(host: str) -> None:
    """Add a host to `no_proxy`, which requests and httpx both follow."""
    listed = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
    if listed != "*" and host not in listed.split(","):
        os.environ["no_proxy"] = f"{listed},{host}".lstrip(",")
