"""Worker processes that do not run the user's script again, so that it needs no main guard."""

import sys
from importlib.machinery import ModuleSpec

from distributed import Nanny
from distributed.core import Status

# multiprocessing runs the main module again in each child, unless its spec has this name.
_NOT_RERUN = ModuleSpec("__main__", None)


class ScriptFreeNanny(Nanny):
    """Hides the script as a worker starts. Dask sends what a script defines by value anyway."""

    _starting = 0
    _own_spec: ModuleSpec | None = None

    async def instantiate(self) -> Status:
        main, shared = sys.modules["__main__"], ScriptFreeNanny
        if not shared._starting:
            shared._own_spec, main.__spec__ = getattr(main, "__spec__", None), _NOT_RERUN
        shared._starting += 1
        try:
            return await super().instantiate()
        finally:
            shared._starting -= 1
            if not shared._starting:
                main.__spec__ = shared._own_spec
