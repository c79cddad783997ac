"""Digests by which work is keyed, so that changed data, settings or code are never served stale."""

import hashlib
import json
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

LIBRARIES = ("lupi", "numpy", "scipy", "scikit-learn", "numba", "pyarrow", "dask")


def digest(*parts: object) -> str:
    text = json.dumps(parts, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def seed_from(*parts: object) -> int:
    """Derive a seed that depends on what is computed, and not on where or in which order."""
    return int(digest(*parts)[:7], 16)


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
