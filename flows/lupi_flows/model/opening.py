"""Opening a saved model for use on a table."""

import hashlib
from pathlib import Path
from typing import Any, NamedTuple

from lupi_core.storage import ModelFileError, model_from_bytes, model_to_bytes
from lupi_flows.errors import LupiError
from lupi_flows.model.labeller import Labeller


class OpenModel(NamedTuple):
    """A model as it was at one moment, whatever has happened to its file since."""

    labeller: Labeller
    sha256: str
    paths: list[str]  # its file, if it came from one


def model_file(path: str | Path) -> Path:
    """Find the model that a path names: a file, or the model.lupi in a folder."""
    path = Path(path).expanduser()
    file = path / "model.lupi" if path.is_dir() else path
    if not file.exists():
        fault = "holds no model.lupi" if path.is_dir() else "does not exist"
        raise LupiError(f"{path} {fault}; give the folder that `lupi train` wrote, or a model file")
    return file


def open_model(model: Any) -> OpenModel:
    """Take a `Labeller`, or read one once from a file or a trained folder."""
    if isinstance(model, OpenModel):
        return model
    paths, name = [], "the model"
    try:
        if isinstance(model, Labeller):
            content = model_to_bytes(model)
        elif isinstance(model, str | Path):
            paths = [str(model_file(model))]
            name, content = paths[0], Path(paths[0]).read_bytes()
        else:
            kind = type(model).__name__
            hint = "; give its .model" if kind == "Result" else ""
            raise LupiError(f"a model is a Labeller or a path, not a {kind}{hint}")
        labeller = model_from_bytes(content, name)
    except ModelFileError as error:
        raise LupiError(str(error)) from None
    if not isinstance(labeller, Labeller) or "content" not in labeller.origin:
        raise LupiError(
            f"{name} holds a bare {type(labeller).__name__}, which knows no recipe; use the "
            "model.lupi of `lupi train`, or open this one with lupi_core.load_model"
        )
    return OpenModel(labeller, hashlib.sha256(content).hexdigest(), paths)
