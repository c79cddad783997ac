"""Checking that a cluster's workers have our code and can see our data."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from lupi_flows.cluster.fingerprint import code_digest, versions
from lupi_flows.errors import LupiError

if TYPE_CHECKING:
    from distributed import Client

PACKAGES = ("lupi_core", "lupi_catalogs", "lupi_flows")


def _installation() -> tuple[str, dict[str, str]]:
    return code_digest(*PACKAGES), versions()


def require_same_code(client: "Client") -> None:
    """Refuse a scheduler or workers that run other versions of lupi or its libraries."""
    code, libraries = _installation()
    try:
        found = client.run(_installation)
        # The scheduler unpickles the work that it hands on.
        client.run_on_scheduler(versions)
    except Exception as error:
        raise LupiError(
            f"the cluster cannot run this lupi ({error}); "
            "install the same version for its scheduler and workers"
        ) from None
    for worker, (their_code, theirs) in found.items():
        if their_code != code:
            odd = [
                f"{k} {theirs.get(k)}, not {v}" for k, v in libraries.items() if theirs.get(k) != v
            ]
            cause = "; ".join(odd) or "another revision of lupi"
            raise LupiError(f"worker {worker} runs {cause}; install the same versions everywhere")


def _unseen(paths: Sequence[str]) -> list[str]:
    from lupi_catalogs.formats.storage import for_each, locate

    def exists(name: str) -> bool:
        storage, path = locate(name)
        return bool(storage.exists(path))

    return [path for path, seen in zip(paths, for_each(exists, paths), strict=True) if not seen]


def require_visible(client: "Client", paths: Sequence[str | Path]) -> None:
    """Refuse, before any work, files, folders or URLs that some worker cannot see."""
    for worker, unseen in client.run(_unseen, [os.fspath(path) for path in paths]).items():
        if unseen:
            raise LupiError(
                f"worker {worker} cannot see {unseen[0]}; "
                "use a file system that the workers share, or a URL"
            )
