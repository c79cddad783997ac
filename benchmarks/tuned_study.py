"""The default tuned study of zoo_class, against the same command in lupi 0.1.0.

python -m benchmarks.tuned_study [SPLITS]
"""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from benchmarks.command import run_lupi
from benchmarks.surveys import DATA, SDSS, SDSS_SPECTRA
from lupi_flows.cli.learning import print_summary
from lupi_flows.study.outputs import read_summary

FIRST_RELEASE = "054ce48"
STUDY = [
    *("study", DATA / "galaxies/sdss_clean.parquet", "--label", "zoo_class", "--workers", 2),
    *("--features", SDSS.replace(" ", ","), "--privileged", SDSS_SPECTRA.replace(" ", ",")),
]
WARM_UP = ["--splits", 1, "--budget", 2, "--no-controls"]  # compiles the kernels


def main(splits: str = "10") -> None:
    print(f"The default study of zoo_class, with {splits} splits, on two workers")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        source = subprocess.check_output(["git", "archive", FIRST_RELEASE])
        with tarfile.open(fileobj=io.BytesIO(source)) as archive:
            archive.extractall(folder, filter="data")
        old_path = os.pathsep.join(str(folder / part) for part in ("", "flows", "catalogs"))
        for version, changes in (("0.1.0", {"PYTHONPATH": old_path}), ("now", {})):
            options = {"env": os.environ | changes, "cwd": folder / "tests"}
            run_lupi(*STUDY, *WARM_UP, "--out", folder / f"warm-{version}", **options)
            cost = run_lupi(*STUDY, "--splits", splits, "--out", folder / version, **options)
            print(f"  {version:<6}{cost}", flush=True)
            print_summary(read_summary(folder / version), Path(version))


if __name__ == "__main__":
    main(*sys.argv[1:])
