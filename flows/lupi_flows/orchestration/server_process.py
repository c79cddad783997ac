"""A Prefect server on the listening socket that its parent hands it."""

import socket
import sys

import uvicorn
from prefect.server.api.server import create_app


def main(descriptor: int, with_schedules: bool) -> None:
    app = create_app(ephemeral=not with_schedules)
    config = uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=3)
    uvicorn.Server(config).run([socket.socket(fileno=descriptor)])


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2] == "schedules")
