"""What a study can be asked to do."""

from typing import Annotated

from pydantic import Field

from lupi_catalogs.flags import Condition, Flag
from lupi_flows.fitting.settings import TrainSettings

Share = Annotated[float, Field(gt=0, le=1)]
LabelCount = Annotated[int, Field(ge=4)]


class StudySettings(TrainSettings, title="The study"):
    """A catalogue knows its own columns; any other table needs label, features and privileged."""

    variants: list[str] | None = Field(
        default=None,
        min_length=1,
        description="By default the paper's eight and, when tuning, boosted-trees and best.",
    )
    controls: bool = Field(default=True, description="Run placebos and references, for verdicts.")

    splits: int = Field(default=10, ge=1, le=200, description="Stratified train/test splits.")
    test_share: float = Field(default=0.25, gt=0, lt=1, description="The share held out.")
    test_where: Condition = Field(
        default=None, description="Test on the rows that meet this, in place of a random share."
    )

    spectra_curve: Annotated[list[Share], Flag("0.1,0.5,1")] = Field(
        default=[], description="Repeat the study with these shares of the training spectra."
    )
    label_curve: Annotated[list[LabelCount], Flag("30,100,300")] = Field(
        default=[], description="Repeat the study with these numbers of labels."
    )
    tune_curves: bool = Field(default=False, description="Tune at each point of the curves too.")
