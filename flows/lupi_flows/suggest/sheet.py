"""The sheet that a user fills in: each row's names, an empty answer, its values and the guess."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lupi_catalogs import Table, open_table
from lupi_catalogs.tables.angles import sky_link, sky_positions
from lupi_catalogs.tables.arrow_types import matrix
from lupi_catalogs.tables.fields import described
from lupi_flows.intake.recipes import ROW
from lupi_flows.intake.sheets import AMONG, ANSWER, DRAWN
from lupi_flows.predict.labelling import Labelling
from lupi_flows.suggest.candidates import PREDICTED

_SKY, _GUESS = "sky", "guess"
_MOST_INPUTS = 12
_LEFT_OUT = ("uncertain", "unusable", "reason", "trained_on")

Column = tuple[pa.Field, Any]


class Sheet(NamedTuple):
    """`view` tells the page which columns to show, and each row's ID and position."""

    table: pa.Table
    view: dict[str, Any]


def sheet_of(
    rows: pa.Table, drawn: Sequence[str], among: int, labelling: Labelling, source: Table
) -> Sheet:
    model, predicted = labelling.model, rows[PREDICTED].combine_chunks()
    columns = [(field, predicted.field(field.name)) for field in labelling.schema]
    first = labelling.schema.get_field_index(model.target.fields(model.recipe)[0].name)
    # Without an ID the predictions begin with the row's number, which the sheet always has.
    given, width = list(map(_set_apart, columns[:first])), len(labelling.key) or 1
    key, carried = given[:width], given[width:]
    guessed = [
        (field.with_name(_GUESS) if field.name == "label" else field, values)
        for field, values in columns[first:]
        if field.name not in _LEFT_OUT
    ]
    positions = _positions(columns, source)
    names = [(described(ROW, pa.int64(), "", "Row of the input, from 0", "meta.record"), rows[ROW])]
    names += key if labelling.id else []
    blank = [(described(ANSWER, pa.string(), "", "Yours to fill in"), pa.nulls(len(rows)))]
    if source.position:
        links = list(map(sky_link, positions))
        blank.append((described(_SKY, pa.string(), "", "A sky viewer", "meta.ref.url"), links))
    design = [
        (described(DRAWN, pa.string(), "", "How the row was drawn"), drawn),
        (described(AMONG, pa.int64(), "", "Unlabelled rows in the table"), [among] * len(rows)),
    ]
    taken = {field.name.lower() for field, _ in (*names, *blank, *carried, *design, *guessed)}
    values = carried + [c for c in _main_inputs(rows, labelling) if c[0].name.lower() not in taken]
    fields, arrays = zip(*names, *blank, *values, *design, *guessed, strict=True)
    start = len(names) + len(blank)
    view = {
        "ids": pc.binary_join_element_wise(*(c.cast(pa.string()) for _, c in key), ",").tolist(),
        "positions": positions,
        "shown": list(range(start, start + len(values))),
        "guessed": list(range(len(fields) - len(guessed), len(fields))),
    }
    return Sheet(pa.table(list(arrays), schema=pa.schema(fields)), view)


def _set_apart(column: Column) -> Column:
    field, values = column
    clashes = field.name.lower() in (ROW, ANSWER, DRAWN, AMONG, _SKY, _GUESS)
    return field.with_name(f"input_{field.name}") if clashes else field, values


def _positions(columns: list[Column], source: Table) -> list[Any]:
    if not source.position:
        return [None] * len(columns[0][1])
    named = {field.name: values for field, values in columns}
    schema = pa.schema([source.schema.field(name) for name in source.position])
    return sky_positions(
        open_table(pa.table([named[name] for name in source.position], schema=schema))
    )


def _main_inputs(rows: pa.Table, labelling: Labelling) -> list[Column]:
    """Give the inputs that matter most to the model, in their own order."""
    names, portrait = labelling.model.recipe.input_names, labelling.model.portrait
    relevances = np.array(portrait.relevances if portrait else [0] * len(names))
    values = matrix(rows["features"])
    return [
        (
            described(names[n], pa.float64(), "", "An input"),
            pa.array(values[:, n], from_pandas=True),
        )
        for n in np.sort(np.argsort(-relevances, kind="stable")[:_MOST_INPUTS])
    ]
