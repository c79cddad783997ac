"""What training can be asked to do. A study takes the same, and more."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, model_validator

from lupi_catalogs.flags import Flag
from lupi_flows.intake.settings import RecipeSettings

Goal = Literal["error", "balanced_error", "log_loss", "crps", "scatter", "outliers"]
Fixed = int | float | str | list[int] | list[float]


class PercentileSettings(BaseModel, extra="forbid"):
    """How percentiles of pair distances are computed."""

    exact_up_to: int = Field(
        default=50_000, ge=0, description="Use every pair up to this many rows; sample beyond."
    )
    sample_pairs: int = Field(
        default=1_000_000, ge=1, description="Pairs to sample; a million give ranks within 0.2%."
    )
    tile_rows: int = Field(
        default=32_768, ge=1, description="Rows that a worker reads at a time; sets its memory."
    )


class TrainSettings(RecipeSettings, title="Training"):
    """A catalogue knows its own columns; any other table needs features, and a target."""

    use_unlabelled: bool = Field(
        default=True, description="Let rows with a spectrum but no label teach."
    )
    model: Annotated[str | None, Flag("VARIANT")] = Field(
        default=None, description="The variant saved as model.lupi; by default best, or the first."
    )
    goal: Annotated[Goal, Flag("SCORE")] = Field(
        default="error",
        description="What is judged: error, balanced_error or log_loss. For a quantity it is crps, "
        "unless scatter, outliers or log_loss is asked for.",
    )
    balanced: Annotated[bool, Flag(replaces=("goal",))] = Field(
        default=False, exclude=True, description="Short for goal balanced_error."
    )

    tune: bool = Field(default=True, description="Search parameters inside each training split.")
    budget: int = Field(default=12, ge=1, le=1000, description="Candidates tried in each search.")
    folds: int = Field(
        default=5, ge=2, le=20, description="Folds, for held-out predictions and for validation."
    )
    parameters: Annotated[dict[str, Fixed], Flag(offered=False)] = Field(
        default={}, description="Parameters to hold fixed, such as k = 5 or slack = 1."
    )

    scratch: Annotated[str | None, Flag("DIR")] = Field(
        default=None,
        description="A folder or URL for the rows, if workers cannot see the output folder.",
    )
    percentiles: PercentileSettings = Field(
        default=PercentileSettings(), description="When pair percentiles are sampled."
    )

    @model_validator(mode="before")
    @classmethod
    def _balanced_is_a_goal(cls, given: Any) -> Any:
        if not (isinstance(given, dict) and given.get("balanced")):
            return given
        if given.get("goal", "balanced_error") != "balanced_error":
            raise ValueError("balanced is short for the goal balanced_error; give one goal")
        return given | {"goal": "balanced_error", "balanced": False}
