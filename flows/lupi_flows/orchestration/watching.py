"""The stages' messages and progress, on the page of the run that they belong to."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import cast
from uuid import UUID

import httpx
from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.context import FlowRunContext
from prefect.logging.handlers import APILogHandler

from lupi_flows.cluster.progress import Progress, silent

_SECONDS_BETWEEN_UPDATES = 5

# A function cannot be a flow's parameter, since parameters are stored on the server.
_onlooker: ContextVar[Progress] = ContextVar("onlooker", default=silent)


@contextmanager
def also_reporting_to(progress: Progress) -> Iterator[None]:
    """Pass on the progress of the flows called in this block, such as to a terminal."""
    token = _onlooker.set(progress)
    try:
        yield
    finally:
        _onlooker.reset(token)


class ProgressArtifacts:
    """A `Progress` that keeps one artifact for each step."""

    def __init__(self) -> None:
        self._onlooker = _onlooker.get()
        self._artifacts: dict[str, UUID] = {}
        self._next_update = 0.0

    def __call__(self, step: str, done: int, total: int) -> None:
        self._onlooker(step, done, total)
        if step in self._artifacts and done < total and time.monotonic() < self._next_update:
            return
        percent = 100 * done / total if total else 100
        # A server that fails to draw a progress bar must not stop the run.
        with suppress(httpx.HTTPError):
            if step in self._artifacts:
                update_progress_artifact(self._artifacts[step], percent, step)
            else:
                self._artifacts[step] = cast(UUID, create_progress_artifact(percent, None, step))
        self._next_update = time.monotonic() + _SECONDS_BETWEEN_UPDATES


def forward_messages() -> None:
    """Copy what lupi logs during a flow run to that run's log."""
    handler = APILogHandler()
    handler.addFilter(lambda record: FlowRunContext.get() is not None)
    for name in ("lupi_core", "lupi_catalogs", "lupi_flows"):
        logger = logging.getLogger(name)
        logger.addHandler(handler)
        logger.setLevel(logger.level or logging.INFO)
