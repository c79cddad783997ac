import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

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


@pytest.fixture
def run(tmp_path):
    """Run two kernels in a new process, and give their result and how often it said "compiling"."""
    package = tmp_path / "lupi_core"
    shutil.copytree(Path(lupi_core.__file__).with_name("compiling"), package / "compiling")
    (package / "__init__.py").touch()
    (package / "probe.py").write_text(KERNEL)

    def run(**variables):
        command = [
            sys.executable,
            "-c",
            "from lupi_core.probe import *; print(same(eightfold(1.)))",
        ]
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")} | variables
        done = subprocess.run(
            command, cwd=tmp_path, env=env, capture_output=True, text=True, check=True
        )
        return float(done.stdout), done.stderr.count("lupi is compiling")

    return run


def test_kernels_compile_once_say_so_and_follow_an_edit_of_the_lanes(run, tmp_path):
    assert run() == (8, 1)
    assert run() == (8, 0)
    lanes = tmp_path / "lupi_core/compiling/lanes.py"
    lanes.write_text(lanes.read_text().replace("in (4, 2, 1)", "in (4, 2)"))
    assert run() == (4, 1)


def test_unlike_processors_that_fill_one_cache_at_once_write_no_file_in_common(run, tmp_path):
    """Each finds the cache empty, as two nodes do that start together."""
    written = []
    for processor in ({}, {"NUMBA_CPU_NAME": "generic"}):
        assert run(**processor) == (8, 1)
        written.append({file.name for file in tmp_path.glob("cache/**/*.nb?")})
        shutil.rmtree(tmp_path / "cache")
    assert all(written) and written[0].isdisjoint(written[1])


def test_a_standalone_kernel_is_kept_renewed_and_compiled_again_if_damaged(run, tmp_path):
    source = tmp_path / "lupi_core/probe_kernels.py"
    source.write_text("import numba\n@numba.njit(_nrt=False)\ndef add(x, n):\n    x[1] += n\n")
    script = (
        "import sys, numpy; from lupi_core.compiling.standalone import call; x = numpy.ones(2); "
        "call('lupi_core.probe_kernels', 'add', x, 3); print(x[1], 'numba' in sys.modules)"
    )

    def added():
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output(
            [sys.executable, "-Bc", script], cwd=tmp_path, env=env
        ).split()

    assert [added(), added()] == [[b"4.0", b"True"], [b"4.0", b"False"]]
    (kept,) = (tmp_path / "cache").iterdir()
    kept.write_bytes(kept.read_bytes()[:-9])
    assert added() == [b"4.0", b"True"]
    source.write_text(source.read_text().replace("+=", "-="))
    assert added() == [b"-2.0", b"True"]
