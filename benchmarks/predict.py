"""`lupi predict` with real models, as a whole process, against merely reading or copying."""

import tempfile
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.command import in_turn, judge, run_python
from benchmarks.skies import HUBBLE, as_one_file, predict, resampled, trained

ROWS = 10_000_000
READ = "import sys, sklearn, pandas; pandas.read_parquet(sys.argv[1])"
COPY = "import sys, pyarrow.parquet as p; p.write_table(p.read_table(sys.argv[1]), sys.argv[2])"
GAPPY = ("u_g", "sersic_g", "concentration")


def main() -> None:
    print("lupi predict, with the table's figures: medians of 3 runs")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model, copy = trained("hubble_class", folder), folder / "copy.parquet"
        peer, ours = in_turn(
            partial(run_python, "-c", READ, HUBBLE), partial(predict, model, HUBBLE)
        )
        print(f"  13,725 real rows\n    importing scikit-learn and pandas, and reading: {peer}")
        print(f"    lupi: {ours}; {ours.seconds / peer.seconds:.2f}x")

        table = as_one_file(folder / "t.parquet", resampled("hubble_class", ROWS))
        gappy = as_one_file(folder / "gaps.parquet", resampled("hubble_class", ROWS, GAPPY))
        peer, gaps, parts, ours = in_turn(
            partial(run_python, "-c", COPY, table, copy),
            partial(predict, model, gappy),
            partial(predict, model, table, out="parts/"),
            partial(predict, model, table),
        )
        files = table, folder / "out.parquet", folder / "parts"
        ids = [pq.read_table(file, columns=["objid"])[0] for file in files]
        assert ids[0] == ids[1] == ids[2]
        print(f"  {ROWS:,} rows, hubble_class\n    pyarrow reading and rewriting: {peer}")
        print(f"    lupi: {ours}\n    into a folder: {parts}; {parts.seconds / peer.seconds:.2f}x")
        print(f"    with three features each missing in 30% of rows: {gaps}")
        judge("time over pyarrow's", ours.seconds / peer.seconds, 1.5)
        judge("CPU time with gaps over without", gaps.cpu_seconds / ours.cpu_seconds, 3)

        as_one_file(table, resampled("VIPERS classes", ROWS))
        (peer,) = in_turn(partial(run_python, "-c", COPY, table, copy))
        print(f"  {ROWS:,} rows of five bands with errors\n    pyarrow: {peer}")
        for kind in ("VIPERS classes", "VIPERS redshifts"):
            ours = predict(trained(kind, folder), table)
            print(f"    {kind}, one run: {ours}; {ours.seconds / peer.seconds:.2f}x", flush=True)


if __name__ == "__main__":
    main()
