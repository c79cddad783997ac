"""Time a whole `lupi` command, start-up included, and watch its processes' memory."""

import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.data import simulated_rows

FEATURES, PRIVILEGED = [f"x{k}" for k in range(13)], [f"z{k}" for k in range(8)]
COLUMNS = [
    "--label",
    "label",
    "--features",
    ",".join(FEATURES),
    "--privileged",
    ",".join(PRIVILEGED),
]
GROUP_ROWS = 1_000_000


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float  # of the process, and of the children that it waited for
    driver_megabytes: float
    worker_megabytes: float
    driver_cpu_seconds: float

    def __str__(self) -> str:
        times = f"{self.seconds:.1f} s ({self.cpu_seconds:.1f} s of CPU)"
        return (
            f"{times}, driver {self.driver_megabytes:.0f} MB, worker {self.worker_megabytes:.0f} MB"
        )


def in_turn(*runs: Callable[[], Cost], repeats: int = 3) -> list[Cost]:
    """Alternate the runs, so that the machine's drift meets them alike, and give their medians."""
    costs = [[run() for run in runs] for _ in range(repeats)]
    return [Cost(*medians) for medians in np.median(costs, axis=0)]


def judge(what: str, ratio: float, must: float, least: bool = False) -> None:
    met = ratio >= must if least else ratio <= must
    bound = f"{'at least' if least else 'at most'} {must}"
    print(f"  => {what}: {ratio:.2f} ({bound}: {'met' if met else 'MISSED'})", flush=True)


def write_galaxies(path: Path, n: int) -> Path:
    def group(start: int) -> pa.Table:
        X, y, Z = simulated_rows(min(GROUP_ROWS, n - start), start)
        columns = {"objid": 587727178986356823 + start + np.arange(len(X))}
        columns |= dict(zip(FEATURES, X.T, strict=True))
        columns |= {"label": np.array(["spiral", "elliptical", "merger"])[y]}
        columns |= dict(zip(PRIVILEGED, Z.T, strict=True))
        return pa.table(columns)

    with pq.ParquetWriter(path, group(n - 2).schema) as writer:
        for start in range(0, n, GROUP_ROWS):
            writer.write_table(group(start))
    return path


def run_lupi(*arguments: object, **options: Any) -> Cost:
    return run_python("-m", "lupi_flows", *arguments, **options)


def run_python(*arguments: object, python: object = sys.executable, **options: Any) -> Cost:
    command = [str(word) for word in (python, *arguments)]
    started, driver, worker = time.perf_counter(), 0, 0
    with tempfile.TemporaryFile() as said:
        process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=said, **options)
        cpu_before, polls = _children_cpu(), 0
        while process.status() != psutil.STATUS_ZOMBIE:  # whose own CPU time can still be read
            if (polls := polls + 1) % 15 == 0:
                with suppress(psutil.Error):
                    driver = max(driver, process.memory_info().rss)
                    children = process.children(recursive=True)
                    worker = max([worker, *(child.memory_info().rss for child in children)])
            time.sleep(0.02)
        seconds, own = time.perf_counter() - started, sum(process.cpu_times()[:2])
        said.seek(0)
        assert process.wait() == 0, said.read().decode()
    return Cost(seconds, _children_cpu() - cpu_before, driver / 1e6, worker / 1e6, own)


def _children_cpu() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
