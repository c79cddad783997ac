"""Finding the Parquet files of a folder, and the columns that their folders' names hold."""

import logging
import os
import re
from collections.abc import Iterator
from functools import cache
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from lupi_catalogs.errors import CatalogError
from lupi_catalogs.tables.cells import typed

logger = logging.getLogger(__name__)

_PARQUET = (".parquet", ".parq", ".pq")
_OTHER_TABLE = re.compile(r"\.(csv|tsv|ecsv|fits?|vot|h5|hdf5|npy|xlsx)(\.\w{2,3})?$", re.I)
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def list_parquet(storage: Any, root: str) -> list[str]:
    """List the Parquet files below a folder, whatever their suffix, and part.2 before part.10."""
    found = _walk(root) if "file" in storage.protocol else storage.find(root)
    visible = [file for file in found if not _hidden(file.removeprefix(root))]
    for file in visible:
        if file.endswith(("/hats.properties", "/partition_info.csv")):
            raise CatalogError(f"{root} holds a HATS catalogue; name {file.rpartition('/')[0]}")
    files = {file for file in visible if _is_parquet(storage, file)}
    if files and (others := sorted(filter(_OTHER_TABLE.search, set(visible) - files))):
        logger.warning(
            f"Tables in {root} left out because they are not Parquet: "
            f"{len(others):,}, such as {others[0]}."
        )
    return sorted(files, key=lambda file: (re.sub(r"\d+", lambda n: n[0].zfill(20), file), file))


def partition_values(root: str, files: list[str]) -> list[dict[str, pa.Scalar]]:
    """Give, for each file, the values that Hive's `column=value` folders stand for."""
    folders = [file.removeprefix(root).split("/")[:-1] for file in files]
    found = [dict(name.split("=", 1) for name in names if "=" in name) for names in folders]
    columns = {}
    for name in dict.fromkeys(name for values in found for name in values):
        texts = [unquote(values.get(name, _HIVE_NULL)) for values in found]
        cells = pa.array([None if text == _HIVE_NULL else text for text in texts], pa.string())
        columns[unquote(name)] = typed(cells)
    return [{name: cells[i] for name, cells in columns.items()} for i in range(len(files))]


def _hidden(path: str) -> bool:
    """Writers keep unfinished parts and summaries under names that begin with . or _."""
    return any(n.startswith(".") or (n.startswith("_") and "=" not in n) for n in path.split("/"))


def _walk(root: str) -> Iterator[str]:
    """Yield each file once, following links."""
    seen, real_folder = {os.path.realpath(root): root}, cache(os.path.realpath)

    def is_new(path: str) -> bool:
        if _hidden(path.removeprefix(root)):
            return False
        folder, _, name = path.rpartition("/")
        real = os.path.realpath(path) if os.path.islink(path) else f"{real_folder(folder)}/{name}"  # noqa: PTH114
        if (first := seen.setdefault(real, path)) != path:
            logger.warning(f"{path} and {first} are the same, and are read once.")
        return first == path

    def refuse(error: OSError) -> None:
        raise error

    for folder, folders, names in os.walk(root, onerror=refuse, followlinks=True):
        folders[:] = [name for name in sorted(folders) if is_new(f"{folder}/{name}")]
        for path in (f"{folder}/{name}" for name in sorted(names)):
            if is_new(path):
                if not os.access(path, os.F_OK):
                    raise CatalogError(f"{path} is a link to something that does not exist")
                yield path


def _is_parquet(storage: Any, file: str) -> bool:
    if file.lower().endswith(_PARQUET):
        return True
    return bool(storage.isfile(file) and storage.cat_file(file, 0, 4) == b"PAR1")
