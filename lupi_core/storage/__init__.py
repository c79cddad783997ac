"""Model files: a zip of JSON and plain arrays, whose loading runs no code of the file's."""

from lupi_core.storage.archive import load_model, model_from_bytes, model_to_bytes, save_model
from lupi_core.storage.kinds import FORMAT_VERSION, ModelFileError

__all__ = [
    "FORMAT_VERSION",
    "ModelFileError",
    "load_model",
    "model_from_bytes",
    "model_to_bytes",
    "save_model",
]
