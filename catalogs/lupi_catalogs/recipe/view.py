"""A table's columns as a recipe makes them, one batch at a time."""

from collections.abc import Collection, Iterable

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lupi_catalogs.errors import CatalogError
from lupi_catalogs.formats.unpacking import is_list
from lupi_catalogs.recipe.cleaning import clean_column, to_floats
from lupi_catalogs.recipe.computing import Expression, Operand
from lupi_catalogs.recipe.missing import Cleaning
from lupi_catalogs.recipe.recipe import Recipe
from lupi_catalogs.recipe.units import factor_between, unit_of
from lupi_catalogs.tables.arrow_types import decoded_type, is_bytes, matrix_column
from lupi_catalogs.tables.fields import described
from lupi_catalogs.tables.ids import joined_key, key_columns
from lupi_catalogs.tables.names import elements_of, find_column, resolve_column

MAX_DEFINITIONS = 1_000
_MAX_DEPTH = 30


class View:
    """Chosen columns of a table, stored or defined, for the rows that a recipe's filter keeps.

    It holds no data, and so can be sent to a worker. `source` names the table in messages.

    Attributes
    ----------
    inputs : list of str
        The table's columns that `apply` needs.
    cleaning : Cleaning
        The recipe's, extended to the columns that stand in for those of the training table.
    factors : dict of str to float
        What `apply` multiplies a stored column by, to give it the unit that it had in training.
    """

    def __init__(self, schema: pa.Schema, source: str, recipe: Recipe) -> None:
        if len(recipe.define) > MAX_DEFINITIONS:
            raise CatalogError(f"there are more definitions than the limit of {MAX_DEFINITIONS:,}")
        self._schema, self._source, self._where = schema, source, recipe.where or ""
        self._names, self._privileged = schema.names, set(map(str.lower, recipe.privileged))
        self._arrays: dict[str, list[str]] = {}  # the elements of those asked for whole
        self.cleaning = recipe.cleaning.model_copy(update={"columns": {**recipe.cleaning.columns}})
        self.factors: dict[str, float] = {}
        self._operands: dict[str, list[Operand]] = {}  # of each definition
        derived = {n: sql for n, sql in recipe.derive.items() if not find_column(n, schema.names)}
        self._definitions = {
            name: sql for name, sql in derived.items() if not find_column(name, list(recipe.define))
        } | recipe.define
        self._offered = list(recipe.define)  # in messages; a derived column may be out of reach
        self._fields: dict[str, pa.Field] = {}  # the columns asked for
        self._steps: dict[str, Expression] = {}  # in an order in which they can be computed
        self._keys: dict[str, list[str]] = {}  # each is asked for after its parts
        self.inputs: list[str] = []
        self._filter = self._compile(recipe.where, ()) if recipe.where else None
        if self._filter and self._filter.kind != pa.bool_():
            raise CatalogError(f"--where must be a condition, as in x < 17.7, not {recipe.where}")

    def has(self, name: str) -> bool:
        found = (
            self.is_defined(part) or find_column(part, self._names) for part in self.parts(name)
        )
        return all(found) or self.is_array(name)

    def is_array(self, name: str) -> bool:
        """Say whether a name is that of a privileged array, which `apply` gives as lists."""
        if name.lower() not in self._privileged or self.is_defined(name):
            return False
        if stored := find_column(name, self._names):
            return is_list(self._schema.field(stored).type)
        return bool(elements_of(name, self._names))

    def parts(self, name: str) -> list[str]:
        """Give the columns of a key such as BRICKID,OBJID. Any other name is its own one part."""
        parts = key_columns(name, [*self._names, *self._definitions])
        return [name] if "(" in name else parts  # an expression, such as power(x, 2)

    def is_defined(self, name: str) -> bool:
        return find_column(name, list(self._definitions)) is not None

    def add(self, name: str) -> str:
        """Have `apply` give a column, and return its name as it is spelled there."""
        if len(parts := self.parts(name)) > 1:
            name = ",".join(parts := [self.add(part) for part in parts])
            self._keys[name], self._fields[name] = parts, pa.field(name, pa.string())
            return name
        if self.is_array(name) and (elements := elements_of(name, self._names)):
            name, kind = elements[0][:-3], pa.list_(pa.float64(), len(elements))
            self._arrays[name], self._fields[name] = elements, pa.field(name, kind)
            self.inputs[:] = dict.fromkeys([*self.inputs, *elements])
            return name
        name, defined = self._locate(name, ())
        if defined:
            field = described(name, self._steps[name].kind, "", self._definitions[name])
        else:
            field = self._schema.field(name)
            self._match_unit(name, name)
        self._fields[name] = field
        return name

    def field(self, name: str) -> pa.Field:
        return self._fields[name]

    def stored_field(self, name: str) -> pa.Field:
        return self._schema.field(name)

    def sources(self, name: str, stop_at: Collection[str] = ()) -> list[str]:
        """Give the stored columns behind one that was added, going no deeper than `stop_at`."""
        if name in stop_at or name not in self._steps:
            return [name]
        found: dict[str, None] = {}
        for each in dict.fromkeys(self._operands.get(name, [])):
            behind = self.sources(each.name, stop_at) if each.is_defined else [each.name]
            found |= dict.fromkeys(behind)
        return list(found)

    @property
    def definitions_used(self) -> list[str]:
        return list(self._steps)

    @property
    def bounds(self) -> list[tuple[str, float, float]]:
        """Stored columns, each with two numbers between which it lies in every row that is kept."""
        if not self._where:
            return []
        from lupi_catalogs.recipe.expressions import bounds

        found = (each for each in bounds(self._where) if not self.is_defined(each[0]))
        stored = ((self._locate(name, ())[0], low, high) for name, low, high in found)
        return [each for each in stored if each[0] not in self.factors]

    def check_ranges(self, cleaning: Cleaning, known: Iterable[str]) -> None:
        """Refuse a new range that names no column, since it would silently clean nothing."""
        for name in cleaning.ranges:
            if not self.has(name) and not find_column(name, list(known)):
                try:
                    resolve_column(name, [*self._names, *self._offered], self._source)
                except CatalogError as error:
                    raise CatalogError(f"--range cannot apply: {error}") from None

    def apply(self, batch: pa.RecordBatch) -> tuple[pa.RecordBatch, NDArray[np.int64]]:
        """Return the added columns of the rows that are kept, and those rows' places."""
        defined: dict[str, pa.Array] = {}
        converted = self._converted(batch)
        for name, step in self._steps.items():
            cleaning = self.cleaning.for_expression(self._definitions[name])
            defined[name] = step.evaluate(
                converted if self._converts(name) else batch, defined, cleaning
            )
        columns: dict[str, pa.Array] = {}
        for name in self._fields:
            if name in self._keys:
                parts = pa.record_batch({part: columns[part] for part in self._keys[name]})
                columns[name] = joined_key(parts, self.cleaning.sentinels)
            elif name in self._arrays:
                pixels = np.array([to_floats(batch[each], each) for each in self._arrays[name]])
                columns[name] = matrix_column(pixels.T)
            else:
                columns[name] = defined[name] if name in defined else converted[name]
        chosen = pa.record_batch(columns)
        if self._filter is None:
            return chosen, np.arange(batch.num_rows)
        cleaning = self.cleaning.for_expression(self._where)
        kept = self._filter.evaluate(batch, defined, cleaning).fill_null(False)
        return chosen.filter(kept), np.flatnonzero(kept.to_numpy(zero_copy_only=False))

    def _converted(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        for name, factor in self.factors.items():
            # Codes are in no unit, and ranges are in the model's.
            cleaning = self.cleaning.model_copy(update={"ranges": {}})
            column = pa.array(clean_column(batch[name], name, cleaning) * factor, from_pandas=True)
            batch = batch.set_column(batch.schema.get_field_index(name), name, column)
        return batch

    def _renames(self, name: str) -> bool:
        return find_column(self._definitions[name].strip(' "'), self._names) is not None

    def _converts(self, name: str) -> bool:
        return name not in self.cleaning.unconverted or self._renames(name)

    def _match_unit(self, stored: str, trained: str) -> None:
        """Convert a stored column to the unit that the column `trained` had, if both state one."""
        known, unit = self.cleaning.raw_column(trained), unit_of(self._schema.field(stored))
        if not (known and known.unit and unit):
            return
        if (factor := factor_between(unit, known.unit)) is None:
            raise CatalogError(
                f"{stored} is in {unit}, but the model was trained on {trained} in {known.unit}; "
                f"convert it yourself, as in --define '{trained}={stored} * 1'"
            )
        if factor != 1:
            self.factors[stored] = factor

    def _inherit_codes(self, stored: str, within: tuple[str, ...]) -> None:
        """Give a column that training never saw the codes of those that it stands in for."""
        whole = pa.types.is_integer(self._schema.field(stored).type)
        for name in (stored, *reversed(within)):
            if self.cleaning.raw_column(stored):
                return
            if inherited := self.cleaning.standing_in(name, whole):
                self.cleaning.columns[stored] = inherited

    def _locate(self, name: str, within: tuple[str, ...]) -> tuple[str, bool]:
        """Find a name among the definitions, or else in the table; say which it was."""
        defined = find_column(name, list(self._definitions))
        if defined != name and name in self._names:
            defined = None  # the exact spelling wins, so that defining M_r does not hide m_r
        # In its own definition, as in mag_r = mag_r - extinction_r, a name is the table's column.
        if defined is None or within[-1:] == (defined,):
            others = [other for other in self._offered if other != defined]
            stored = find_column(name, self._names) or self._suggest(name, others, within)
            if stored not in self.inputs:
                self.inputs.append(stored)
            self._inherit_codes(stored, within)
            return stored, False
        if defined in within:
            raise CatalogError(f"{defined} and {within[-1]} are defined in terms of each other")
        if len(within) > _MAX_DEPTH:
            raise CatalogError(f"definitions may build on each other only {_MAX_DEPTH} deep")
        if defined not in self._steps:
            self._steps[defined] = self._compile(self._definitions[defined], (*within, defined))
        return defined, True

    def _suggest(self, name: str, others: list[str], within: tuple[str, ...]) -> str:
        try:
            return resolve_column(name, [*self._names, *others], self._source)
        except CatalogError as error:
            if not within and any(sign in name for sign in "+-*/("):
                raise CatalogError(f"{error} To compute one, add --define 'NAME={name}'") from None
            if not within:
                raise
            outer = within[-1]
            message = f"{outer} is {self._definitions[outer]}, but {error}"
            if find_column(outer, self._names):
                message += f" To use the table's own {outer}, add --define '{outer}={outer}'"
            elif outer not in self._offered:
                message += f" That is the survey's formula; give yours with --define '{outer}=...'"
            raise CatalogError(message) from None

    def _compile(self, text: str, within: tuple[str, ...]) -> Expression:
        def find(name: str) -> Operand:
            found, defined = self._locate(name, within)
            kind = self._steps[found].kind if defined else self._schema.field(found).type
            if within and not defined and self._converts(within[-1]):
                renamed = self._renames(within[-1]) and self.cleaning.raw_column(within[-1])
                self._match_unit(found, within[-1] if renamed else found)
                kind = pa.float64() if found in self.factors else kind
            operand = Operand(found, defined, pa.string() if is_bytes(kind) else decoded_type(kind))
            self._operands.setdefault(within[-1] if within else "", []).append(operand)
            return operand

        return Expression(text, find)
