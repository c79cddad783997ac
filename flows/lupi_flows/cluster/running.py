"""Running named calls on a cluster."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

from lupi_flows.cluster.checks import PACKAGES
from lupi_flows.cluster.fingerprint import code_digest
from lupi_flows.errors import LupiError

if TYPE_CHECKING:
    from distributed import Client

Result = TypeVar("Result")
COMPILER_LOG = "lupi_core.compiling.jit"
_FEWEST_SUBMITTED = 256


def _guarded(code: str, function: Callable[..., Result], *arguments: Any) -> Result:
    from threadpoolctl import threadpool_limits

    if code_digest(*PACKAGES) != code:
        raise LupiError("a worker that joined late runs another version of lupi")
    logging.getLogger(COMPILER_LOG).setLevel(logging.INFO)
    # More threads would compete with the other workers, and change the order of sums.
    threadpool_limits(1)
    return function(*arguments)


def forward_compiler_log(client: "Client") -> None:
    """Forward the first worker's message that it is compiling, which explains a long pause."""
    client.forward_logging(COMPILER_LOG, logging.INFO)
    logging.getLogger(COMPILER_LOG).addFilter(_is_news)


_said: set[str] = set()


def _is_news(record: logging.LogRecord) -> bool:
    news = record.getMessage() not in _said
    _said.add(record.getMessage())
    return news


def run_all(
    client: "Client",
    function: Callable[..., Result],
    calls: Mapping[str, Sequence[Any]],
    meanwhile: Callable[[], Any] = bool,
) -> Iterator[tuple[str, Result]]:
    """Run a function on each named list of arguments, earlier ones first.

    Yields each name and result as it finishes.
    """
    from distributed import KilledWorker, as_completed

    code, waiting = code_digest(*PACKAGES), enumerate(calls.items())
    names, finished = dict[Any, str](), as_completed(loop=client.loop)

    def submit(count: int) -> None:
        for place, (name, given) in islice(waiting, count):
            future = client.submit(_guarded, code, function, *given, pure=False, priority=-place)
            names[future] = name
            finished.add(future)

    try:
        # The scheduler holds each waiting call's arguments, and a model is a megabyte.
        submit(max(_FEWEST_SUBMITTED, 4 * sum(client.nthreads().values())))
        meanwhile()
        for future in finished:
            submit(1)
            name = names.pop(future)
            try:
                result = future.result()
            except KilledWorker:
                raise LupiError(
                    f"{name} killed every worker that tried it: "
                    "out of memory, or longer than a batch job's walltime?"
                ) from None
            future.release()
            yield name, result
    finally:
        if names and client.status == "running":
            client.cancel(list(names))
