"""A client of the cluster that the settings ask for, watched for as long as it is in use."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from lupi_flows.cluster.batch import start_jobs
from lupi_flows.cluster.checks import require_same_code
from lupi_flows.cluster.local import local_config, prepare_workers, start_local
from lupi_flows.cluster.running import forward_compiler_log
from lupi_flows.cluster.security import credentials, shared_certificate
from lupi_flows.cluster.settings import ClusterSettings
from lupi_flows.cluster.watching import watched
from lupi_flows.errors import LupiError

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger(__name__)


@contextmanager
def connect(settings: ClusterSettings) -> Iterator["Client"]:
    """Start or join a Dask cluster whose workers run this version of lupi.

    What this starts admits only this client, unless `settings.tls` names a certificate to share,
    and is stopped at the end of the block. Batch jobs that end are replaced.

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
        If the cluster cannot be reached, runs other code, or can do no work for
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
        stack.enter_context(dask.config.set(local_config()))
        tls = settings.tls
        if settings.jobqueue and not tls:
            folder = settings.jobqueue.options.get("shared_temp_directory", "~")
            tls = stack.enter_context(shared_certificate(folder))
        # Someone else's scheduler cannot know a certificate that we have just made.
        security = None if settings.scheduler and not tls else credentials(tls)
        target: Any = settings.scheduler
        if settings.jobqueue:
            target = stack.enter_context(start_jobs(settings, settings.jobqueue, security))
        elif is_local:
            target = stack.enter_context(start_local(settings, security))
        try:
            client = Client(target, security=security, set_as_default=False, timeout=20)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise LupiError(f"cannot reach a Dask scheduler at {target}: {error}") from None
        stack.enter_context(client)
        _wait_for_a_worker(client, settings.wait_seconds)
        if is_local:
            forward_compiler_log(client)
        else:
            require_same_code(client)
        with watched(client, settings):
            yield client


def _wait_for_a_worker(client: "Client", seconds: float) -> None:
    # Dask's own wait overlooks paused workers, and so would blame the queue for them.
    deadline = time.monotonic() + seconds
    if not client.nthreads():
        log.info("Waiting for a worker.")
    while not client.nthreads():
        if time.monotonic() > deadline:
            raise LupiError(f"no worker joined in {seconds:g} seconds")
        time.sleep(0.1)
