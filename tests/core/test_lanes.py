import subprocess
import sys

KERNELS = """
from lupi_core.compiling.jit import kernel
from lupi_core.compiling.lanes import spread, total

@kernel()
def helper(x):
    return spread(x)

@kernel()
def first(x):
    return total(helper(x))

@kernel()
def second(x):
    return total(helper(x) * helper(x))
"""


def test_a_kernel_compiles_against_a_helper_that_another_process_cached(tmp_path):
    """This is what two workers do when they start on a new installation."""
    (tmp_path / "kernels.py").write_text(KERNELS)
    for name, expected in (("first", 8 * 3), ("second", 8 * 9)):
        command = [sys.executable, "-c", f"import kernels; print(kernels.{name}(3.0))"]
        assert float(subprocess.check_output(command, cwd=tmp_path)) == expected
