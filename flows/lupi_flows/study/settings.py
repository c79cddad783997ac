"""What a study is asked to do."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from lupi_catalogs import Cleaning
from lupi_flows.percentiles import PercentileSettings

Goal = Literal["error", "balanced_error"]
Fixed = int | float | str | list[int] | list[float]


class StudySettings(BaseModel, extra="forbid"):
    """A catalogue knows its own columns; any other table needs label, features and privileged."""

    label: str | None = Field(default=None, description="The column of classes.")
    features: list[str] | None = Field(default=None, description="Columns that every row has.")
    privileged: list[str] | None = Field(default=None, description="Columns for training only.")
    id: str | None = Field(default=None, description="The column of IDs, checked for repeats.")
    magnitude: str | None = Field(
        default=None, description="A column to plot the error against; by default mag_r, if any."
    )
    select: int | None = Field(
        default=None,
        ge=1,
        description="Keep this many privileged columns, the most relevant in each split. "
        "A tuned study of a catalogue keeps 8 of its spectral candidates.",
    )
    use_unlabelled: bool = Field(
        default=True, description="Let rows with a spectrum but no label teach."
    )

    variants: list[str] | None = Field(
        default=None,
        min_length=1,
        description="By default the paper's eight and, when tuning, boosted-trees and best.",
    )
    model: str | None = Field(
        default=None, description="The variant saved as model.lupi; by default best, or the first."
    )
    goal: Goal = Field(default="error", description="What is minimised: error or balanced_error.")
    controls: bool = Field(default=True, description="Run placebos and references, for verdicts.")

    splits: int = Field(default=10, ge=1, le=200, description="Stratified train/test splits.")
    test_share: float = Field(default=0.25, gt=0, lt=1, description="Of each class, held out.")
    seed: int = Field(default=0, ge=0, description="Decides every random choice.")

    tune: bool = Field(default=True, description="Search parameters inside each training split.")
    budget: int = Field(default=12, ge=1, le=1000, description="Candidates tried in each search.")
    folds: int = Field(default=5, ge=2, le=20, description="Validation folds in a training split.")
    parameters: dict[str, Fixed] = Field(
        default={}, description="Parameters to hold fixed, such as k = 5 or slack = 1."
    )

    spectra_curve: list[Annotated[float, Field(gt=0, le=1)]] = Field(
        default=[], description="Repeat the study with these shares of the training spectra."
    )
    label_curve: list[Annotated[int, Field(ge=4)]] = Field(
        default=[], description="Repeat the study with these numbers of labels."
    )
    tune_curves: bool = Field(default=False, description="Tune at each point of the curves too.")

    scratch: str | None = Field(
        default=None,
        description="A folder or URL for the rows, if workers cannot see the output folder.",
    )
    cleaning: Cleaning = Field(default=Cleaning(), description="Which values count as missing.")
    percentiles: PercentileSettings = Field(
        default=PercentileSettings(), description="When pair percentiles are sampled."
    )
