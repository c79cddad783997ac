"""The one way that hot loops are compiled: cached, on one thread, without the GIL."""

import atexit
import logging
import shutil
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite.binding import get_host_cpu_name
from numba.core import codegen, event

log = logging.getLogger(__name__)

Function = TypeVar("Function", bound=Callable[..., Any])

# Lets sums vectorise, while NaN and infinity keep their meaning.
REORDER = {"reassoc", "contract", "nsz", "arcp"}
# numba renews a cached kernel only when the kernel's own file changes, but these two shape its
# code as well. Their checksum goes into the kernel's name, after which its cache file is named.
_SHARED_SOURCE = zlib.crc32(
    b"".join(Path(__file__).with_name(name).read_bytes() for name in ("jit.py", "lanes.py"))
)
# Unlike processors that fill one cache at once, as over NFS, would number their files alike and
# overwrite each other's code. So the processor goes into the name too.
_PROCESSOR = (
    numba.config.CPU_NAME or get_host_cpu_name(),
    numba.config.CPU_FEATURES or codegen.get_host_cpu_features(),
)
_CACHE_KEY = zlib.crc32(repr(_PROCESSOR).encode(), _SHARED_SOURCE)


class _FirstCompilation(event.Listener):
    """Explains the pause when a process first compiles a kernel that is not in the cache."""

    announced = False

    def on_start(self, started: Any) -> None:
        module = started.data["dispatcher"].py_func.__module__ or ""
        if module.startswith("lupi_core") and not self.announced:
            self.announced = True
            log.info("lupi is compiling code for this machine. This happens once.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _FirstCompilation())


def kernel(**options: Any) -> Callable[[Function], Function]:
    """Compile a function with numba at its first call, passing `options` on.

    Kernels that call each other must share a file: numba's cache does not notice that a callee
    in another file has changed.
    """
    compile_cached = numba.njit(cache=True, nogil=True, error_model="numpy", **options)

    def decorate(function: Function) -> Function:
        function.__qualname__ += f"_{_CACHE_KEY:08x}"
        try:
            return cast(Function, compile_cached(function))
        except RuntimeError:
            # A read-only install with no writable home has nowhere to keep the cache.
            numba.config.CACHE_DIR = tempfile.mkdtemp(prefix="lupi-numba-")
            atexit.register(shutil.rmtree, numba.config.CACHE_DIR, ignore_errors=True)
            return cast(Function, compile_cached(function))

    return decorate
