"""Starting or joining a Dask cluster, checking its workers, and running work on it."""

import logging
import os
import signal
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from multiprocessing import resource_tracker
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar

from pydantic import BaseModel, Field, field_validator, model_validator

from lupi_flows.errors import LupiError
from lupi_flows.fingerprint import code_digest, versions

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger(__name__)
Result = TypeVar("Result")

ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"
)
# With Dask's own setting, glibc asks the kernel afresh for every array over 128 kB.
_KEEP_SMALL_BLOCKS = {
    "MALLOC_TRIM_THRESHOLD_": str(32 << 20),
    "MALLOC_MMAP_THRESHOLD_": str(8 << 20),
}
_PACKAGES = ("lupi_core", "lupi_catalogs", "lupi_flows")


class JobQueue(BaseModel, extra="forbid"):
    """Workers started as batch jobs by dask-jobqueue, one worker to a job."""

    system: Literal["SLURM", "PBS", "SGE", "LSF", "HTCondor"] = Field(
        default="SLURM", description="The batch system."
    )
    host: str = Field(
        default="127.0.0.1",
        description="The address that the scheduler listens on; compute nodes must reach it.",
    )
    options: dict[str, Any] = Field(
        default={}, description="Passed to dask-jobqueue: queue, account, walltime, interface..."
    )


class Tls(BaseModel, extra="forbid"):
    """Certificates for a cluster whose address begins with tls://."""

    ca_file: Path = Field(description="The authority that signed every certificate.")
    cert: Path = Field(description="Our certificate.")
    key: Path | None = Field(default=None, description="Its key, unless `cert` holds it.")


class ClusterSettings(BaseModel, extra="forbid"):
    """Where the work runs. By default, on one local worker for each core."""

    scheduler: str | None = Field(default=None, description="A running Dask scheduler's address.")
    workers: int | None = Field(default=None, ge=1, description="Local workers, or batch jobs.")
    memory_limit: str | None = Field(default=None, description="For each worker, such as '2GB'.")
    wait_seconds: float = Field(default=600, gt=0, description="Longest wait for a first worker.")
    jobqueue: JobQueue | None = Field(default=None, description="Start workers as batch jobs.")
    tls: Tls | None = Field(default=None, description="Encrypt and authenticate connections.")

    @field_validator("memory_limit")
    @classmethod
    def _is_a_size(cls, limit: str | None) -> str | None:
        from dask.utils import parse_bytes

        if limit is not None and parse_bytes(limit) < 200e6:
            raise ValueError(f"a worker needs at least 200MB, not {limit}")
        return limit

    @model_validator(mode="after")
    def _one_cluster(self) -> Self:
        if self.scheduler and (self.workers or self.memory_limit or self.jobqueue):
            raise ValueError("a scheduler has its own workers: give it, or the workers to start")
        return self

    def with_flags(self, scheduler: str | None, workers: int | None, memory: str | None) -> Self:
        """Let a command's flags override these settings."""
        flags = {"scheduler": scheduler, "workers": workers, "memory_limit": memory}
        kept = {"tls": self.tls, "wait_seconds": self.wait_seconds} if scheduler else dict(self)
        if workers or memory:
            kept["scheduler"] = None
        return self.model_validate(kept | {k: v for k, v in flags.items() if v is not None})


@contextmanager
def connect(settings: ClusterSettings) -> Iterator["Client"]:
    """Yield a client whose workers run this version of lupi. What we start, we stop."""
    import dask
    from distributed import Client

    # Prefect's root handler would otherwise print Dask's every step.
    logging.getLogger("distributed").setLevel(logging.ERROR)
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(_dask_config(settings)))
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
        if settings.scheduler or settings.jobqueue:
            _require_same_code(client)
        yield client


def _dask_config(settings: ClusterSettings) -> dict[str, Any]:
    config: dict[str, Any] = {
        "distributed.nanny.pre-spawn-environ": ONE_THREAD | _KEEP_SMALL_BLOCKS,
        # Dask's sampling profiler takes the GIL a hundred times a second.
        "distributed.worker.profile.enabled": False,
    }
    if tls := settings.tls:
        config["distributed.comm.require-encryption"] = True
        config["distributed.comm.tls.ca-file"] = str(tls.ca_file)
        for role in ("client", "scheduler", "worker"):
            config[f"distributed.comm.tls.{role}.cert"] = str(tls.cert)
            config[f"distributed.comm.tls.{role}.key"] = tls.key and str(tls.key)
    return config


def _start(settings: ClusterSettings) -> Any:
    from dask.system import CPU_COUNT
    from distributed import LocalCluster, Security

    secure: dict[str, Any] = {"security": Security(), "protocol": "tls"} if settings.tls else {}
    if settings.jobqueue:
        return _start_jobs(settings, settings.jobqueue, secure)
    with _deaf_to_ctrl_c():
        return LocalCluster(
            n_workers=settings.workers or CPU_COUNT,
            threads_per_worker=1,
            memory_limit=settings.memory_limit or "auto",
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            silence_logs=logging.CRITICAL,
            **secure,
        )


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


def _start_jobs(settings: ClusterSettings, queue: JobQueue, secure: dict[str, Any]) -> Any:
    try:
        import dask_jobqueue
    except ImportError:
        raise LupiError("batch workers need dask-jobqueue: install lupi[jobqueue]") from None

    listen = {"dashboard_address": "127.0.0.1:0"}
    worker_flags = ["--dashboard-address", "127.0.0.1:0"]
    if "interface" not in queue.options:
        listen["host"] = queue.host
        # Elsewhere a worker takes the address by which it reaches the scheduler.
        worker_flags += ["--host", queue.host] * (queue.host == "127.0.0.1")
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


def _installation() -> tuple[str, dict[str, str]]:
    return code_digest(*_PACKAGES), versions()


def _require_same_code(client: "Client") -> None:
    code, libraries = _installation()
    try:
        found = client.run(_installation)
        # The scheduler unpickles the work that it hands on.
        client.run_on_scheduler(versions)
    except Exception as error:
        raise LupiError(
            f"the cluster cannot run this lupi ({error}); "
            "install the same version for its scheduler and workers"
        ) from None
    for worker, (their_code, theirs) in found.items():
        if their_code != code:
            odd = [
                f"{k} {theirs.get(k)}, not {v}" for k, v in libraries.items() if theirs.get(k) != v
            ]
            cause = "; ".join(odd) or "another revision of lupi"
            raise LupiError(f"worker {worker} runs {cause}; install the same versions everywhere")


def _unseen(paths: Sequence[str]) -> list[str]:
    import fsspec

    return [path for path in paths if not fsspec.core.url_to_fs(path)[0].exists(path)]


def require_visible(client: "Client", paths: Sequence[str | Path]) -> None:
    """Refuse, before any work, paths that some worker cannot see."""
    for worker, unseen in client.run(_unseen, [os.fspath(path) for path in paths]).items():
        if unseen:
            raise LupiError(
                f"worker {worker} cannot see {unseen[0]}; "
                "use a file system that the workers share, or a URL"
            )


def _guarded(code: str, function: Callable[..., Result], *arguments: Any) -> Result:
    from threadpoolctl import threadpool_limits

    if code_digest(*_PACKAGES) != code:
        raise LupiError("a worker that joined late runs another version of lupi")
    # More threads would fight the other workers, and change the order of sums.
    threadpool_limits(1)
    return function(*arguments)


def run_all(
    client: "Client", function: Callable[..., Result], calls: Mapping[str, Sequence[Any]]
) -> Iterator[tuple[str, Result]]:
    """Run named calls, earlier ones first, and yield each name and result as it finishes."""
    from distributed import KilledWorker, as_completed

    code = code_digest(*_PACKAGES)
    names = {
        client.submit(_guarded, code, function, *arguments, pure=False, priority=-place): name
        for place, (name, arguments) in enumerate(calls.items())
    }
    try:
        for future in as_completed(list(names), loop=client.loop):
            name = names.pop(future)
            try:
                result = future.result()
            except KilledWorker:
                raise LupiError(
                    f"{name} killed every worker that tried it: out of memory?"
                ) from None
            future.release()
            yield name, result
    finally:
        if names and client.status == "running":
            client.cancel(list(names))
