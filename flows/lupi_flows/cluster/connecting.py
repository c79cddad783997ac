"""A client of the cluster that the settings ask for, watched for as long as it is in use."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any

from lupi_flows.cluster.batch import replace_ended_jobs, start_jobs
from lupi_flows.cluster.checks import require_same_code
from lupi_flows.cluster.local import local_config, prepare_workers, start_local
from lupi_flows.cluster.running import forward_compiler_log
from lupi_flows.cluster.settings import ClusterSettings, Tls
from lupi_flows.errors import LupiError

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_CHECKS = 2


@contextmanager
def connect(settings: ClusterSettings) -> Iterator["Client"]:
    """Start or join a Dask cluster whose workers run this version of lupi.

    What this starts is stopped at the end of the block. Batch jobs that end are replaced.

    Parameters
    ----------
    settings : ClusterSettings
        A running scheduler, a batch system, or else local workers.

    Yields
    ------
    distributed.Client
        A client with at least one worker.

    Raises
    ------
    LupiError
        If the cluster cannot be reached, runs other code, or has no worker for
        `settings.wait_seconds`.

    Examples
    --------
    >>> with connect(ClusterSettings(workers=1)) as client:
    ...     client.submit(abs, -2).result()
    2
    """
    is_local = not (settings.scheduler or settings.jobqueue)
    if is_local:
        prepare_workers()

    import dask
    from distributed import Client

    # Prefect's root handler would otherwise print Dask's every step.
    logging.getLogger("distributed").setLevel(logging.ERROR)
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(local_config() | _tls_config(settings.tls)))
        target = settings.scheduler or stack.enter_context(_start(settings))
        try:
            client = stack.enter_context(Client(target, set_as_default=False, timeout=20))
        except (OSError, ValueError, TypeError) as error:
            raise LupiError(f"cannot reach a Dask scheduler at {target}: {error}") from None
        if not client.nthreads():
            log.info("Waiting for a worker.")
        try:
            client.wait_for_workers(1, timeout=settings.wait_seconds)
        except TimeoutError:
            raise LupiError(f"no worker joined in {settings.wait_seconds:g} seconds") from None
        if is_local:
            forward_compiler_log(client)
        else:
            require_same_code(client)
        with _watched(client, settings):
            yield client


def _tls_config(tls: Tls | None) -> dict[str, Any]:
    if tls is None:
        return {}
    config: dict[str, Any] = {
        "distributed.comm.require-encryption": True,
        "distributed.comm.tls.ca-file": str(tls.ca_file),
    }
    for role in ("client", "scheduler", "worker"):
        config[f"distributed.comm.tls.{role}.cert"] = str(tls.cert)
        config[f"distributed.comm.tls.{role}.key"] = tls.key and str(tls.key)
    return config


def _start(settings: ClusterSettings) -> Any:
    from distributed import Security

    secure: dict[str, Any] = {"security": Security(), "protocol": "tls"} if settings.tls else {}
    if settings.jobqueue:
        return start_jobs(settings, settings.jobqueue, secure)
    return start_local(settings, secure)


@contextmanager
def _watched(client: "Client", settings: ClusterSettings) -> Iterator[None]:
    """Replace batch jobs, and give up on a cluster with no worker: Dask would wait for ever."""
    finished, deserted = threading.Event(), threading.Event()

    def watch() -> None:
        last_seen = time.monotonic()
        while not finished.wait(_SECONDS_BETWEEN_CHECKS):
            # A lost scheduler is reported by the work itself.
            with suppress(Exception):
                if settings.jobqueue:
                    replace_ended_jobs(client.cluster, settings)
                if client.nthreads():
                    last_seen = time.monotonic()
                elif time.monotonic() - last_seen > settings.wait_seconds:
                    deserted.set()
                    # This cancels whatever the block is waiting for.
                    client.close()
                    return

    threading.Thread(target=watch, name="lupi cluster watch", daemon=True).start()
    try:
        yield
    except Exception:
        if deserted.is_set():
            raise LupiError(
                f"the cluster has had no worker for {settings.wait_seconds:g} seconds "
                "(cluster.wait_seconds); finished work is kept, so run this again to resume"
            ) from None
        raise
    finally:
        finished.set()
