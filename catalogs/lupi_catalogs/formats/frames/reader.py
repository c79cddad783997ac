"""Tables that Python holds: those of Arrow, pandas, polars, astropy, NumPy, Dask and LSDB."""

import math
import sys
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lupi_catalogs.errors import CatalogError
from lupi_catalogs.formats.streams import File
from lupi_catalogs.formats.unpacking import Shape, Unpacking, even_shapes
from lupi_catalogs.tables.arrow_types import decoded_type, is_text
from lupi_catalogs.tables.fields import described
from lupi_catalogs.tables.limits import check_columns
from lupi_catalogs.tables.names import require_distinct
from lupi_catalogs.tables.sky_frames import Frame, frame_of, with_frame
from lupi_catalogs.tables.table import ROLES_NOTE, Roles, Table, warn_left_out

_FRAMES = {
    "pandas": ["DataFrame"],
    "polars": ["DataFrame", "LazyFrame"],
    "dask.dataframe": ["DataFrame"],
    "lsdb": ["Catalog", "MarginCatalog"],
}


class MemoryTable(Table):
    """A table that was given in memory, or whose format can only be read whole."""

    def __init__(
        self,
        rows: pa.Table,
        source: str,
        files: Sequence[str] = (),
        shapes: Mapping[str, Shape] | None = None,
    ) -> None:
        require_distinct(rows.column_names, source)
        self._rows = rows
        self._unpacking = Unpacking(rows.schema, {**even_shapes(rows), **(shapes or {})}, source)
        super().__init__(source, self.schema.names, files)

    @property
    def schema(self) -> pa.Schema:
        return self._unpacking.schema

    def _read(self, columns: list[str], batch_rows: int) -> Iterator[pa.RecordBatch]:
        for batch in self._rows.select(self._unpacking.needs(columns)).to_batches(batch_rows):
            yield self._unpacking.unpack(batch, columns)


class LazyTable(MemoryTable):
    """A frame that is computed as it is read: a part at a time, and only the columns needed."""

    def __init__(
        self, schema: pa.Schema, source: str, parts: Callable[[list[str]], Iterable[pa.Table]]
    ) -> None:
        # An empty frame cannot show what its columns of objects hold, which is usually text.
        kinds = (pa.string() if kind == pa.null() else decoded_type(kind) for kind in schema.types)
        super().__init__(pa.schema(map(pa.Field.with_type, schema, kinds)).empty_table(), source)
        self._parts = parts

    def _read(self, columns: list[str], batch_rows: int) -> Iterator[pa.RecordBatch]:
        wanted = self._rows.select(self._unpacking.needs(columns)).schema
        for part in self._parts(wanted.names):
            for batch in part.select(wanted.names).cast(wanted).to_batches(batch_rows):
                yield self._unpacking.unpack(batch, columns)


class ChunkedTable(Table):
    """A file of any size, whose library gives an astropy table for each run of rows."""

    def __init__(self, file: File) -> None:
        self._file = file
        first = from_astropy(next(self._chunks()), file.name)
        self._schema, self.roles = first.schema, first.roles
        super().__init__(file.name, first.columns, [str(file.path)])

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    @abstractmethod
    def _chunks(self) -> Iterator[Any]:
        """Yield astropy tables with the same columns: at least one, even if it is empty."""

    def _read(self, columns: list[str], batch_rows: int) -> Iterator[pa.RecordBatch]:
        schema = pa.schema([self._schema.field(name) for name in columns])
        stems = {*columns, *(name.rpartition("[")[0] for name in columns)}
        for chunk in self._chunks():
            # A column needs its mask, `name.mask`, and `pos.ra` needs the SkyCoord `pos`.
            related = stems | {f"{s}.mask" for s in stems} | {s.rpartition(".")[0] for s in stems}
            chunk.keep_columns(related.intersection(chunk.colnames))
            for batch in from_astropy(chunk, self.source).batches(columns, batch_rows):
                yield batch.cast(schema)


def library_of(table: Any) -> str | None:
    """Name the library of a data frame. One that is not loaded cannot have made it."""
    for module, kinds in _FRAMES.items():
        if any(isinstance(table, getattr(sys.modules.get(module), kind, ())) for kind in kinds):
            return module.partition(".")[0]
    return None


def open_object(table: Any) -> Table:
    """Open any table of Python's."""
    if isinstance(table, pa.Table | pa.RecordBatch):
        return MemoryTable(pa.table(table), "the Arrow table")
    if (library := library_of(table)) == "pandas":
        return MemoryTable(_from_pandas(table), "the DataFrame")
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


def from_astropy(table: Any, source: str, files: Sequence[str] = ()) -> MemoryTable:
    """Convert an astropy table, with its masks, units, descriptions, UCDs and coordinates."""
    rows, shapes = to_arrow(table, source)
    converted = MemoryTable(rows, source, files, shapes)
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
        shapes[name] = values.shape[1:]
    warn_left_out(source, left_out)
    shapes = {name: shape for name, shape in shapes.items() if shape}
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


def _from_polars(frame: Any) -> MemoryTable:
    if not hasattr(frame, "collect"):
        return MemoryTable(frame.to_arrow(), "the DataFrame")

    def parts(names: list[str]) -> Iterator[pa.Table]:
        return (part.to_arrow() for part in frame.select(names).collect_batches())

    return LazyTable(frame.collect_schema().to_frame().to_arrow().schema, "the LazyFrame", parts)


def _from_partitions(frame: Any) -> LazyTable:
    """Open a Dask DataFrame, or an LSDB catalogue, which also names its position."""

    def parts(names: list[str]) -> Iterator[pa.Table]:
        chosen = frame[[name for name in frame.columns if str(name) in names]]
        return (_from_pandas(part.compute()) for part in chosen.to_delayed())

    if library_of(frame) == "dask":
        return LazyTable(_from_pandas(frame._meta).schema, "the Dask DataFrame", parts)
    about, schema = frame.hc_structure.catalog_info, _from_pandas(frame.meta).schema
    ucds = {about.ra_column: "pos.eq.ra;meta.main", about.dec_column: "pos.eq.dec;meta.main"}
    fields = [described(f.name, f.type, ucd=ucds.get(f.name, "")) for f in schema]
    return LazyTable(pa.schema(fields), f"the catalogue {about.catalog_name}", parts)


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
