"""Tables that Python holds: those of Arrow, pandas, polars, astropy, NumPy, Dask and LSDB."""

import math
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lupi_catalogs.errors import CatalogError
from lupi_catalogs.formats.streams import File
from lupi_catalogs.formats.unpacking import Shape, Unpacking, even_shapes
from lupi_catalogs.tables.arrow_types import is_text
from lupi_catalogs.tables.fields import described
from lupi_catalogs.tables.limits import check_columns, rows_at_once
from lupi_catalogs.tables.names import require_distinct
from lupi_catalogs.tables.sky_frames import Frame, frame_of, with_frame
from lupi_catalogs.tables.table import ROLES_NOTE, Roles, Table, warn_left_out

_FRAMES = {
    "pandas": ["DataFrame"],
    "polars": ["DataFrame", "LazyFrame"],
    "dask.dataframe": ["DataFrame"],
    "lsdb": ["Catalog", "MarginCatalog"],
}


# Given the names of some stored columns, yields runs of rows that hold at least those.
Parts = Callable[[list[str]], Iterable[pa.Table]]
# Yields an astropy table for each run of a file's rows: at least one, even if it is empty.
Chunks = Callable[[], Iterator[Any]]


class StoredTable(Table):
    """A table whose rows come a part at a time, with arrays and masks still to be unpacked."""

    def __init__(
        self,
        stored: pa.Schema,
        parts: Parts,
        source: str,
        files: Sequence[str] = (),
        shapes: Mapping[str, Shape] = {},
    ) -> None:
        require_distinct(stored.names, source)
        self._parts, self._unpacking = parts, Unpacking(stored, shapes, source)
        self.schema = self._unpacking.schema
        super().__init__(source, self.schema.names, files)

    def _read(self, columns: list[str], batch_rows: int) -> Iterator[pa.RecordBatch]:
        needed = self._unpacking.needs(columns)
        batch_rows = rows_at_once(self._unpacking.width(columns), batch_rows)
        for part in self._parts(needed):
            for batch in part.select(needed).to_batches(batch_rows):
                yield self._unpacking.unpack(batch, columns)


def in_memory(
    rows: pa.Table, source: str, files: Sequence[str] = (), shapes: Mapping[str, Shape] = {}
) -> Table:
    shapes = {**even_shapes(rows), **shapes}
    return StoredTable(rows.schema, partial(_whole, rows), source, files, shapes)


def _whole(rows: pa.Table, names: list[str]) -> list[pa.Table]:
    return [rows]


def from_chunks(file: File, chunks: Chunks) -> Table:
    rows, shapes = to_arrow(first := next(chunks()), file.name)
    parts, shapes = partial(_converted, chunks, file.name), even_shapes(rows) | shapes
    table = StoredTable(rows.schema, parts, file.name, [str(file.path)], shapes)
    table.read_notes(first.meta)
    return table


def _converted(chunks: Chunks, source: str, names: list[str]) -> Iterator[pa.Table]:
    stems = {*names, *(name.rpartition(".")[0] for name in names)}  # `pos.ra` needs `pos`
    for chunk in chunks():
        chunk.keep_columns(stems.intersection(chunk.colnames))
        yield to_arrow(chunk, source)[0]


def _lazy(schema: pa.Schema, parts: Parts, source: str) -> Table:
    # An empty frame cannot show what its columns of objects hold, which is usually text.
    fields = [f.with_type(pa.string()) if f.type == pa.null() else f for f in schema]
    return StoredTable(pa.schema(fields), parts, source)


def library_of(table: Any) -> str | None:
    """Name the library of a data frame. One that is not loaded cannot have made it."""
    for module, kinds in _FRAMES.items():
        if any(isinstance(table, getattr(sys.modules.get(module), kind, ())) for kind in kinds):
            return module.partition(".")[0]
    return None


def open_object(table: Any) -> Table:
    if isinstance(table, pa.Table | pa.RecordBatch):
        return in_memory(pa.table(table), "the Arrow table")
    if (library := library_of(table)) == "pandas":
        return in_memory(_from_pandas(table), "the DataFrame")
    if library:
        return _from_polars(table) if library == "polars" else _from_partitions(table)
    if "astropy.table" in sys.modules and isinstance(table, sys.modules["astropy.table"].Table):
        opened = from_astropy(table, "the astropy Table")
        # `lupi.read_table` notes these, so that a simulated catalogue is still called one.
        if ROLES_NOTE in table.meta:
            opened.roles = Roles.model_validate_json(table.meta[ROLES_NOTE])
        return opened
    if isinstance(table, np.ndarray) and table.dtype.names:
        from astropy.table import Table as AstropyTable

        return from_astropy(AstropyTable(table, copy=False), "the array")
    raise CatalogError(
        "a table is a path, an astropy or Arrow table, or a frame of pandas, polars, Dask or LSDB, "
        f"not {type(table).__name__}"
    )


def from_astropy(table: Any, source: str, files: Sequence[str] = ()) -> Table:
    """Convert an astropy table, with its masks, units, descriptions, UCDs and coordinates."""
    rows, shapes = to_arrow(table, source)
    converted = in_memory(rows, source, files, shapes)
    converted.read_notes(table.meta)
    return converted


def to_arrow(table: Any, source: str) -> tuple[pa.Table, dict[str, Shape]]:
    """Give an astropy table's columns as they would be stored, and the shapes of its arrays."""
    check_columns(len(table.columns), source)
    if not table.columns:
        raise CatalogError(f"{source} has no columns")
    fields, arrays, shapes, left_out = [], [], {}, []
    for name, column in _plain_columns(table):
        values = np.asarray(getattr(column, "unmasked", column))
        mask = np.broadcast_to(getattr(column, "mask", False), values.shape)
        array = None if values.dtype.kind in "cV" else to_array(values, mask)
        if array is None:
            left_out.append(name)
            continue
        info = getattr(column, "info", None)
        about = [getattr(info, "unit", None), getattr(info, "description", None)]
        about[1] = with_frame(about[1], _frame_of_component(table, name))
        about.append((getattr(info, "meta", None) or {}).get("ucd"))
        fields.append(described(name, array.type, *("" if x is None else str(x) for x in about)))
        arrays.append(array)
        if values.ndim > 1:
            shapes[name] = values.shape[1:]
    warn_left_out(source, left_out)
    return pa.table(arrays, schema=pa.schema(fields)), shapes


def to_array(values: Any, mask: Any) -> pa.Array | None:
    """Convert an array of shape (n_rows, ...), or give None if Arrow has no type for its cells.

    Text loses its padding, and is null where empty. Further axes become one list for each row.
    """
    flat, hidden = values.ravel(), np.ravel(mask)
    if flat.dtype.kind == "S":
        flat = np.strings.decode(flat, errors="replace")
    if flat.dtype.kind in "OT":
        array = _from_objects(np.where(hidden, None, flat.astype(object)))
        if array is not None and array.type == pa.null():
            array = array.cast(pa.string())
    else:
        # Arrow refuses big-endian numbers, which FITS has.
        array = pa.array(flat.astype(flat.dtype.newbyteorder("="), copy=False), mask=hidden)
    if isinstance(array, pa.ChunkedArray):
        array = array.cast(pa.large_string()).combine_chunks()
    if array is not None and is_text(array.type):
        array = pc.utf8_trim_whitespace(array)
        array = pc.if_else(pc.equal(array, ""), None, array)
    if array is None or values.ndim == 1:
        return array
    size = math.prod(values.shape[1:])
    return pa.FixedSizeListArray.from_arrays(array, size) if size else None


def _plain_columns(table: Any) -> Iterator[tuple[str, Any]]:
    """Yield the columns as arrays: a SkyCoord as `name.ra` and `name.dec`, a Time as its value."""
    for name, column in table.columns.items():
        if isinstance(column, np.ndarray):
            yield name, column
        elif components := getattr(column, "representation_component_names", None):
            for component in components:
                if (values := getattr(column, component)).unit != "":
                    yield f"{name}.{component}", values
        else:
            yield name, getattr(column, "value", np.zeros(len(table), "V1"))


def _frame_of_component(table: Any, name: str) -> Frame | None:
    frame: Any = getattr(table.columns.get(name.rpartition(".")[0]), "frame", None)
    equinox = getattr(frame, "equinox", None)
    return None if equinox is None else frame_of(frame.name, f"{equinox.jyear:.2f}")


def _from_polars(frame: Any) -> Table:
    if not hasattr(frame, "collect"):
        return in_memory(frame.to_arrow(), "the DataFrame")

    def parts(names: list[str]) -> Iterator[pa.Table]:
        return (part.to_arrow() for part in frame.select(names).collect_batches())

    return _lazy(frame.collect_schema().to_frame().to_arrow().schema, parts, "the LazyFrame")


def _from_partitions(frame: Any) -> Table:
    """Open a Dask DataFrame, or an LSDB catalogue, which also names its position."""

    def parts(names: list[str]) -> Iterator[pa.Table]:
        chosen = frame[[name for name in frame.columns if str(name) in names]]
        return (_from_pandas(part.compute()) for part in chosen.to_delayed())

    if library_of(frame) == "dask":
        return _lazy(_from_pandas(frame._meta).schema, parts, "the Dask DataFrame")
    about, schema = frame.hc_structure.catalog_info, _from_pandas(frame.meta).schema
    ucds = {about.ra_column: "pos.eq.ra;meta.main", about.dec_column: "pos.eq.dec;meta.main"}
    fields = [described(f.name, f.type, ucd=ucds.get(f.name, "")) for f in schema]
    return _lazy(pa.schema(fields), parts, f"the catalogue {about.catalog_name}")


def _from_pandas(frame: Any) -> pa.Table:
    source = "the DataFrame"
    check_columns(frame.shape[1], source)
    index = [
        (name, frame.index.get_level_values(level))
        for level, name in enumerate(frame.index.names)
        if name is not None and name not in frame.columns
    ]
    columns = [(str(name), _from_series(values)) for name, values in [*index, *frame.items()]]
    warn_left_out(source, [name for name, array in columns if array is None])
    kept = [(name, array) for name, array in columns if array is not None]
    return pa.table([array for _, array in kept], [name for name, _ in kept])


def _from_series(values: Any) -> pa.Array | None:
    if isinstance(values.dtype, np.dtype) and not values.dtype.isnative:
        values = values.to_numpy().astype(values.dtype.newbyteorder("="))
    if values.dtype.name == "category" and values.dtype.categories.inferred_type == "interval":
        values = values.map(str, na_action="ignore")  # the bins of `pandas.cut` are classes
    try:
        array = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        return _from_objects(np.where(values.isna(), None, values.to_numpy(object)))
    return _from_objects(values.to_numpy()) if array.type == pa.binary() else array


def _from_objects(cells: Any) -> pa.Array | None:
    """Convert Python objects. A mixture of numbers and text becomes text, which is exact."""
    cells = [cell.decode(errors="replace") if isinstance(cell, bytes) else cell for cell in cells]
    try:
        return pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        if not all(isinstance(cell, str | int | float | np.integer | None) for cell in cells):
            return None
        return pa.array([None if cell is None or cell != cell else str(cell) for cell in cells])
