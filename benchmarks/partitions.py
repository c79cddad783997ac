"""`lupi predict` on many small files, and from that a projection to a billion rows."""

import tempfile
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.command import in_turn, judge, run_python
from benchmarks.skies import as_one_file, as_partitions, predict, resampled, trained

ROWS, BILLION, WORKERS = 1_000_000, 10**9, 100
# Jobs a hundredth of the usual size give the driver as many as a billion rows would.
SMALL_JOBS = (
    "import lupi_flows.predict.pieces as p; from lupi_flows.cli import main; "
    "p.PIECE_ROWS //= 100; main()"
)


def main() -> None:
    print("lupi predict with the hubble_class model, on partitions of 500 rows")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model, out = trained("hubble_class", folder), folder / "out.parquet"
        whole = as_one_file(folder / "t.parquet", resampled("hubble_class", ROWS))
        parts = as_partitions(folder / "2000", resampled("hubble_class", ROWS))
        one, many = in_turn(
            partial(predict, model, whole, out="one.parquet"), partial(predict, model, parts)
        )
        assert pq.read_table(out).equals(pq.read_table(folder / "one.parquet"))
        print(f"  {ROWS:,} rows in one file: {one}\n  in 2,000 files: {many}")
        judge("CPU time over one file's", many.cpu_seconds / one.cpu_seconds, 2)

        parts = as_partitions(folder / "20000", resampled("hubble_class", 10 * ROWS))
        print(f"  {10 * ROWS:,} rows in 20,000 files: {predict(model, parts)}", flush=True)
        whole = as_one_file(whole, resampled("hubble_class", 10 * ROWS))
        rows = predict(model, whole, "--workers", 2, out="rows/")
        flags = "--workers", 2, "--out", folder / "jobs.hats"
        jobs = run_python("-c", SMALL_JOBS, "predict", model, parts, *flags)
    for what, cost in (("one file, into a folder", rows), ("20,000 partitions, 2,000 jobs", jobs)):
        print(
            f"  on two Dask workers, {what}: {cost}; driver's CPU {cost.driver_cpu_seconds:.1f} s"
        )
    on_rows, on_jobs = (cost.cpu_seconds - cost.driver_cpu_seconds for cost in (rows, jobs))
    each = (on_rows * BILLION / (10 * ROWS) + on_jobs) / WORKERS
    print(
        f"  A projection, for a billion rows in 20,000 partitions on {WORKERS} workers: "
        f"{jobs.driver_cpu_seconds:.0f} s on the driver and {each:.0f} s on each worker"
    )


if __name__ == "__main__":
    main()
