"""The zip file: `model.json` describes the model, and refers to `arrays/<n>.npy`."""

import dataclasses
import io
import json
import os
import uuid
import zipfile
import zlib
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from lupi_core.storage.kinds import ModelFileError, build, describe

FORMAT_VERSION = 1
MAX_BYTES = 4 << 30
_FORMAT = "lupi-model"
_DESCRIPTION = "model.json"


def save_model(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model. A failure leaves any earlier file at `path` whole."""
    arrays: list[np.ndarray] = []
    description = {
        "format": _FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": f"lupi {version('lupi')}",
        "model": _encode(model, arrays),
    }
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".{uuid.uuid4().hex[:12]}.{target.name}")
    try:
        with temporary.open("wb") as file:
            with zipfile.ZipFile(file, "w") as archive:
                # Members carry no date, so that the same model gives the same bytes.
                archive.writestr(zipfile.ZipInfo(_DESCRIPTION), json.dumps(description))
                for number, array in enumerate(arrays):
                    content = io.BytesIO()
                    np.save(content, array, allow_pickle=False)
                    archive.writestr(zipfile.ZipInfo(f"arrays/{number}.npy"), content.getvalue())
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def load_model(path: str | os.PathLike[str]) -> Any:
    """Read what `save_model` wrote. Raises `ModelFileError` for any other file."""
    with Path(path).open("rb") as file:
        if file.read(2) != b"PK":
            raise ModelFileError(f"{path} is not a lupi model")
        try:
            with zipfile.ZipFile(file) as archive:
                return _decode(_description(archive, path)["model"], archive)
        except ModelFileError:
            raise
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError) as error:
            raise ModelFileError(f"{path} is truncated or damaged: {error}") from None
        except (AttributeError, LookupError, MemoryError, RuntimeError, TypeError, ValueError) as e:
            raise ModelFileError(f"{path} is a damaged lupi model: {e!r}") from None


def _description(archive: zipfile.ZipFile, path: object) -> Any:
    if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
        raise ModelFileError(f"{path} unpacks to more than the limit of {MAX_BYTES >> 30} GiB")
    found = json.loads(archive.read(_DESCRIPTION)) if _DESCRIPTION in archive.namelist() else None
    if not isinstance(found, dict) or found.get("format") != _FORMAT:
        raise ModelFileError(f"{path} is not a lupi model")
    if found["format_version"] > FORMAT_VERSION:
        raise ModelFileError(
            f"{path} has model format {found['format_version']}, and this lupi reads up to "
            f"{FORMAT_VERSION}; upgrade lupi"
        )
    return found


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.random.RandomState):
        return None
    if isinstance(value, list):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"tuple": _encode(list(value), arrays)}
    if isinstance(value, Mapping):
        return {"pairs": [_encode(list(pair), arrays) for pair in value.items()]}
    if isinstance(value, np.ndarray):
        if value.dtype == object:
            return {"objects": _encode(value.tolist(), arrays)}
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if dataclasses.is_dataclass(value) or hasattr(value, "get_params"):
        kind, parameters, state = describe(value)
        return {
            "kind": kind,
            "parameters": {name: _encode(item, arrays) for name, item in parameters.items()},
            "state": {name: _encode(item, arrays) for name, item in state.items()},
        }
    raise ModelFileError(f"a {type(value).__name__} cannot be saved without pickle")


def _decode(value: Any, archive: zipfile.ZipFile) -> Any:
    match value:
        case list():
            return [_decode(item, archive) for item in value]
        case {"tuple": items}:
            return tuple(_decode(items, archive))
        case {"pairs": pairs}:
            return dict(_decode(pairs, archive))
        case {"objects": items}:
            return np.array(_decode(items, archive), dtype=object)
        case {"array": int(number)}:
            return np.load(io.BytesIO(archive.read(f"arrays/{number}.npy")), allow_pickle=False)
        case {"kind": kind, "parameters": parameters, "state": state}:
            return build(
                kind,
                {name: _decode(item, archive) for name, item in parameters.items()},
                {name: _decode(item, archive) for name, item in state.items()},
            )
        case dict():
            raise ValueError(f"unknown entry {list(value)}")
    return value
