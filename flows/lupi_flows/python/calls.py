"""Between Python calls and the stages: tables go out as they came in."""

import sys
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from lupi_catalogs import ReadOptions, open_table, to_astropy, to_pandas
from lupi_catalogs.formats.frames.reader import library_of
from lupi_catalogs.tables.fields import described
from lupi_catalogs.tables.table import ROLES_NOTE, read_whole
from lupi_flows.errors import LupiError
from lupi_flows.predict.settings import PredictSettings

if TYPE_CHECKING:
    from distributed import Client

    from lupi_core.protocol.variant import Variant


def like_input(
    table: Any, output: pa.Table, simulated: bool, rows: Any = None, **notes: Any
) -> Any:
    """Convert an output to the kind of table that went in, noting if it is simulated.

    A DataFrame takes the input's index at `rows`, which by default are the output's column `row`.
    """
    notes |= {"simulated": True} if simulated else {}
    library = library_of(table)
    if library == "polars":
        return sys.modules["polars"].from_arrow(output)
    if library is None:
        converted = to_astropy(output)
        converted.meta.update(notes)
        return converted
    frame = to_pandas(output)
    frame.attrs.update(notes)
    if library == "pandas" and (rows is not None or "row" in frame):
        frame.index = table.index[frame["row"] if rows is None else rows]
    return frame


def like_input_now(table: Any) -> Callable[[pa.Table, bool], Any]:
    """Give `like_input` for later use, by when a DataFrame may have been sorted or cut in place."""
    return partial(like_input, table.iloc[:, :0].copy() if library_of(table) == "pandas" else table)


def whole_table(path: Any, reading: ReadOptions) -> Any:
    table = open_table(path, reading)
    whole = to_astropy(read_whole(table, table.columns))
    if table.roles:
        whole.meta[ROLES_NOTE] = table.roles.model_dump_json()
    return whole


def labelled_table(
    model: Any, table: Any, settings: PredictSettings, client: "Client | None"
) -> Any:
    from lupi_flows.predict.stage import predict_in_memory

    output, rows, found = predict_in_memory(model, table, settings, client)
    return like_input(table, output, found.simulated, rows)


def shares_table(model: Any, table: Any, settings: PredictSettings, client: "Client | None") -> Any:
    from lupi_flows.model.opening import open_model
    from lupi_flows.predict.stage import forecast_table

    opened = open_model(model)
    if not (opened.labeller.classes or settings.bins):
        raise LupiError("a quantity has no classes; give the edges of its ranges as bins")
    found, simulated = forecast_table(opened, table, settings, client)
    if not found.shares:
        raise LupiError(found.difference or "none of the rows is usable, so there are no shares")
    classes = pa.array(opened.labeller.classes or list(found.shares))
    about = {
        "share": "Estimated share of the usable rows",
        "low": "Lower end of its 95% interval",
        "high": "Upper end of its 95% interval",
    }
    numbers = [described(name, pa.float64(), "", text) for name, text in about.items()]
    columns = [[getattr(each, name) for each in found.shares.values()] for name in about]
    schema = pa.schema([pa.field("class", classes.type), *numbers])
    return like_input(table, pa.table([classes, *columns], schema=schema), simulated)


def split_variants(variants: Any) -> tuple[list[str] | None, list["Variant"]]:
    """Tell the names of built-in variants from a user's own, which may be bare estimators."""
    from lupi_core.protocol.variant import Variant

    if isinstance(variants, str) or not isinstance(variants, Iterable | None):
        variants = [variants]
    items = (
        variants.items() if isinstance(variants, Mapping) else [(None, v) for v in variants or []]
    )
    names, own = [], []
    for name, item in items:
        if isinstance(item, str):
            names.append(item)
        elif isinstance(item, Variant):
            own.append(item.renamed(name or item.name))
        else:
            try:
                own.append(Variant.of(item, name))
            except (TypeError, ValueError) as error:
                raise LupiError(str(error)) from None
    return names or None, own
