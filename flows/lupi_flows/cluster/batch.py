"""Workers as the jobs of a batch system."""

from typing import Any

from lupi_flows.cluster.local import ONE_THREAD
from lupi_flows.cluster.settings import ClusterSettings, JobQueue
from lupi_flows.errors import LupiError


def start_jobs(settings: ClusterSettings, queue: JobQueue, secure: dict[str, Any]) -> Any:
    """Start a scheduler here, and submit the workers' jobs."""
    try:
        import dask_jobqueue
    except ImportError:
        raise LupiError("batch workers need dask-jobqueue: install lupi[jobqueue]") from None

    listen = {"dashboard_address": "127.0.0.1:0"}
    worker_flags = ["--dashboard-address", "127.0.0.1:0"]
    if "interface" not in queue.options:
        listen["host"] = queue.host
        # Elsewhere a worker takes the address by which it reaches the scheduler.
        if queue.host == "127.0.0.1":
            worker_flags += ["--host", queue.host]
    options = {"cores": 1, "memory": settings.memory_limit or "2GB", **secure, **queue.options}
    options["scheduler_options"] = listen | options.get("scheduler_options", {})
    options["worker_extra_args"] = worker_flags + options.get("worker_extra_args", [])
    exports = [f"export {name}={value}" for name, value in ONE_THREAD.items()]
    options["job_script_prologue"] = exports + options.get("job_script_prologue", [])
    try:
        jobs = getattr(dask_jobqueue, f"{queue.system}Cluster")
        return jobs(n_workers=settings.workers or 1, **options)
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        raise LupiError(f"cannot start {queue.system} jobs: {error}") from None


def replace_ended_jobs(cluster: Any, settings: ClusterSettings) -> None:
    """Submit again each job whose worker came and went, as at the end of its walltime.

    Dask forgets such a job after its `lost-worker-timeout`. One that never joined is not
    forgotten, so a job script that cannot work does not flood the queue.
    """
    if len(cluster.workers) < len(cluster.worker_spec):
        cluster.scale(settings.workers or 1)
