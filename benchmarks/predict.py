"""`lupi predict` as a whole process, against merely reading the table, or copying it."""

import tempfile
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.command import COLUMNS, Cost, run_lupi, run_python, write_galaxies

PEERS = {
    14_000: (
        "importing scikit-learn and pandas, and reading",
        "import sys, sklearn, pandas; pandas.read_parquet(sys.argv[1])",
    ),
    10_000_000: (
        "pyarrow reading and rewriting",
        "import sys, pyarrow.parquet as p; p.write_table(p.read_table(sys.argv[1]), sys.argv[2])",
    ),
}
REPEATS = 3


def middle(costs: tuple[Cost, ...]) -> Cost:
    return sorted(costs)[len(costs) // 2]


def main() -> None:
    print(f"lupi predict with best, on simulated rows of 13 features: the median of {REPEATS} runs")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        training = write_galaxies(folder / "training.parquet", 5000, with_teaching=True)
        run_lupi("train", training, *COLUMNS, "--out", folder / "model")
        for rows, (peer_name, script) in PEERS.items():
            table, out = write_galaxies(folder / "t.parquet", rows, False), folder / "out.parquet"
            runs = [
                (
                    run_python("-c", script, table, folder / "copy.parquet"),
                    run_lupi("predict", folder / "model", table, "--out", out),
                )
                for _ in range(REPEATS)
            ]
            peer, ours = map(middle, zip(*runs, strict=True))
            assert (
                pq.read_table(out, columns=["objid"])[0]
                == pq.read_table(table, columns=["objid"])[0]
            )
            print(f"  {rows:,} rows\n    {peer_name}: {peer}")
            print(f"    lupi: {ours}; {ours.seconds / peer.seconds:.2f}x")


if __name__ == "__main__":
    main()
