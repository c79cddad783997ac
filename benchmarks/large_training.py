"""`lupi train` on simulated votes, at the size of Galaxy Zoo and at ten times that."""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.command import FEATURES, judge, run_lupi
from benchmarks.data import simulated_rows
from lupi_flows.study.outputs import read_summary

GALAXY_ZOO = 670_000


def write_votes(path: Path, n: int) -> Path:
    def part(start: int) -> pa.Table:
        X, y, _ = simulated_rows(GALAXY_ZOO, start)
        rng = np.random.default_rng(start)
        count = rng.integers(20, 60, len(X))
        elliptical = rng.binomial(count, rng.beta(np.where(y, 6, 1), np.where(y, 1, 6))) / count
        votes = {"nvote": count, "p_el": elliptical, "p_cs": 1 - elliptical}
        ids = {"objid": 587727178986356823 + start + np.arange(len(X))}
        return pa.table(ids | dict(zip(FEATURES, X.T, strict=True)) | votes)

    with pq.ParquetWriter(path, part(0).schema) as writer:
        for start in range(0, n, GALAXY_ZOO):
            writer.write_table(part(start))
    return path


def main() -> None:
    print("lupi train on simulated votes with 13 features, on workers of 1 GB")
    flags = ["--votes", "elliptical=p_el,spiral=p_cs", "--vote-count", "nvote"]
    flags += ["--features", ",".join(FEATURES), "--memory-limit", "1GB"]
    with tempfile.TemporaryDirectory() as name:
        for rows, counts in ((GALAXY_ZOO, [2]), (10 * GALAXY_ZOO, [2, 1])):
            table, losses, costs = write_votes(Path(name, "t.parquet"), rows), set(), []
            for workers in counts:
                with tempfile.TemporaryDirectory() as out:
                    cost = run_lupi("train", table, *flags, "--workers", workers, "--out", out)
                    losses.add(loss := read_summary(out).model.log_loss)
                costs.append(cost)
                print(f"  {rows:,} rows, {workers} workers: {cost}; log loss {loss:.4f}")
                print(f"    the driver's own CPU time: {cost.driver_cpu_seconds:.1f} s", flush=True)
            assert len(losses) == 1, "the result depends on the number of workers"
    judge("speed of two workers over one", costs[1].seconds / costs[0].seconds, 1.8, least=True)


if __name__ == "__main__":
    main()
