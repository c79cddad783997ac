"""Giving up on a cluster that can do no work. Dask would wait for ever."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from lupi_flows.cluster.batch import replace_ended_jobs
from lupi_flows.cluster.settings import ClusterSettings
from lupi_flows.errors import LupiError

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger(__name__)

SECONDS_BETWEEN_CHECKS = 2
_NO_WORKER = "no worker"
_PAUSED = "its work held up by a worker that Dask paused for lack of memory"


def _obstacle(client: "Client") -> str | None:
    """Say why no work can be done. A paused worker ends its task, but starts no other."""
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    if not workers:
        return _NO_WORKER
    if any(each["metrics"].get("task_counts", {}).get("executing") for each in workers):
        return None
    paused = [each for each in workers if each["status"] == "paused"]
    holds_work = any(each["metrics"].get("task_counts", {}).get("ready") for each in paused)
    return _PAUSED if holds_work or len(paused) == len(workers) else None


@contextmanager
def watched(client: "Client", settings: ClusterSettings) -> Iterator[None]:
    """Replace batch jobs, and end the block once the cluster has been stuck for too long."""
    finished = threading.Event()
    gave_up: list[str] = []

    def watch() -> None:
        last_well, warned = time.monotonic(), False
        while not finished.wait(SECONDS_BETWEEN_CHECKS):
            # A lost scheduler is reported by the work itself.
            with suppress(Exception):
                if settings.jobqueue:
                    replace_ended_jobs(client.cluster, settings)
                if not (obstacle := _obstacle(client)):
                    last_well = time.monotonic()
                elif time.monotonic() - last_well > settings.wait_seconds:
                    gave_up.append(obstacle)
                    # This cancels whatever the block is waiting for.
                    client.close()
                    return
                elif obstacle == _PAUSED and not warned:
                    warned = True
                    log.warning("the cluster has %s; workers need a higher limit", obstacle)

    threading.Thread(target=watch, name="lupi cluster watch", daemon=True).start()
    try:
        yield
    except Exception:
        if gave_up:
            raise LupiError(
                f"the cluster has had {gave_up[0]} for {settings.wait_seconds:g} seconds "
                "(cluster.wait_seconds); finished work is kept, so run this again to resume"
            ) from None
        raise
    finally:
        finished.set()
