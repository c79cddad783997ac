"""When the scheduled runs happen, and where they look."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, field_validator

_SHORTEST_INTERVAL = 10
_SCHEDULE = "A cron expression in UTC, or the seconds between runs."


class _Scheduled(BaseModel, extra="forbid", allow_inf_nan=False):
    @field_validator("schedule", check_fields=False)
    @classmethod
    def _not_too_often(cls, schedule: str | float) -> str | float:
        if not isinstance(schedule, str) and schedule < _SHORTEST_INTERVAL:
            raise ValueError(f"runs are at least {_SHORTEST_INTERVAL} s apart, not {schedule:g}")
        return schedule


class RefreshSettings(_Scheduled):
    """The scheduled run that updates the catalogue and, if it changed, the model."""

    schedule: str | float = Field(default="0 3 * * *", description=_SCHEDULE)


class ClassifySettings(_Scheduled):
    """The scheduled run that labels new tables with the published model."""

    schedule: str | float = Field(default="*/10 * * * *", description=_SCHEDULE)
    inbox: Path | None = Field(
        default=None, description="The folder where tables arrive; by default inbox/ in `out`."
    )
    outbox: Path | None = Field(
        default=None, description="The folder for their labels; by default labels/ in `out`."
    )
    format: Literal["parquet", "fits", "csv"] = Field(
        default="parquet", description="Of the labels: parquet, fits or csv."
    )
    settle_seconds: float = Field(
        default=60,
        ge=0,
        description="A table changed this recently may be half-written, and waits.",
    )
