"""Time and peak memory of `lupi catalog import` joining two simulated tables by ID.

python -m benchmarks.joins [ROWS ...]

The peer is pandas, which reads both tables into memory, merges them and writes Parquet.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.catalog import LUPI, finish

SIZES = (300_000, 3_000_000)
# Run apart, because a child's peak memory starts from its parent's.
MAKE = """
import sys, numpy as np, pyarrow as pa, pyarrow.parquet as pq
rows, rng = int(sys.argv[1]), np.random.default_rng(0)
for name, letter in [("photometry", "x"), ("spectra", "z")]:
    ids = 587727178986356823 + 7 * rng.permutation(rows)
    values = {f"{letter}{k}": rng.normal(size=rows) for k in range(8)}
    pq.write_table(pa.table({"objid": ids, **values}), f"{name}.parquet", row_group_size=100_000)
"""
PANDAS = """
import pandas as pd
left, right = pd.read_parquet("photometry.parquet"), pd.read_parquet("spectra.parquet")
left.merge(right, how="left", on="objid").to_parquet("merged.parquet")
"""
IMPORT = "catalog import photometry.parquet --join spectra.parquet --id objid --out joined"


def main(sizes: tuple[int, ...] = SIZES) -> None:
    print("| rows | program | wall s | CPU s | peak MB |\n" + "|---" * 5 + "|")
    commands = {"lupi": [*LUPI, *IMPORT.split()], "pandas": [sys.executable, "-c", PANDAS]}
    for rows in sizes:
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([sys.executable, "-c", MAKE, str(rows)], cwd=Path(folder), check=True)
            for name, command in commands.items():
                start = time.perf_counter()
                process = subprocess.Popen(command, cwd=folder, stdout=sys.stderr, text=True)
                cpu, memory = finish(process)
                wall = time.perf_counter() - start
                print(f"| {rows:,} | {name} | {wall:.1f} | {cpu:.1f} | {memory:,.0f} |", flush=True)


if __name__ == "__main__":
    main(tuple(map(int, sys.argv[1:])) or SIZES)
