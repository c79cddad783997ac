"""The secret of the Prefect servers that lupi starts. Whoever has it can run code as its owner."""

import os
import secrets
from pathlib import Path

from lupi_flows.errors import LupiError


def secret_file(home: Path) -> Path:
    return home / "lupi-secret"


def own_secret(home: Path) -> str:
    """Read the secret, or make a new one if there is none that only we could have read."""
    file = secret_file(home)
    if file.exists() and _is_private(file) and (kept := file.read_text().strip()):
        return kept
    file.unlink(missing_ok=True)
    file.touch(0o600, exist_ok=False)
    if not _is_private(file):
        raise LupiError(f"{home} cannot keep a file private; set PREFECT_HOME to another folder")
    file.write_text(secret := f"lupi:{secrets.token_urlsafe(32)}")
    return secret


def _is_private(file: Path) -> bool:
    found = file.stat()
    return found.st_uid == os.geteuid() and not found.st_mode & 0o077
