"""Workers as the jobs of a batch system."""

import signal
from typing import Any

from lupi_flows.cluster.local import ONE_THREAD
from lupi_flows.cluster.security import NO_HTTP, scheduler_options
from lupi_flows.cluster.settings import ClusterSettings, JobQueue
from lupi_flows.errors import LupiError

_JOB_ENVIRONMENT = ONE_THREAD | {"DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE": "False"}


def start_jobs(settings: ClusterSettings, queue: JobQueue, security: Any) -> Any:
    """Start a scheduler here, and submit the workers' jobs."""
    on_ctrl_c = signal.getsignal(signal.SIGINT)
    try:
        import dask_jobqueue
    except ImportError:
        raise LupiError("batch workers need dask-jobqueue: install lupi[jobqueue]") from None
    # That import makes Ctrl-C exit with status 0, as if the run had finished.
    if signal.getsignal(signal.SIGINT) != on_ctrl_c:
        signal.signal(signal.SIGINT, on_ctrl_c)

    options = {"cores": 1, "memory": settings.memory_limit or "2GB", **queue.options}
    chosen = options.get("scheduler_options", {})
    listen = scheduler_options(chosen.get("dashboard_address", settings.dashboard))
    worker_flags = ["--dashboard-address", "127.0.0.1:0", "--preload", NO_HTTP]
    if "interface" not in queue.options:
        listen["host"] = queue.host
        # Elsewhere a worker takes the address by which it reaches the scheduler.
        if queue.host == "127.0.0.1":
            worker_flags += ["--host", queue.host]
    options["scheduler_options"] = listen | chosen
    options["worker_extra_args"] = worker_flags + options.get("worker_extra_args", [])
    exports = [f"export {name}={value}" for name, value in _JOB_ENVIRONMENT.items()]
    options["job_script_prologue"] = exports + options.get("job_script_prologue", [])
    secure = {"security": security, "protocol": "tls"}
    try:
        jobs = getattr(dask_jobqueue, f"{queue.system}Cluster")
        return jobs(n_workers=settings.workers or 1, **secure | options)
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        raise LupiError(f"cannot start {queue.system} jobs: {error}") from None


def replace_ended_jobs(cluster: Any, settings: ClusterSettings) -> None:
    """Submit again each job whose worker came and went, as at the end of its walltime.

    Dask forgets such a job after its `lost-worker-timeout`. One that never joined is not
    forgotten, so a job script that cannot work does not flood the queue.
    """
    if len(cluster.workers) < len(cluster.worker_spec):
        cluster.scale(settings.workers or 1)
