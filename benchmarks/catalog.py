"""Time and peak memory of catalogue builds against the sandbox.

python -m benchmarks.catalog [GALAXIES ...]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from lupi_catalogs import read_manifest

LUPI = (sys.executable, "-m", "lupi_flows")
SIZES = (60_000, 600_000)


def finish(process: subprocess.Popen[str]) -> tuple[float, float]:
    """Wait for a process, and give its CPU seconds and its peak resident megabytes."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    bytes_a_unit = 1 if sys.platform == "darwin" else 1024
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * bytes_a_unit / 1e6


def time_build(url: str, out: Path) -> list[str]:
    command = [*LUPI, "catalog", "build", "--out", out, "--skyserver", url, "--min-interval", "0"]
    command += ["--set", "cuts.random_sample=0", "--set", "magnitude_errors=false"]
    start = time.perf_counter()
    cpu, memory = finish(subprocess.Popen(command, stdout=sys.stderr, text=True))
    wall = time.perf_counter() - start
    return [f"{read_manifest(out).requests:,}", f"{wall:.0f}", f"{cpu:.0f}", f"{memory:,.0f}"]


def main(sizes: tuple[int, ...] = SIZES) -> None:
    print("| galaxies | process | requests | wall s | CPU s | peak MB |\n" + "|---" * 6 + "|")
    for galaxies in sizes:
        # The sandbox stands for a remote server, so it is measured apart.
        command = [*LUPI, "sandbox", "--port", "0", "--galaxies", str(galaxies)]
        sandbox = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        try:
            url = sandbox.stdout.readline().strip()
            with tempfile.TemporaryDirectory() as folder:
                rows = {run: time_build(url, Path(folder)) for run in ("build", "same build again")}
        finally:
            sandbox.terminate()
        cpu, memory = finish(sandbox)
        rows["sandbox, for both"] = ["", "", f"{cpu:.0f}", f"{memory:,.0f}"]
        for name, cells in rows.items():
            print(f"| {galaxies:,} | {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(tuple(map(int, sys.argv[1:])) or SIZES)
