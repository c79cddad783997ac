"""A Dask preload that closes the HTTP port, which Dask always opens and its TLS does not cover."""

from typing import Any


async def dask_setup(server: Any) -> None:
    server.http_server.stop()
    await server.http_server.close_all_connections()
