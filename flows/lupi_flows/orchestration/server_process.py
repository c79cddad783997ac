"""A Prefect server on 127.0.0.1 that stops when its input closes, as when its parent is killed."""

import os
import signal
import sys
import threading


def _stop_at_end_of_input() -> None:
    os.read(sys.stdin.fileno(), 1)
    signal.raise_signal(signal.SIGTERM)


def main(port: int, with_schedules: bool) -> None:
    threading.Thread(target=_stop_at_end_of_input, daemon=True).start()

    import uvicorn
    from prefect.server.api.server import create_app

    app = create_app(ephemeral=not with_schedules)
    uvicorn.run(app, host="127.0.0.1", port=port, log_level="error", timeout_graceful_shutdown=3)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2] == "schedules")
