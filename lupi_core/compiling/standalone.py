"""Kernels that run without importing numba, which takes longer than labelling a small table.

numba compiles such a kernel once. Its machine code is kept, and later processes load it with
llvmlite alone. So it must allocate nothing, and take only integers, C-ordered arrays and tuples.
"""

import ctypes
import os
import threading
import uuid
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from llvmlite import binding as llvm

_LOADING = threading.Lock()
_LOADED: dict[str, tuple[Any, Any]] = {}  # each function, with the engine that owns its code


def call(module: str, name: str, *arguments: Any) -> None:
    """Run the kernel `name` of a module, without the GIL."""
    kinds, words = zip(*_flattened(arguments), strict=True)
    if (key := f"{module}.{name}{kinds}") not in _LOADED:
        with _LOADING:
            if key not in _LOADED:
                _LOADED[key] = _load(module, name, key, arguments)
    # numba's calling convention begins with places for a result and for an exception.
    places = [ctypes.byref(ctypes.c_void_p()) for _ in range(2)]
    if _LOADED[key][0](*places, *(ctypes.c_int64(word) for part in words for word in part)) > 0:
        raise RuntimeError(f"the kernel {name} failed")


def _flattened(value: Any) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Yield each argument's type, and the words that numba passes for it."""
    if isinstance(value, tuple):
        for part in value:
            yield from _flattened(part)
    elif not isinstance(value, np.ndarray):
        yield "int", (value,)
    elif value.flags.c_contiguous:
        header = 0, 0, value.size, value.itemsize, value.ctypes.data
        yield f"{value.dtype.str}{value.ndim}", (*header, *value.shape, *value.strides)
    else:
        raise ValueError("a standalone kernel takes only arrays in C order")


def _load(module: str, name: str, key: str, arguments: tuple[Any, ...]) -> tuple[Any, Any]:
    files = _cache_files(module, name, key)
    code = next(filter(None, map(_stored, files)), None)
    if code is None:
        code = _compiled(getattr(import_module(module), name), arguments)
        any(_store(code, file) for file in files)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return ctypes.CFUNCTYPE(ctypes.c_int)(engine.get_function_address("kernel")), engine


def _compiled(kernel: Any, arguments: tuple[Any, ...]) -> bytes:
    import numba

    signature = tuple(map(numba.typeof, arguments))
    kernel.compile(signature)
    program = llvm.parse_assembly(kernel.inspect_llvm(signature))
    program.get_function(kernel.overloads[signature].fndesc.mangled_name).name = "kernel"
    return bytes(_machine().emit_object(program))


@cache
def _processor() -> tuple[str, str]:
    """The processor's name and features, which numba lets the environment override."""
    name = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
    usual = "" if name == "generic" else llvm.get_host_cpu_features().flatten()
    return name, os.environ.get("NUMBA_CPU_FEATURES", usual)


def _machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    placing = "static" if target.name.startswith("x86") else "default"
    return target.create_target_machine(*_processor(), 3, placing, jit=True)


def _cache_files(module: str, name: str, key: str) -> list[Path]:
    """Where the code may be kept, under a checksum of all that shapes it."""
    spec = find_spec(module)
    assert spec is not None and spec.origin is not None
    folder = Path(spec.origin).parent
    sources = sorted([*folder.glob("*kernels.py"), *Path(__file__).parent.glob("*.py")])
    about = repr((key, _processor(), llvm.llvm_version_info)).encode()
    checksum = zlib.crc32(b"".join([about, *(file.read_bytes() for file in sources)]))
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    folders = [Path(chosen)] if chosen else [folder / "__pycache__", Path(home, "lupi")]
    return [each / f"{name}-{checksum:08x}.o" for each in folders]


def _stored(file: Path) -> bytes | None:
    with suppress(OSError):
        content = file.read_bytes()
        if content[:4] == zlib.crc32(content[4:]).to_bytes(4):
            return content[4:]
    return None


def _store(code: bytes, file: Path) -> bool:
    with suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        partial = file.with_suffix(f".{uuid.uuid4().hex}")
        partial.write_bytes(zlib.crc32(code).to_bytes(4) + code)
        return bool(partial.replace(file))
    return False
