"""This machine's arithmetic peak on one core, and how much of a kernel's arithmetic is vector."""

import re
import time
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from threadpoolctl import threadpool_limits

from lupi_core.compiling.lanes import LANES, spread, total

# Floating-point arithmetic on x86-64 and on AArch64, and the doubles in each kind of register.
ARITHMETIC = re.compile(
    r"\s*(v?(add|sub|mul|div|fn?m(add|sub)\d+)[sp]d|f(add|sub|mul|div|m\w\w+))\s"
)
DOUBLES = {"zmm": 8, "ymm": 4, "pd": 2, ".2d": 2}


def cpu_seconds(work: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """Return the least CPU time of some runs on one thread, and the result of the last."""
    times = []
    with threadpool_limits(1):
        for _ in range(repeats):
            start = time.process_time()
            result = work()
            times.append(time.process_time() - start)
    return min(times), result


@numba.njit
def _multiply_add(steps: int, x: float) -> float:
    # Six independent chains fill both FMA units of an AVX2 core without leaving its registers.
    scale = spread(x)
    a, b, c, d, e, f = spread(1.0), spread(2.0), spread(3.0), spread(4.0), spread(5.0), spread(6.0)
    for _ in range(steps):
        a, b, c = a * scale + scale, b * scale + scale, c * scale + scale
        d, e, f = d * scale + scale, e * scale + scale, f * scale + scale
    return total(a + b + c + d + e + f)


@cache
def peak_gflops() -> float:
    """Return the best float64 rate of a bare FMA loop and of BLAS, which suits wider vectors."""
    steps, size = 5_000_000, 768
    matrix = np.random.default_rng(0).random((size, size))
    _multiply_add(1, 0.5)
    loop, _ = cpu_seconds(lambda: _multiply_add(steps, 0.5), 20)
    blas, _ = cpu_seconds(lambda: matrix @ matrix, 5)
    return max(2 * 6 * LANES * steps / loop, 2 * size**3 / blas) / 1e9


def share_of_peak(flops: float, seconds: float) -> str:
    rate = flops / seconds / 1e9
    return f"{rate:.1f} GFLOP/s, {rate / peak_gflops():.0%} of the peak of {peak_gflops():.1f}"


def vector_share(kernel: Any) -> float:
    """Return the share of float operations in a kernel's innermost loops that are vector ones.

    The kernel must have run. Operations are counted in its assembly, not as executed, so the
    scalar remainder of a vectorised loop keeps the share below 1.
    """
    options = {key: kernel.targetoptions.get(key) for key in ("fastmath", "error_model")}
    # A kernel that was loaded from the cache has no assembly to show.
    fresh = numba.njit(kernel.signatures[0], **{k: v for k, v in options.items() if v})(
        kernel.py_func
    )
    widths = [
        next((width for mark, width in DOUBLES.items() if mark in line), 1)
        for loop in _innermost_loops(fresh.inspect_asm(fresh.signatures[0]).splitlines())
        for line in loop
        if ARITHMETIC.match(line)
    ]
    return sum(width for width in widths if width > 1) / max(1, sum(widths))


def _innermost_loops(lines: list[str]) -> list[list[str]]:
    """Return the stretches from a label to a jump back to it that hold no other such stretch."""
    labels: dict[str, int] = {}
    loops, last_start = [], -1
    for number, line in enumerate(lines):
        if line.endswith(":"):
            labels[line[:-1]] = number
        elif re.match(r"\s*(j\w+|b\.\w+|b|[ct]bn?z)\s", line):
            start = labels.get(line.split()[-1], -1)
            if start > last_start:
                loops.append(lines[start:number])
                last_start = start
    return loops


def main() -> None:
    print(f"Peak of one core, float64: {peak_gflops():.1f} GFLOP/s")


if __name__ == "__main__":
    main()
