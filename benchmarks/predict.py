"""Labelling millions of rows on two workers, against pyarrow reading and rewriting the table."""

import tempfile
import time
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.command import COLUMNS, run_lupi, write_galaxies


def main() -> None:
    print("lupi predict on simulated rows of 13 features, start-up included")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        training = write_galaxies(folder / "training.parquet", 5000, with_teaching=True)
        for variant in ("gmlvq", "best"):
            quick = ["--variants", variant, "--no-tune", "--no-controls", "--splits", 1]
            run_lupi("study", training, *COLUMNS, *quick, "--out", folder / variant)
        for rows in (1_000_000, 10_000_000):
            table, out = write_galaxies(folder / "t.parquet", rows, False), folder / "out.parquet"
            started = time.perf_counter()
            pq.write_table(pq.read_table(table), out)
            peer = time.perf_counter() - started
            print(f"  {rows:>10,} rows, pyarrow {peer:6.1f} s")
            for variant in ("gmlvq", "best"):
                cost = run_lupi("predict", folder / variant / "model.lupi", table, "--out", out)
                assert pq.read_table(out, columns=["objid"]) == pq.read_table(
                    table, columns=["objid"]
                )
                print(f"  {'':>16} {variant:<7} {cost}; {cost.seconds / peer:.1f}x pyarrow's time")


if __name__ == "__main__":
    main()
