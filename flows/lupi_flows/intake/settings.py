"""How a table is read, and which of its columns play which part."""

from os import PathLike
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, PlainSerializer

from lupi_catalogs import Cleaning, ReadOptions
from lupi_catalogs.flags import Condition, Definitions, Flag, Key
from lupi_catalogs.recipe.roles import ColumnRoles, TruthRoles
from lupi_catalogs.urls import redact


def _listed(sheets: Any) -> Any:
    return sheets if isinstance(sheets, list | tuple) else [sheets]


def _names(sheets: list[Any]) -> list[str]:
    return [redact(str(s)) if isinstance(s, str | PathLike) else "a table" for s in sheets]


Sheets = Annotated[
    list[Any],
    BeforeValidator(_listed),
    PlainSerializer(_names, when_used="json"),
    Flag("FILE", repeated=True),
]


class TableSettings(BaseModel, extra="forbid", title="Preparing the table"):
    """How a table is read and prepared."""

    id: Key = Field(
        default=None,
        description="The column or columns of IDs, or 'row' for row numbers; by default found by "
        "name. In training, rows that repeat one stay on one side of every split.",
    )
    define: Definitions = Field(
        default={},
        description="New columns as SQL, such as 'mag_u - mag_g' for u_g. "
        "Given with a saved model, they replace its own.",
    )
    where: Condition = Field(
        default=None, description="Use only the rows that meet this, such as 'mag_r < 17.7'."
    )
    cleaning: Cleaning = Field(
        default=Cleaning(), description="Which values count as missing, besides any a model knows."
    )
    reading: ReadOptions = Field(
        default=ReadOptions(), description="How to read a file that does not say so itself."
    )


class TargetSettings(TruthRoles, TableSettings, title="Columns"):
    """Where a table keeps its classes."""

    answers: Sheets = Field(
        default=[], description="A filled-in sheet from suggest, whose answers become labels."
    )
    seed: int = Field(default=0, ge=0, description="Decides every random choice.")


class RecipeSettings(ColumnRoles, TargetSettings, title="Columns"):
    """All that a new recipe is made from."""

    select: int | None = Field(
        default=None,
        ge=1,
        description="Keep this many privileged columns, the most relevant in each split. "
        "A tuned study of a catalogue keeps 8 of its spectral candidates.",
    )
