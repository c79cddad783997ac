"""Computing an expression on a batch of rows, in a DuckDB that can reach nothing else."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lupi_catalogs.errors import CatalogError
from lupi_catalogs.recipe.cleaning import clean_column, to_floats
from lupi_catalogs.recipe.missing import Cleaning
from lupi_catalogs.tables.arrow_types import decoded, is_bytes, is_number
from lupi_catalogs.tables.cells import parse, parses, tidy


class Operand(NamedTuple):
    name: str
    is_defined: bool
    kind: pa.DataType
    as_numbers: bool = False


class Expression:
    """A translated expression, with the type of its result. Its SQL calls columns c0, c1, ..."""

    def __init__(self, text: str, find: Callable[[str], Operand]) -> None:
        from lupi_catalogs.recipe.expressions import translate

        columns = Operands(find)
        with _explained(text):
            self._text, self._sql, self._operands = text, translate(text, columns), columns.used
            if columns.sql_type(self._sql) == "HUGEINT":
                self._sql = f"CAST({self._sql} AS BIGINT)"
            self.kind: pa.DataType = _computed(columns.no_rows, self._sql).type

    def evaluate(
        self, batch: pa.RecordBatch, defined: dict[str, pa.Array], cleaning: Cleaning
    ) -> pa.Array:
        """Compute the expression from a table's columns and those already defined."""
        arrays = [(defined if each.is_defined else batch)[each.name] for each in self._operands]
        with _explained(self._text):
            values = _computed(_relation(self._operands, arrays, len(batch), cleaning), self._sql)
        # Text may spell integers in one batch and floats in the next.
        return values.cast(self.kind, safe=False)


class Operands:
    """Collects the columns that an expression uses while it is translated."""

    def __init__(self, find: Callable[[str], Operand]) -> None:
        self._find = find
        self.used: list[Operand] = []
        self.no_rows = _relation([], [], 0, Cleaning())

    def kind(self, name: str) -> pa.DataType:
        return self._find(name).kind

    def sql(self, name: str, as_numbers: bool = False) -> str:
        """Give the SQL for a column, or for the numbers that its text spells."""
        operand = self._find(name)._replace(as_numbers=as_numbers)
        if operand not in self.used:
            self.used.append(operand)
            empty = [pa.array([], each.kind) for each in self.used]
            self.no_rows = _relation(self.used, empty, 0, Cleaning())
        return f"c{self.used.index(operand)}"

    def sql_type(self, sql: str) -> str:
        return str(self.no_rows.project(sql).types[0])


def _relation(
    operands: list[Operand], arrays: list[pa.Array], rows: int, cleaning: Cleaning
) -> Any:
    columns = {"row": pa.nulls(rows, pa.bool_())}  # a constant needs the number of rows
    for place, (operand, array) in enumerate(zip(operands, arrays, strict=True)):
        values = pc.utf8_rtrim(array.cast(pa.string()), "\0") if is_bytes(array.type) else array
        values = _numbers(values, operand.name) if operand.as_numbers else values
        columns[f"c{place}"] = _with_nulls(values, operand.name, cleaning)
    return _database(os.getpid(), threading.get_ident()).from_arrow(pa.table(columns))


def _computed(relation: Any, sql: str) -> pa.Array:
    values = pa.table(relation.project(sql))[0].combine_chunks()
    if pa.types.is_decimal(values.type):
        values = values.cast(pa.float64() if values.type.scale else pa.string())
    if pa.types.is_floating(values.type):
        return pc.if_else(pc.is_finite(values), values, None)
    return values


@contextmanager
def _explained(expression: str) -> Iterator[None]:
    """Turn DuckDB's errors into one sentence, with a remedy where there is one."""
    import duckdb

    try:
        yield
    except (duckdb.Error, pa.ArrowInvalid) as error:
        cause = str(error).splitlines()[0].rpartition("Error: ")[2].partition(". ")[0]
        if "INT128" in cause or "Overflow" in cause:
            cause = "the result is too large for an integer; CAST a part of it AS FLOAT"
        elif "VARCHAR" in cause:
            cause += "; text becomes numbers with CAST(name AS FLOAT), or AS INT."
        raise CatalogError(f"cannot compute {expression}: {cause}") from None


def _numbers(text: pa.Array, name: str) -> pa.Array:
    """Read text as numbers: as integers if all are, so that IDs compare exactly."""
    cells = tidy(decoded(text))
    for kind in (pa.int64(), pa.uint64()):
        if len(cells) and parses(cells, kind):
            return parse(cells, kind)
    return pa.array(to_floats(cells, name))


def _with_nulls(array: pa.Array, name: str, cleaning: Cleaning) -> pa.Array:
    """Make bad values NULL. Integers stay integers, so that IDs and flags stay exact."""
    array = decoded(array)
    if pa.types.is_integer(array.type) and array.type != pa.uint64():
        array = array.cast(pa.int64())
    elif array.type == pa.float16() or pa.types.is_null(array.type):
        array = array.cast(pa.float64())
    if not is_number(array.type):
        return array
    bad = np.isnan(clean_column(array, name, cleaning))
    return pc.if_else(bad, None, array) if bad.any() else array


@cache
def _database(process: int, thread: int) -> Any:
    """A connection that can reach no file, network or setting. Each thread needs its own."""
    import duckdb

    locked = {
        "enable_external_access": False,
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "threads": 1,
        "memory_limit": "512MB",
        "lock_configuration": True,
    }
    return duckdb.connect(config=locked)  # type: ignore[arg-type]
