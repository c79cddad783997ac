"""Whole untuned studies of the paper's size and of ten times that, on two workers."""

import tempfile
from pathlib import Path

from benchmarks.command import COLUMNS, run_lupi, write_galaxies
from lupi_flows.study.outputs import read_summary


def main() -> None:
    print("Eight variants, ten splits, Table VI's parameters, simulated 13 + 8 columns")
    for rows, controls, shown in (
        (200, "--no-controls", False),  # compiles
        (20_000, "--no-controls", True),
        (20_000, "--controls", True),
        (200_000, "--no-controls", True),
    ):
        with tempfile.TemporaryDirectory() as folder:
            table = write_galaxies(Path(folder, "t.parquet"), rows, with_teaching=True)
            cost = run_lupi("study", table, *COLUMNS, "--no-tune", controls, "--out", folder)
            seconds = [
                f"{name} {s.seconds:.0f}" for name, s in read_summary(folder).variants.items()
            ]
        if shown:
            print(f"  {rows:>7,} rows, {controls:<13} {cost}")
            print(f"    seconds in fits: {', '.join(seconds)}")


if __name__ == "__main__":
    main()
