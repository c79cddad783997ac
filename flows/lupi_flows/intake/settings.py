"""How a table is read, and which of its columns play which part."""

from typing import Annotated, Self

from pydantic import BaseModel, Field, model_validator

from lupi_catalogs import Cleaning, ReadOptions
from lupi_catalogs.flags import Column, Condition, Definitions, Flag


class TableSettings(BaseModel, extra="forbid", title="Preparing the table"):
    """How a table is read and prepared."""

    id: Column = Field(
        default=None,
        description="The column of IDs, or 'row' for row numbers; by default found by its name. "
        "In training, rows that repeat one stay on one side of every split.",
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


class TargetSettings(TableSettings, title="Columns"):
    """Where a table keeps its classes."""

    label: Annotated[Column, Flag("COLUMN", replaces=("votes", "vote_count"))] = Field(
        default=None, description="The column of classes."
    )
    votes: Annotated[dict[str, str], Flag("CLASS=COLUMN,...", replaces=("label",))] = Field(
        default={},
        description="In place of a label, each class's column of votes: fractions, percentages or "
        "counts.",
    )
    vote_count: Column = Field(default=None, description="The column of the number of votes.")
    weight: Column = Field(default=None, description="A column of weights for fits and scores.")
    group: Column = Field(
        default=None, description="Rows that share this column's value are never split up."
    )
    magnitude: Column = Field(
        default=None, description="A column to plot the scores against; by default mag_r, if any."
    )
    seed: int = Field(default=0, ge=0, description="Decides every random choice.")

    @model_validator(mode="after")
    def _one_target(self) -> Self:
        if self.label and self.votes:
            raise ValueError("give a label or votes, not both")
        if len(self.votes) == 1:
            raise ValueError("votes need two classes or more, as in elliptical=p_el,spiral=p_cs")
        if self.vote_count and not self.votes:
            raise ValueError("a vote count needs votes")
        return self
