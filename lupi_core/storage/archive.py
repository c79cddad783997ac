"""The zip file: `model.json` describes the model, and refers to `arrays/<n>.npy`."""

import io
import json
import math
import os
import uuid
import zipfile
import zlib
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from boltons.fileutils import atomic_save

from lupi_core.storage.encoding import MAX_DEPTH, decode, encode
from lupi_core.storage.kinds import FORMAT_VERSION, ModelFileError

MAX_BYTES = 4 << 30
MAX_DESCRIPTION_BYTES = 128 << 20
# lupi does not compress, so this only has to allow for a file that someone zipped again.
MAX_EXPANSION = 20
_SMALL = 1 << 20
_FORMAT = "lupi-model"
_DESCRIPTION = "model.json"


def save_model(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a model to a file that holds no pickle.

    Parameters
    ----------
    model : estimator, or list or dict of estimators
        Any of lupi's estimators or a `Labeller`, which may contain scikit-learn's `Pipeline`,
        `FrozenEstimator`, `StandardScaler`, `KNeighborsClassifier`, `LogisticRegression` or `SVC`.
    path : str or path
        The file to write. A failure leaves any earlier file there whole.

    Raises
    ------
    ModelFileError
        If the model holds anything else, or `load_model` would refuse the file.

    Examples
    --------
    >>> import tempfile
    >>> from lupi_core import GLVQ, load_model, save_model
    >>> model = GLVQ(random_state=0).fit([[0], [1], [8], [9]], ["a", "a", "b", "b"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save_model(model, f"{folder}/model.lupi")
    ...     load_model(f"{folder}/model.lupi").predict([[2], [7]]).tolist()
    ['a', 'b']
    """
    content = model_to_bytes(model)
    model_from_bytes(content, f"what was to be saved as {path}")
    if "://" in str(path):
        raise ValueError("a model cannot be saved to a URL; give a local path")
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with atomic_save(path, part_file=f".{uuid.uuid4().hex}.part") as file:
        file.write(content)


def model_to_bytes(model: Any) -> bytes:
    """Return the content of the file that `save_model` would write."""
    arrays: list[np.ndarray] = []
    description = {
        "format": _FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": f"lupi {version('lupi')}",
        "model": encode(model, arrays),
    }
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        # Members carry no date, so that the same model gives the same bytes.
        archive.writestr(zipfile.ZipInfo(_DESCRIPTION), json.dumps(description))
        for number, array in enumerate(arrays):
            content = io.BytesIO()
            np.save(content, array, allow_pickle=False)
            archive.writestr(zipfile.ZipInfo(f"arrays/{number}.npy"), content.getvalue())
    return file.getvalue()


def load_model(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save_model` wrote, in this or any earlier version of lupi.

    Parameters
    ----------
    path : str or path
        The model file.

    Returns
    -------
    object
        What was saved. A study's `model.lupi` holds a `Labeller`.

    Raises
    ------
    ModelFileError
        If the file is foreign, damaged, past a limit, or of a newer format.

    See Also
    --------
    save_model : Has an example.
    """
    with Path(path).open("rb") as file:
        return _read(file, str(path))


def model_from_bytes(content: bytes, name: str | os.PathLike[str]) -> Any:
    """Read a model from the bytes of its file, which error messages call `name`."""
    return _read(io.BytesIO(content), str(name))


def _read(file: BinaryIO, name: str) -> Any:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    if file.read(2) != b"PK":
        raise ModelFileError(f"{name} is not a lupi model")
    try:
        with zipfile.ZipFile(file) as archive:
            _check_sizes(archive, size, name)
            found = _description(archive, name)
            read_array = partial(_array, archive, set())
            return decode(found["model"], read_array, found["format_version"])
    except ModelFileError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError) as error:
        raise ModelFileError(f"{name} is truncated or damaged: {error}") from None
    except RecursionError:
        raise ModelFileError(f"{name} is nested beyond the limit of {MAX_DEPTH} levels") from None
    except ValueError as error:
        cause = " ".join(str(error).splitlines()[:3])  # pydantic goes on to quote its manual
        raise ModelFileError(f"{name} is a damaged lupi model: {cause:.300}") from None
    except (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError) as error:
        raise ModelFileError(f"{name} is a damaged lupi model: {error!r}") from None


def _check_sizes(archive: zipfile.ZipFile, size: int, name: str) -> None:
    members = archive.infolist()
    unpacked = sum(member.file_size for member in members)
    if unpacked > MAX_BYTES:
        raise ModelFileError(f"{name} unpacks to more than the limit of {MAX_BYTES >> 30} GiB")
    if unpacked > max(_SMALL, MAX_EXPANSION * size):
        raise ModelFileError(
            f"{name} unpacks to more than the limit of {MAX_EXPANSION} times its size"
        )
    for member in members:
        # Python unpacks the other methods whole, whatever size is declared.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{member.filename} is neither stored nor deflated")
        if member.filename == _DESCRIPTION and member.file_size > MAX_DESCRIPTION_BYTES:
            raise ModelFileError(
                f"{name} has a description above the limit of {MAX_DESCRIPTION_BYTES >> 20} MiB"
            )


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    """Unpack a member, but never more than its declared size."""
    with archive.open(name) as member:
        return member.read(archive.getinfo(name).file_size)


def _description(archive: zipfile.ZipFile, name: str) -> Any:
    present = _DESCRIPTION in archive.namelist()
    found = json.loads(_member(archive, _DESCRIPTION)) if present else None
    if not isinstance(found, dict) or found.get("format") != _FORMAT:
        raise ModelFileError(f"{name} is not a lupi model")
    number = found["format_version"]
    if type(number) is not int or number < 1:
        raise ValueError(f"its format is {number!r}")
    if number > FORMAT_VERSION:
        raise ModelFileError(
            f"{name} has model format {number}, and this lupi reads up to {FORMAT_VERSION}; "
            "upgrade lupi"
        )
    return found


def _array(archive: zipfile.ZipFile, seen: set[int], number: int) -> np.ndarray:
    """Read an array once, after checking that its header declares no more than is there."""
    if number in seen:
        raise ValueError(f"array {number} is named more than once")
    seen.add(number)
    content = _member(archive, f"arrays/{number}.npy")
    stream = io.BytesIO(content)
    try:
        np.lib.format.read_magic(stream)
        shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    except Exception:
        # NumPy parses the header as Python, and lets the tokeniser's errors through.
        raise ValueError(f"array {number} has no valid header") from None
    if dtype.kind not in "biufUSmM" or not dtype.itemsize:
        raise ValueError(f"array {number} has the type {dtype}")
    held = len(content) - stream.tell()
    # An empty array could declare any length for its other axes.
    extent = math.prod(length or 1 for length in shape)
    if math.prod(shape) * dtype.itemsize != held or extent > max(held, _SMALL):
        raise ValueError(f"array {number} declares the shape {shape}, but holds {held:,} bytes")
    stream.seek(0)
    array: np.ndarray = np.load(stream, allow_pickle=False)
    return array.astype(dtype.newbyteorder("="), copy=False)
