"""Turning stored columns into plain ones: arrays become `name[i]`, and masks become nulls."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lupi_catalogs.errors import CatalogError
from lupi_catalogs.tables.arrow_types import decoded_type
from lupi_catalogs.tables.limits import MAX_ARRAY_ELEMENTS, MAX_COLUMNS

Shape = tuple[int, ...]

_MASK = ".mask"


class Unpacking:
    """The columns that a user sees, and how each comes from those that are stored.

    A boolean `NAME.mask` beside `NAME` is its mask, as astropy has it. `shapes` are those of the
    array columns whose type does not give one.
    """

    def __init__(self, stored: pa.Schema, shapes: Mapping[str, Shape], source: str) -> None:
        self.source = source
        self._masked = {
            field.name.removesuffix(_MASK)
            for field in stored
            if field.name.endswith(_MASK)
            and _element_type(field.type) == pa.bool_()
            and field.name.removesuffix(_MASK) in stored.names
        }
        self._origins: dict[str, tuple[str, int | None]] = {}  # the stored column, and the element
        self._sizes: dict[str, int] = {}  # of the stored columns' cells
        self._plans: dict[tuple[str, ...], tuple[pa.Schema, dict[str, list[pa.Field]]]] = {}
        fields: list[pa.Field] = []
        for field in stored:
            if field.name.endswith(_MASK) and field.name.removesuffix(_MASK) in self._masked:
                continue
            shape = shapes.get(field.name) or _fixed_shape(field.type)
            self._sizes[field.name] = size = math.prod(shape)
            room = (
                MAX_COLUMNS - len(fields) - len(stored)
            )  # spectra come with errors, masks and more
            if shape and 0 < size <= min(MAX_ARRAY_ELEMENTS, room):
                for element, index in enumerate(np.ndindex(shape)):
                    name = f"{field.name}[{','.join(map(str, index))}]"
                    fields.append(pa.field(name, _element_type(field.type), True, field.metadata))
                    self._origins[name] = (field.name, element)
            else:
                fields.append(pa.field(field.name, decoded_type(field.type), True, field.metadata))
                self._origins[field.name] = (field.name, None)
        self.schema = pa.schema(fields, stored.metadata)

    def needs(self, columns: Sequence[str]) -> list[str]:
        stems = list(self._plan(columns)[1])
        return stems + [stem + _MASK for stem in stems if stem in self._masked]

    def width(self, columns: Sequence[str]) -> int:
        """Count the values that must be read in each row to make some columns."""
        return sum(self._sizes.get(name, 1) for name in self.needs(columns))

    def _plan(self, columns: Sequence[str]) -> tuple[pa.Schema, dict[str, list[pa.Field]]]:
        """Give the columns' schema, and their fields by the stored column that they come from."""
        if (key := tuple(columns)) not in self._plans:
            schema, wanted = pa.schema(map(self.schema.field, columns)), defaultdict(list)
            for name, field in zip(columns, schema, strict=True):
                wanted[self._origins[name][0]].append(field)
            self._plans[key] = schema, wanted
        return self._plans[key]

    def unpack(self, stored: pa.RecordBatch, columns: Sequence[str]) -> pa.RecordBatch:
        if not columns:
            return stored.select([])
        schema, wanted = self._plan(columns)
        if (stored := stored.replace_schema_metadata()).schema.equals(schema, check_metadata=True):
            return stored  # as most are, which matters with thousands of files
        made: dict[str, pa.Array] = {}
        for stem, own in wanted.items():
            values = self._values(stored, stem, own)
            made |= {f.name: values.slice(n * len(stored), len(stored)) for n, f in enumerate(own)}
        return pa.record_batch([made[name] for name in columns], schema)

    def _values(self, stored: pa.RecordBatch, stem: str, fields: list[pa.Field]) -> pa.Array:
        """Give the columns that come from one that is stored, end to end."""
        elements, kind = [self._origins[field.name][1] for field in fields], fields[0].type
        values = self._elements(stored[stem], stem, elements)
        if values.type != kind:
            values = values.cast(kind)
        if stem not in self._masked:
            return values
        mask = self._elements(stored[stem + _MASK], stem, elements)
        if is_list(kind) and is_list(mask.type) and not values.null_count + mask.null_count:
            hidden = pc.if_else(mask.flatten(), None, values.flatten())
            ends = np.append(0, np.cumsum(pc.list_value_length(values)))
            return pa.LargeListArray.from_arrays(ends, hidden).cast(kind)
        return (
            pc.if_else(mask, pa.scalar(None, kind), values) if mask.type == pa.bool_() else values
        )

    def _elements(self, arrays: pa.Array, name: str, elements: list[Any]) -> pa.Array:
        if elements[0] is None or not is_list(arrays.type):
            return pa.concat_arrays([arrays] * len(elements)) if elements[1:] else arrays
        size = self._sizes[name]
        present = np.asarray(pc.list_value_length(arrays).fill_null(0)) > 0
        values = pc.list_flatten(arrays, recursive=True)
        uneven = not pa.types.is_fixed_size_list(arrays.type) and _length(arrays) not in (0, size)
        if uneven or len(values) != size * present.sum():
            raise CatalogError(
                f"column {name} of {self.source} begins with arrays of {size} values, but "
                "later ones differ; pad them to one length, or leave the column out"
            )
        places = np.add.outer(elements, (present.cumsum() - 1) * size).ravel()
        absent = None if present.all() else np.tile(~present, len(elements))
        return values.take(pa.array(places, mask=absent))


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def plain_lists(schema: pa.Schema) -> list[str]:
    """Name the columns of lists whose type does not fix their length, as pandas writes arrays."""
    return [
        field.name
        for field in schema
        if isinstance(field.type, pa.ListType | pa.LargeListType)
        and not pa.types.is_nested(field.type.value_type)
    ]


def even_shapes(rows: pa.RecordBatch | pa.Table) -> dict[str, Shape]:
    """Give the shape of each column of plain lists that all have one length in these rows."""
    lengths = {name: _length(rows[name]) for name in plain_lists(rows.schema)}
    return {name: (length,) for name, length in lengths.items() if length}


def _length(lists: pa.Array) -> int | None:
    """Give the one length of the lists that are not empty, or None if they have several."""
    lengths = set(pc.list_value_length(lists).unique().to_pylist()) - {None, 0}
    return None if len(lengths) > 1 else max(lengths, default=0)


def _fixed_shape(kind: pa.DataType) -> Shape:
    shape = []
    while pa.types.is_fixed_size_list(kind):
        shape.append(kind.list_size)
        kind = kind.value_type
    return () if pa.types.is_nested(kind) else tuple(shape)


def _element_type(kind: pa.DataType) -> pa.DataType:
    return _element_type(kind.value_type) if is_list(kind) else decoded_type(kind)
