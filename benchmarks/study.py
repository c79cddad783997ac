"""Whole untuned studies of the paper's size and of ten times that, on two workers."""

import tempfile
from pathlib import Path

from benchmarks.command import COLUMNS, run_lupi, write_galaxies
from lupi_flows.study.outputs import read_summary


def main() -> None:
    print("Eight variants, Table VI's parameters, simulated 13 + 8 columns")
    for rows, splits, controls in (
        (200, 1, "--no-controls"),  # compiles whatever is not cached
        (20_000, 10, "--no-controls"),
        (20_000, 10, "--controls"),
        (200_000, 2, "--no-controls"),
    ):
        with tempfile.TemporaryDirectory() as folder:
            table = write_galaxies(Path(folder, "t.parquet"), rows)
            flags = ["--no-tune", controls, "--splits", splits, "--workers", 2, "--out", folder]
            cost = run_lupi("study", table, *COLUMNS, *flags)
            variants = read_summary(folder).variants
        seconds = ", ".join(f"{name} {s.seconds / splits:.2f}" for name, s in variants.items())
        print(f"  {rows:>7,} rows, {splits:>2} splits, {controls:<13} {cost}")
        print(f"    seconds a fit: {seconds}")


if __name__ == "__main__":
    main()
