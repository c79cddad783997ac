"""Time a whole `lupi` command, start-up included, and watch its processes' memory."""

import resource
import subprocess
import sys
import tempfile
import time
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

    def __str__(self) -> str:
        return "{:6.1f} s ({:.1f} s of CPU), driver {:.0f} MB, largest worker {:.0f} MB".format(
            *self
        )


def write_galaxies(path: Path, n: int, with_teaching: bool) -> Path:
    def group(start: int) -> pa.Table:
        X, y, Z = simulated_rows(min(GROUP_ROWS, n - start), start)
        columns = {"objid": 587727178986356823 + start + np.arange(len(X))}
        columns |= dict(zip(FEATURES, X.T, strict=True))
        if with_teaching:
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
        while process.poll() is None:
            if (polls := polls + 1) % 20 == 0:
                with suppress(psutil.Error):
                    driver = max(driver, process.memory_info().rss)
                    children = process.children(recursive=True)
                    worker = max([worker, *(child.memory_info().rss for child in children)])
            time.sleep(0.01)
        seconds = time.perf_counter() - started
        said.seek(0)
        assert process.returncode == 0, said.read().decode()
    return Cost(seconds, _children_cpu() - cpu_before, driver / 1e6, worker / 1e6)


def _children_cpu() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
