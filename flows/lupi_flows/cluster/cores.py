"""Using every core of this machine for a job that would end before Dask's workers had started.

A fork has its imports done already. Only lupi's own commands fork: another program's threads and
connections might not survive it.
"""

import ctypes
import gc
import logging
import multiprocessing
import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from logging.handlers import QueueHandler
from multiprocessing.connection import wait
from typing import Any

from lupi_catalogs import CatalogError
from lupi_flows.errors import LupiError

CAN_FORK = sys.platform == "linux"  # macOS's system libraries are not safe to use after a fork
LEAST_WORKER_BYTES = 1_000_000_000
_SIGNAL_AT_PARENTS_DEATH = 1  # PR_SET_PDEATHSIG
# glibc's trim and mmap thresholds, or it would ask the kernel afresh for every batch's arrays.
_KEEP_FREED_MEMORY = (-1, 128 << 20), (-3, 32 << 20)


is_command = ContextVar("is_command", default=False)  # whether the process is lupi's own
_may_fork = ContextVar("may_fork", default=False)


@contextmanager
def forking() -> Iterator[None]:
    """Let a block of a command that has no cluster share its jobs among forks."""
    token = _may_fork.set(CAN_FORK and is_command.get())
    try:
        yield
    finally:
        _may_fork.reset(token)


def n_cores() -> int:
    """Count the cores that affinity, quota and memory allow us, or give 1 if we may not fork."""
    if not _may_fork.get():
        return 1
    import joblib
    import psutil

    return int(max(1, min(joblib.cpu_count(), psutil.virtual_memory().total // LEAST_WORKER_BYTES)))


def on_cores(
    calls: Mapping[str, Callable[[], Any]], most: int, meanwhile: Callable[[], Any] = bool
) -> Iterator[tuple[str, Any]]:
    """Yield each name and result as it finishes, from `most` forks or from this process."""
    if (count := min(len(calls), most)) < 2:
        yield from ((name, call()) for name, call in calls.items())
        return
    context = multiprocessing.get_context("fork")
    # The next call's number goes round a pipe, and whoever holds it has the turn.
    turn, forks, said = os.pipe(), {}, set()
    os.write(turn[1], bytes(8))
    try:
        for _ in range(count):
            ours, theirs = context.Pipe(duplex=False)
            fork = context.Process(target=_serve, args=(calls, turn, theirs), daemon=True)
            fork.start()
            theirs.close()
            forks[ours] = fork
        meanwhile()
        busy = list(forks)
        while busy:
            pipe: Any = wait(busy)[0]
            try:
                message = pipe.recv()
            except (EOFError, OSError):
                raise LupiError("a process was killed: out of memory? Try --workers 1") from None
            if message is None:
                busy.remove(pipe)
            elif isinstance(message, BaseException):
                raise message
            elif not isinstance(message, logging.LogRecord):
                yield message
            elif message.msg not in said:
                said.add(message.msg)
                logging.getLogger(message.name).handle(message)
    finally:
        for pipe, fork in forks.items():
            fork.kill()
            fork.join()
            pipe.close()
        os.close(turn[0])
        os.close(turn[1])


def _serve(calls: Mapping[str, Callable[[], Any]], turn: tuple[int, int], pipe: Any) -> None:
    """Take the next call until none is left. The parent alone hears Ctrl-C, and writes messages."""
    gc.freeze()  # the parent's garbage may own threads that a fork lacks
    _may_fork.set(False)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    (library := ctypes.CDLL(None)).prctl(_SIGNAL_AT_PARENTS_DEATH, signal.SIGKILL)
    for option in _KEEP_FREED_MEMORY if hasattr(library, "mallopt") else ():
        library.mallopt(*option)
    portable, names = QueueHandler(pipe).prepare, list(calls)
    logging.Logger.callHandlers = lambda _, record: pipe.send(portable(record))  # type: ignore[assignment,method-assign]
    try:
        while True:
            place = int.from_bytes(os.read(turn[0], 8))
            os.write(turn[1], (place + 1).to_bytes(8))
            if place >= len(names):
                return pipe.send(None)  # type: ignore[no-any-return]
            pipe.send((names[place], calls[names[place]]()))
    except BaseException as error:
        if not isinstance(error, LupiError | CatalogError):
            error.add_note(traceback.format_exc())
        pipe.send(error)
