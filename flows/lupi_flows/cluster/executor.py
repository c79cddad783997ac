"""The one cached map. Resuming, a scheduled rerun and a lost worker are all this mechanism."""

import operator
from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

from threadpoolctl import threadpool_limits

from lupi_core.storage import ModelFileError, load_model, save_model
from lupi_flows.cluster import require_visible, run_all
from lupi_flows.cluster.cores import n_cores, on_cores
from lupi_flows.cluster.progress import Progress, silent
from lupi_flows.errors import LupiError

if TYPE_CHECKING:
    from distributed import Client

Result = TypeVar("Result")
Arguments = tuple[Any, ...]


class Job(NamedTuple):
    """One call. Its key digests all that its result depends on; with none, it is never stored."""

    name: str  # in messages; jobs of one name run together
    key: str | None
    arguments: Arguments


@dataclass
class Executor:
    """Runs the jobs whose results `folder` does not hold yet, on Dask or on this machine's cores.

    A result is plain data or a model, and is stored as a model file is: with no pickle.
    """

    client: "Client | None"
    folder: Path
    progress: Progress = silent
    cores: int = field(default_factory=n_cores)  # to use if there is no client
    meanwhile: Callable[[], Any] = bool  # for this process to do while others work
    threaded: bool = False  # for jobs that only hand work on to a cluster, and wait for it
    computed: int = 0  # keyed jobs that were not found in the folder

    def __post_init__(self) -> None:
        if self.client is not None and not hasattr(self.client, "submit"):
            raise LupiError(f"client must be a Dask client, as from Client({self.client!r})")

    def inline(self) -> Self:
        return replace(self, client=None, cores=1)

    @property
    def n_workers(self) -> int:
        return max(1, sum(self.client.nthreads().values())) if self.client else self.cores

    def require_visible(self, paths: Sequence[str | Path]) -> None:
        if self.client:
            require_visible(self.client, paths)

    def map(self, step: str, function: Callable[..., Result], jobs: Sequence[Job]) -> list[Result]:
        """Return `function(*job.arguments)` for each job. A step with no name shows no progress."""
        return list(self.stream(step, function, jobs))

    def stream(
        self, step: str, function: Callable[..., Result], jobs: Sequence[Job]
    ) -> Generator[Result, None, None]:
        """The same, but yield each result in order, while later jobs go on."""
        return self._stream(step, partial(_each, function), jobs)

    def map_together(
        self, step: str, function: Callable[[list[Arguments]], list[Result]], jobs: Sequence[Job]
    ) -> list[Result]:
        """As `map`, but a call takes the arguments of all jobs of a name, to share their work."""
        return list(self._stream(step, function, jobs))

    def _stream(
        self, step: str, function: Callable[[list[Arguments]], list[Result]], jobs: Sequence[Job]
    ) -> Generator[Result, None, None]:
        slots = [job.key or place for place, job in enumerate(jobs)]
        distinct = dict(zip(slots, jobs, strict=True))
        results: dict[str | int, Any] = {}
        waiting: dict[str, list[str | int]] = defaultdict(list)
        for slot, job in distinct.items():
            if job.key:
                with suppress(FileNotFoundError, ModelFileError):  # a damaged result is redone
                    results[slot] = load_model(self._file(job.key))
            if slot not in results:
                waiting[job.name].append(slot)

        progress = self.progress if step else silent
        progress(step, done := len(results), len(distinct))
        calls = {
            name: partial(function, [distinct[slot].arguments for slot in together])
            for name, together in waiting.items()
        }
        with closing(self._run(calls)) as finished:
            for wanted in slots:
                while wanted not in results:
                    name, found = next(finished)
                    for slot, result in zip(waiting[name], found, strict=True):
                        results[slot] = result
                        if key := distinct[slot].key:
                            save_model(result, self._file(key))
                            self.computed += 1
                    progress(step, done := done + len(found), len(distinct))
                yield results[wanted] if distinct[wanted].key else results.pop(wanted)

    def _file(self, key: str) -> Path:
        return self.folder / f"{key}.lupi"

    def _run(self, calls: dict[str, Any]) -> Generator[tuple[str, Any], None, None]:
        if self.client:
            named = {name: [call] for name, call in calls.items()}
            yield from run_all(self.client, operator.call, named, self.meanwhile)
            return
        # As on a worker, since more threads would change the order of sums.
        with threadpool_limits(1):
            if not self.threaded:
                yield from on_cores(calls, self.cores, self.meanwhile)
                return
            with ThreadPool(len(calls)) as threads:
                yield from threads.imap_unordered(lambda name: (name, calls[name]()), calls)


def _each(function: Callable[..., Result], calls: list[Arguments]) -> list[Result]:
    return [function(*arguments) for arguments in calls]
