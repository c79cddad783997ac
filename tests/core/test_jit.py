import shutil
import subprocess
import sys
from pathlib import Path

import lupi_core

KERNEL = """
import logging
from lupi_core.compiling.jit import kernel
from lupi_core.compiling.lanes import spread, total

@kernel()
def eightfold(x):
    return total(spread(x))

@kernel()
def same(x):
    return x

logging.basicConfig(level="INFO")
"""


def test_kernels_compile_once_say_so_and_follow_an_edit_of_the_lanes(tmp_path):
    package = tmp_path / "lupi_core"
    shutil.copytree(Path(lupi_core.__file__).with_name("compiling"), package / "compiling")
    (package / "__init__.py").touch()
    (package / "probe.py").write_text(KERNEL)

    def run():
        script = "from lupi_core.probe import *; print(same(eightfold(1.0)))"
        done = subprocess.run(
            [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
        )
        return float(done.stdout), done.stderr.count("lupi is compiling")

    assert run() == (8, 1)
    assert run() == (8, 0)
    lanes = package / "compiling" / "lanes.py"
    lanes.write_text(lanes.read_text().replace("in (4, 2, 1)", "in (4, 2)"))
    assert run() == (4, 1)
