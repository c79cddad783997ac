"""Digests by which work is keyed, so that changed data, settings or code are never served stale."""

import hashlib
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from lupi_core.seeds import digest

__all__ = ["code_digest", "digest", "versions"]

LIBRARIES = ("lupi", "numpy", "scipy", "scikit-learn", "numba", "pyarrow", "dask")


@cache
def versions() -> dict[str, str]:
    return {name: version(name) for name in LIBRARIES}


@cache
def code_digest(*packages: str) -> str:
    """Digest the packages' source, since two checkouts can share a version number."""
    hasher = hashlib.sha256()
    for package in packages:
        spec = find_spec(package)
        assert spec is not None and spec.origin is not None
        for file in sorted(Path(spec.origin).parent.rglob("*.py")):
            hasher.update(file.read_bytes())
    return digest(hasher.hexdigest(), versions())
