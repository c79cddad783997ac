"""The one way that hot loops are compiled: cached, on one thread, without the GIL."""

import atexit
import shutil
import tempfile
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Lets sums vectorise, while NaN and infinity keep their meaning.
REORDER = {"reassoc", "contract", "nsz", "arcp"}


def kernel(**options: Any) -> Callable[[Function], Function]:
    """Compile a function with numba, passing `options` on.

    Kernels that call each other must share a file: numba's cache does not notice that a callee
    in another file has changed.
    """
    compile_cached = numba.njit(cache=True, nogil=True, error_model="numpy", **options)

    def decorate(function: Function) -> Function:
        try:
            return cast(Function, compile_cached(function))
        except RuntimeError:
            # A read-only install with no writable home has nowhere to keep the cache.
            numba.config.CACHE_DIR = tempfile.mkdtemp(prefix="lupi-numba-")
            atexit.register(shutil.rmtree, numba.config.CACHE_DIR, ignore_errors=True)
            return cast(Function, compile_cached(function))

    return decorate
