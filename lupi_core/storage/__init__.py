"""Model files: a zip of JSON and plain arrays, whose loading runs no code of the file's."""

from lupi_core.storage.archive import load_model, save_model
from lupi_core.storage.kinds import ModelFileError

__all__ = ["ModelFileError", "load_model", "save_model"]
