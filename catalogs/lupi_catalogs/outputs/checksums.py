"""Recording the files that a catalogue is made of, and made from."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

Settings = TypeVar("Settings", bound=BaseModel)


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def checksums(paths: Iterable[str | Path | None]) -> dict[str, str]:
    return {str(path): checksum(Path(path)) for path in paths if path and Path(path).is_file()}


def with_absolute_paths(settings: Settings) -> Settings:
    """Make a manifest's paths mean the same from any working folder."""

    def absolute(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: absolute(item) for key, item in value.items()}
        if isinstance(value, list):
            return [absolute(item) for item in value]
        return value.expanduser().absolute() if isinstance(value, Path) else value

    return settings.model_validate(absolute(settings.model_dump()))
