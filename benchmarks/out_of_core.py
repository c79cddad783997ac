"""Percentiles of Parquet tables on workers limited to 500 MB. Times are wall-clock.

python -m benchmarks.out_of_core [EXACT_ROWS [SAMPLED_ROWS]]
"""

import os
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.data import simulated_rows
from lupi_core.pairs import pairwise_percentiles
from lupi_flows.cluster import ClusterSettings, connect

COLUMNS = [f"z{k}" for k in range(8)]
Q = [2, 3, 5, 7, 10, 80, 85, 90, 95]
GROUP_ROWS = 1_000_000
LIMIT = "500MB"


def write_table(path: Path, n: int) -> Path:
    schema = pa.schema([(name, pa.float64()) for name in COLUMNS])
    with pq.ParquetWriter(path, schema) as writer:
        for seed, start in enumerate(range(0, n, GROUP_ROWS)):
            _, _, Z = simulated_rows(min(GROUP_ROWS, n - start), seed)
            writer.write_table(pa.table(list(Z.T), schema=schema), GROUP_ROWS)
    return path


def peak_megabytes() -> float:
    status = Path("/proc/self/status")
    if status.exists():
        # On Linux, getrusage would count the memory of the process that started this one.
        return int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def warm_up() -> None:
    """Import and compile before the clock starts."""
    pairwise_percentiles(simulated_rows(500)[2], Q)


def measure(path: Path, workers: int, exact: bool) -> tuple[float, list[float]]:
    # Imported here because each worker imports this module, and needs none of the driver's code.
    from lupi_catalogs import Cleaning, open_table
    from lupi_flows.percentiles.stage import PercentileSettings, table_percentiles

    settings = PercentileSettings(exact_up_to=sys.maxsize * exact)
    with connect(ClusterSettings(workers=workers, memory_limit=LIMIT)) as client:
        client.run(warm_up)
        started = client.run(os.getpid)
        start = time.perf_counter()
        result = table_percentiles(
            open_table(path),
            COLUMNS,
            Q,
            metric="euclidean",
            settings=settings,
            client=client,
            cleaning=Cleaning(),
        )
        seconds = time.perf_counter() - start
        assert client.run(os.getpid) == started, "a worker was restarted"
        memory = max(client.run(peak_megabytes).values())
    how = "exact" if exact else f"sampled, rank error {result.rank_error:.4f}"
    print(
        f"  {result.rows_used:>10,} rows, {how}, {workers} worker(s): "
        f"{seconds:.1f} s, at most {memory:.0f} MB a worker"
    )
    return seconds, result.values


def main(exact_rows: int = 300_000, sampled_rows: int = 20_000_000) -> None:
    print(f"Nine percentiles of 8 simulated Parquet columns, workers limited to {LIMIT}")
    warm_up()
    with tempfile.TemporaryDirectory() as folder:
        table = write_table(Path(folder, "exact.parquet"), exact_rows)
        one, first = measure(table, 1, exact=True)
        two, second = measure(table, 2, exact=True)
        assert first == second
        print(f"  two workers are {one / two:.2f}x as fast as one, with identical answers")

        _, sampled = measure(write_table(Path(folder, "large.parquet"), sampled_rows), 2, False)
        # Both tables come from one distribution, so their percentiles differ by sampling alone.
        np.testing.assert_allclose(sampled, first, rtol=0.05)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
