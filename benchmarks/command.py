"""Time a whole `lupi` command, start-up included, and watch its processes' memory."""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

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
    driver_megabytes: float
    worker_megabytes: float

    def __str__(self) -> str:
        return "{:6.1f} s, driver {:.0f} MB, largest worker {:.0f} MB".format(*self)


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


def run_lupi(*arguments: object) -> Cost:
    command = [sys.executable, "-m", "lupi_flows", *map(str, arguments), "--workers", "2"]
    started, driver, worker = time.perf_counter(), 0, 0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            driver = max(driver, process.memory_info().rss)
            children = process.children(recursive=True)
            worker = max([worker, *(child.memory_info().rss for child in children)])
        time.sleep(0.1)
    assert process.returncode == 0, " ".join(command)
    return Cost(time.perf_counter() - started, driver / 1e6, worker / 1e6)
