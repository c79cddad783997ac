"""Where the work runs."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, field_validator, model_validator

from lupi_catalogs.flags import Flag

_OWN_WORKERS = ("workers", "memory_limit", "jobqueue")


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


class ClusterSettings(BaseModel, extra="forbid", title="Where the work runs"):
    """Where the work runs. By default, on one local worker for each core."""

    scheduler: Annotated[str | None, Flag("ADDRESS", replaces=_OWN_WORKERS)] = Field(
        default=None, description="A running Dask scheduler's address."
    )
    workers: Annotated[int | None, Flag(replaces=("scheduler",))] = Field(
        default=None, ge=1, description="Local workers, or batch jobs; by default one a core."
    )
    memory_limit: Annotated[str | None, Flag("SIZE", replaces=("scheduler",))] = Field(
        default=None, description="For each worker, such as '2GB'."
    )
    wait_seconds: float = Field(default=600, gt=0, description="Longest wait for a worker.")
    dashboard: str | None = Field(
        default=None, description="An address for Dask's dashboard, which has no password."
    )
    jobqueue: JobQueue | None = Field(default=None, description="Start workers as batch jobs.")
    tls: Tls | None = Field(default=None, description="A certificate, in place of each run's own.")

    @field_validator("memory_limit")
    @classmethod
    def _is_a_size(cls, limit: str | None) -> str | None:
        if limit is None:
            return None
        from dask.utils import parse_bytes

        if parse_bytes(limit) < 200e6:
            raise ValueError(f"a worker needs at least 200MB, not {limit}")
        return limit

    @model_validator(mode="after")
    def _one_cluster(self) -> Self:
        if self.scheduler and (self.workers or self.memory_limit or self.jobqueue):
            raise ValueError("a scheduler has its own workers: give it, or the workers to start")
        return self
