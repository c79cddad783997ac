"""Where a table keeps what a model needs, and what the output holds."""

from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from lupi_catalogs import IMAGING_FEATURES, CatalogError, Cleaning, Table, exact_ids, imaging_inputs
from lupi_core import Labeller, ModelFileError, load_model
from lupi_flows.errors import LupiError
from lupi_flows.predict.settings import PredictSettings

ROW = "row"
_USUAL_IDS = ("dr7objid", "objid", "id", "name")


class Layout(NamedTuple):
    """Columns as the table spells them."""

    features: list[str | None]  # None where a feature is derived from `raw`
    raw: list[str]
    id: str | None
    position: list[str]
    cleaning: Cleaning
    uncertain_below: float

    @property
    def columns(self) -> list[str]:
        return list(
            dict.fromkeys(filter(None, [*self.features, *self.raw, self.id, *self.position]))
        )


def open_labeller(path: str | Path) -> Labeller:
    try:
        model = load_model(path)
    except FileNotFoundError:
        raise LupiError(f"{path} does not exist") from None
    except ModelFileError as error:
        raise LupiError(str(error)) from None
    if not isinstance(model, Labeller):
        raise LupiError(
            f"{path} holds a bare {type(model).__name__}, which knows no column names; "
            "use a study's model.lupi, or open this one with lupi_core.load_model"
        )
    return model


def find_layout(model: Labeller, table: Table, settings: PredictSettings) -> Layout:
    present = {name.lower() for name in table.columns}

    def find(name: str | None) -> str | None:
        return table.resolve([name])[0] if name and name.lower() in present else None

    features = [find(name) for name in model.features]
    raw: list[str] = []
    for name in (name for name, found in zip(model.features, features, strict=True) if not found):
        inputs = imaging_inputs(name) if name in IMAGING_FEATURES else (name,)
        try:
            raw += table.resolve(inputs)
        except CatalogError as error:
            source = f" (or {', '.join(inputs)} to derive it from)" if inputs != (name,) else ""
            raise LupiError(f"the model needs {name}{source}, but {error}") from None

    likely = (table.roles.id if table.roles else None, model.origin["id"], *_USUAL_IDS)
    identity = find(settings.id) if settings.id else next(filter(None, map(find, likely)), None)
    if settings.id and settings.id != ROW:
        table.resolve([settings.id])
    cleaning = Cleaning.model_validate(model.origin["cleaning"]).joined_with(settings.cleaning)
    position = [name for name in map(find, ("ra", "dec")) if name and name != identity]
    return Layout(features, raw, identity, position, cleaning, settings.uncertain_below)


def output_schema(model: Labeller, table: Table, layout: Layout) -> pa.Schema:
    def field(name: str, kind: pa.DataType, description: str) -> pa.Field:
        return pa.field(name, kind, metadata={"description": description})

    def carried(name: str, description: str) -> pa.Field:
        source = table.schema.field(name)
        about = {k: v for k, v in (source.metadata or {}).items() if k in (b"unit", b"description")}
        # Positions can be sexagesimal text.
        kind = pa.float64() if pa.types.is_primitive(source.type) else pa.string()
        return pa.field(name, kind, metadata={b"description": description, **about})

    if layout.id:
        kind = exact_ids(pa.array([], table.schema.field(layout.id).type), layout.id).type
        kind = pa.int64() if pa.types.is_integer(kind) and kind != pa.uint64() else kind
        identity = carried(layout.id, "Identifier, from the input").with_type(kind)
    else:
        identity = field(ROW, pa.int64(), "Row of the input, from 0")
    fields = [
        identity,
        *(carried(name, "Position, from the input") for name in layout.position),
        field("label", pa.array(model.classes).type, f"Predicted {model.origin['label']}"),
        *(field(f"p_{c}", pa.float64(), f"Calibrated probability of {c}") for c in model.classes),
        field("prototype", pa.int32(), "The nearest prototype, as lupi inspect numbers them"),
        field(
            "uncertain", pa.bool_(), f"The label's probability is below {layout.uncertain_below:g}"
        ),
        field("unfamiliar", pa.bool_(), "Farther out than 99.5% of the training rows"),
        field("unusable", pa.bool_(), "No label could be given"),
        field("reason", pa.string(), "Why the row is unusable"),
    ]
    if identity.name in [other.name for other in fields[1:]]:
        raise LupiError(f"the output has its own column {identity.name}; choose another --id")
    return pa.schema([field.with_nullable(True) for field in fields])
