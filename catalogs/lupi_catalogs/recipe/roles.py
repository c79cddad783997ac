"""The parts that columns can play. Settings and recipes both inherit these fields."""

from typing import Annotated, Self

from pydantic import BaseModel, Field, model_validator

from lupi_catalogs.flags import Column, Flag

# Such a column is cleaned, and travels with the rows under the name of its role.
NUMBERS = "numbers"
Numbers = Annotated[Column, NUMBERS]


class TruthRoles(BaseModel, extra="forbid", title="Columns"):
    """The columns that scoring a model needs, as training it does."""

    label: Annotated[Column, Flag("COLUMN", replaces=("votes", "vote_count"))] = Field(
        default=None, description="The column of classes."
    )
    votes: Annotated[dict[str, str], Flag("CLASS=COLUMN,...", replaces=("label",))] = Field(
        default={},
        description="In place of a label, each class's column of votes: fractions, percentages or "
        "counts.",
    )
    vote_count: Column = Field(default=None, description="The column of the number of votes.")
    weight: Numbers = Field(default=None, description="A column of weights for fits and scores.")
    group: Column = Field(
        default=None, description="Rows that share this column's value are never split up."
    )
    magnitude: Numbers = Field(
        default=None, description="A column to plot the scores against; by default mag_r, if any."
    )

    @model_validator(mode="after")
    def _one_target(self) -> Self:
        if self.label and self.votes:
            raise ValueError("give a label or votes, not both")
        if len(self.votes) == 1:
            raise ValueError("votes need two classes or more, as in elliptical=p_el,spiral=p_cs")
        if self.vote_count and not self.votes:
            raise ValueError("a vote count needs votes")
        return self


class ColumnRoles(TruthRoles, title="Columns"):
    """Those, and the columns that are learned from."""

    features: list[str] | None = Field(default=None, description="Columns that prediction needs.")
    privileged: list[str] | None = Field(default=None, description="Columns for training only.")
