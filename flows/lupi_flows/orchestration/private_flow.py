"""Flows that never fall back on Prefect's temporary server.

That server has no secret, and shares its database with the one from which `lupi serve` takes runs.
"""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, ParamSpec, TypeVar

from prefect import Flow
from prefect.context import FlowRunContext

from lupi_flows.orchestration.server import configured_api, prefect_api

P = ParamSpec("P")
R = TypeVar("R")


class PrivateFlow(Flow[P, R]):
    """Called with no server configured, it starts one of ours for the length of the call."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with nullcontext() if configured_api() or FlowRunContext.get() else prefect_api():
            return super().__call__(*args, **kwargs)


def flow(name: str, flow_run_name: Any) -> Callable[[Callable[P, R]], Flow[P, R]]:
    return lambda fn: PrivateFlow(fn, name=name, flow_run_name=flow_run_name, persist_result=False)
