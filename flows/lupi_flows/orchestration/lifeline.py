"""Ending the processes that we start when we end, even by `kill -9`."""

import os
import signal
import threading
import time

_PARENT = "LUPI_PARENT_PID"
_SECONDS_TO_UNWIND = 5


def offered() -> dict[str, str]:
    """Give the environment in which a child that calls `hold` ends with this one."""
    return {_PARENT: str(os.getpid())}


def hold() -> None:
    if parent := os.environ.pop(_PARENT, None):
        threading.Thread(target=_end_with, args=[int(parent)], daemon=True).start()


def _end_with(parent: int) -> None:
    # An orphan gets a new parent, whereas a dead process's ID may linger or be reused.
    while os.getppid() == parent:
        time.sleep(0.2)
    # A flow cancels its batch jobs as it unwinds, but then waits for a server that has gone.
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(_SECONDS_TO_UNWIND)
    os._exit(1)
