"""Arrays of records in NumPy's `.npy` files and in HDF5."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from astropy.table import Table as AstropyTable

from lupi_catalogs.errors import CatalogError
from lupi_catalogs.formats.astropy_header import read_header
from lupi_catalogs.formats.frames.reader import from_chunks
from lupi_catalogs.formats.streams import File
from lupi_catalogs.tables.limits import check_columns, check_unpacked, runs_of
from lupi_catalogs.tables.table import Table, choose_table

logger = logging.getLogger(__name__)

_ASTROPY_NOTES = ".__table_column_meta__"


def open_npy(file: File) -> Table:
    return from_chunks(file, partial(_npy_chunks, file))


def _npy_chunks(file: File) -> Iterator[Any]:
    name, npy = file.name, np.lib.format
    with file.open() as stream:
        first_version = npy.read_magic(stream) == (1, 0)
        read = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
        shape, _, dtype = read(stream, max_header_size=1 << 20)
        if not dtype.names or len(shape) != 1:
            raise CatalogError(f"{name} holds an array with no column names; save records")
        if dtype.hasobject:
            raise CatalogError(f"{name} holds pickled objects, which lupi never loads")
        for rows in runs_of(shape[0], dtype.itemsize, name):
            size = (rows.stop - rows.start) * dtype.itemsize
            if len(data := stream.read(size)) < size:
                raise CatalogError(f"{name} is cut short: it should have {shape[0]:,} rows")
            yield AstropyTable(np.frombuffer(data, dtype), copy=False)


def open_hdf5(file: File, wanted: str | None) -> Table:
    """Open a dataset of records, as astropy writes, or a group with a dataset for each column."""
    with _open_hdf5(file) as root:
        nodes = {"/": root}
        root.visititems(nodes.__setitem__)
        if any("pandas_type" in node.attrs for node in nodes.values()):
            raise CatalogError(f"{file.name} is in pandas' own layout; save it with to_parquet")
        paths = [path for path, node in nodes.items() if _datasets(node)]
        chosen = choose_table(
            file.path, dict(enumerate(paths)), wanted and (wanted.strip("/") or "/")
        )
        datasets = _datasets(node := nodes[paths[chosen]])
        check_columns(len(datasets), file.name)
        if len(lengths := {len(d): name for name, d in datasets.items()}) > 1:
            found = ", ".join(f"{name} has {rows:,}" for rows, name in lengths.items())
            raise CatalogError(f"the columns of {file.name} differ in length: {found}")
        if "" not in datasets and (lost := [name for name in node if node.get(name) is None]):
            logger.warning(
                f"Links in {file.name} left out, since they lead to nothing in it: "
                f"{', '.join(lost)}."
            )
        # HDF5 would invent values for a source that it cannot find, or crash.
        if virtual := [dataset.name for dataset in datasets.values() if dataset.is_virtual]:
            raise CatalogError(
                f"{virtual[0]} in {file.name} is a virtual dataset; name a file that holds its rows"
            )
    return from_chunks(file, partial(_hdf5_chunks, file, paths[chosen]))


def _hdf5_chunks(file: File, path: str) -> Iterator[Any]:
    with _open_hdf5(file) as root:
        datasets, noted = _datasets(root[path]), {}
        if (lines := root.get(path + _ASTROPY_NOTES)) is not None:
            check_unpacked(lines.nbytes, file.name)
            noted = read_header(b"\n".join(lines[()]))
        row_bytes = sum(d.dtype.itemsize * math.prod(d.shape[1:]) for d in datasets.values())
        for rows in runs_of(len(next(iter(datasets.values()))), row_bytes, file.name):
            cells = {name: dataset[rows] for name, dataset in datasets.items()}
            table = AstropyTable(cells.get("", cells), copy=False)
            for name in noted.keys() & table.colnames:
                column, about = table[name], noted[name]
                column.unit, column.description = about.get("unit"), about.get("description")
                column.meta["ucd"] = about.get("ucd")
            yield table


@contextmanager
def _open_hdf5(file: File) -> Iterator[Any]:
    import h5py

    with file.open() as stream, h5py.File(stream, "r") as root:
        yield root


def _datasets(found: Any) -> dict[str, Any]:
    """Give a group's columns by name, or a dataset of records under the name ""."""
    if hasattr(found, "dtype"):
        return {"": found} if found.dtype.names and found.ndim == 1 else {}
    return {
        name: node
        for name, node in found.items()
        if getattr(node, "ndim", 0) and not node.dtype.names and not name.endswith(_ASTROPY_NOTES)
    }
