"""How a table is read, and which of its columns play which part."""

from typing import Self

from pydantic import BaseModel, Field, model_validator

from lupi_catalogs import Cleaning, ReadOptions


class TableSettings(BaseModel, extra="forbid"):
    """How a table is read and prepared."""

    id: str | None = Field(
        default=None,
        description="The column of IDs; by default dr7objid, objid, id or name. "
        "In training, rows that repeat one stay on one side of every split.",
    )
    define: dict[str, str] = Field(
        default={},
        description='New columns as SQL, such as u_g = "mag_u - mag_g". '
        "Given with a saved model, they replace its own.",
    )
    where: str | None = Field(
        default=None, description='Use only the rows that meet this, such as "mag_r < 17.7".'
    )
    cleaning: Cleaning = Field(
        default=Cleaning(), description="Which values count as missing, besides any a model knows."
    )
    reading: ReadOptions = Field(
        default=ReadOptions(), description="How to read a file that does not say so itself."
    )


class TargetSettings(TableSettings):
    """Where a table keeps its classes."""

    label: str | None = Field(default=None, description="The column of classes.")
    votes: dict[str, str] = Field(
        default={},
        description="In place of a label, each class's column of votes: fractions, percentages or "
        'counts, such as elliptical = "p_el".',
    )
    vote_count: str | None = Field(default=None, description="The column of the number of votes.")
    weight: str | None = Field(default=None, description="A column of weights for fits and scores.")
    group: str | None = Field(
        default=None, description="Rows that share this column's value are never split up."
    )
    magnitude: str | None = Field(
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
