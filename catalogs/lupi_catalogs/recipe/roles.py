"""The parts that columns can play. Settings and recipes both inherit these fields."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from lupi_catalogs.flags import Column, Flag

# Such a column is cleaned, and travels with the rows under the name of its role.
NUMBERS = "numbers"
Numbers = Annotated[Column, NUMBERS]


def _without_errors(bands: Any) -> Any:
    return dict.fromkeys(bands) if isinstance(bands, list | tuple) else bands


# Each band's column, and that of its error if it has one.
Bands = Annotated[dict[str, str | None], BeforeValidator(_without_errors)]
BAND_ROLES = ("mags", "fluxes")
MAX_BANDS = 100


class TruthRoles(BaseModel, extra="forbid", title="Columns"):
    """The columns that scoring a model needs, as training it does."""

    label: Annotated[Column, Flag("COLUMN", replaces=("votes", "vote_count", "quantity"))] = Field(
        default=None, description="The column of classes."
    )
    votes: Annotated[dict[str, str], Flag("CLASS=COLUMN,...", replaces=("label", "quantity"))] = (
        Field(
            default={},
            description="In place of a label, each class's column of votes: fractions, "
            "percentages or counts.",
        )
    )
    vote_count: Column = Field(default=None, description="The column of the number of votes.")
    quantity: Annotated[Column, Flag("COLUMN", replaces=("label", "votes", "vote_count"))] = Field(
        default=None, description="In place of a label, a column of numbers, such as redshifts."
    )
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
        if self.quantity and (self.label or self.votes):
            raise ValueError("give a quantity or classes, not both")
        if len(self.votes) == 1:
            raise ValueError("votes need two classes or more, as in elliptical=p_el,spiral=p_cs")
        if self.vote_count and not self.votes:
            raise ValueError("a vote count needs votes")
        return self


class ColumnRoles(TruthRoles, title="Columns"):
    """Those, and the columns that are learned from."""

    mags: Annotated[Bands, Flag("BAND=ERROR,...", replaces=("fluxes",))] = Field(
        default={},
        description="Columns of magnitudes in order of wavelength, each with that of its error "
        "if it has one, as in u=u_err,g=g_err. lupi makes the colours.",
    )
    fluxes: Annotated[Bands, Flag("BAND=ERROR,...", replaces=("mags",))] = Field(
        default={}, description="In place of magnitudes, columns of fluxes and their errors."
    )
    features: list[str] | None = Field(
        default=None, description="Columns that prediction needs, besides any bands."
    )
    privileged: list[str] | None = Field(default=None, description="Columns for training only.")

    @model_validator(mode="after")
    def _one_kind_of_band(self) -> Self:
        if self.mags and self.fluxes:
            raise ValueError("give magnitudes or fluxes, not both; --define can convert a band")
        if len(self.bands) > MAX_BANDS:
            raise ValueError(f"there are {len(self.bands):,} bands, and the limit is {MAX_BANDS}")
        if both := [name for name in self.bands if name in self.bands.values()]:
            raise ValueError(f"column {both[0]} cannot be both a band and an error")
        return self

    @property
    def bands(self) -> dict[str, str | None]:
        return self.mags or self.fluxes
