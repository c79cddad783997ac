"""Workers on this machine.

Most of a worker's start is spent on imports. On Linux one fork server therefore does them, while
the driver does its own, and each worker is a fork of it.
"""

import atexit
import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import active_children, forkserver, resource_tracker
from typing import Any

from lupi_flows.cluster.cores import CAN_FORK, LEAST_WORKER_BYTES
from lupi_flows.cluster.security import NO_HTTP, scheduler_options
from lupi_flows.cluster.settings import ClusterSettings

ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"
)
# With Dask's own setting, glibc asks the kernel afresh for every array over 128 kB.
_WORKER_ENVIRONMENT = ONE_THREAD | {
    "MALLOC_TRIM_THRESHOLD_": str(32 << 20),
    "MALLOC_MMAP_THRESHOLD_": str(8 << 20),
}
_START_METHOD = "forkserver" if CAN_FORK else "spawn"


def prepare_workers(*modules: str) -> None:
    """Begin importing, in the background, the modules that local workers will need.

    Only a process's first call has any effect; `connect` makes one if nothing else has.
    """
    if _START_METHOD != "forkserver":
        return
    forkserver.set_forkserver_preload(["lupi_flows.cluster.nanny", "numpy.random", *modules])
    our_path = {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONSAFEPATH": "1"}
    with _environment(_WORKER_ENVIRONMENT | dict(os.environ) | our_path), _deaf_to_ctrl_c():
        forkserver.ensure_running()
    atexit.register(_end_fork_server)


def _end_fork_server() -> None:
    """Skip the server's slow exit, and reap it so that `time` counts its workers' CPU as ours."""
    import psutil

    if active_children():
        return
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if "multiprocessing.forkserver" in " ".join(child.cmdline()):
                child.kill()
                child.wait()


def start_local(settings: ClusterSettings, security: Any) -> Any:
    """Start a scheduler and single-threaded workers on 127.0.0.1."""
    import distributed.utils
    from dask.system import CPU_COUNT
    from distributed import LocalCluster
    from distributed.system import MEMORY_LIMIT

    from lupi_flows.cluster.nanny import ScriptFreeNanny

    # Dask would import pandas here, to preload a server that is running already. It has no
    # public switch for that; if this one goes, the start is only slower.
    distributed.utils._forkserver_preload_set = True
    workers = settings.workers or max(1, min(CPU_COUNT, MEMORY_LIMIT // LEAST_WORKER_BYTES))
    with _deaf_to_ctrl_c():
        return LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=settings.memory_limit or MEMORY_LIMIT // workers,
            processes=True,
            worker_class=ScriptFreeNanny,
            # The fork server's own environment may be older.
            env=dict(os.environ),
            host="127.0.0.1",
            protocol="tls",
            security=security,
            scheduler_kwargs=scheduler_options(settings.dashboard),
            preload=[NO_HTTP],
            worker_dashboard_address="127.0.0.1:0",
            silence_logs=logging.CRITICAL,
        )


def local_config() -> dict[str, Any]:
    """Give Dask's settings for local workers."""
    import dask

    # Nothing scrapes a cluster on a random port, and Prometheus's client is slow to import.
    without_metrics = {
        key: [route for route in dask.config.get(key) if "prometheus" not in route]
        for key in ("distributed.scheduler.http.routes", "distributed.worker.http.routes")
    }
    return without_metrics | {
        "distributed.nanny.pre-spawn-environ": _WORKER_ENVIRONMENT,
        "distributed.worker.multiprocessing-method": _START_METHOD,
        # A paused worker of one thread has no other task to free memory, and so never resumes.
        "distributed.worker.memory.pause": False,
        # Dask's sampling profiler takes the GIL a hundred times a second.
        "distributed.worker.profile.enabled": False,
        # So would its check of each event loop, fifty times.
        "distributed.admin.tick.interval": "500ms",
    }


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """Processes started here never hear Ctrl-C, so that we stop them, without their tracebacks."""
    # Starting the tracker unblocks the signal, so that must happen first.
    resource_tracker.ensure_running()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
