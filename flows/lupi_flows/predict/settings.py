"""What labelling can be asked to do."""

from typing import Annotated

from pydantic import Field

from lupi_catalogs.flags import Flag
from lupi_flows.intake.settings import TableSettings

Purity = Annotated[float, Field(gt=0, lt=1)]


class PredictSettings(TableSettings, title="Labelling"):
    """How a table is labelled."""

    uncertain_below: float = Field(
        default=0.8,
        ge=0,
        le=1,
        description="Flag a prediction that is less likely than this to be right.",
    )
    keep: list[str] = Field(default=[], description="Columns to carry to the output.")
    pure: Annotated[dict[str, Purity], Flag("CLASS=PURITY,...")] = Field(
        default={}, description="Flag samples of at least these purities, such as 0.95, by class."
    )
    bins: Annotated[list[float], Flag("EDGE,...")] = Field(
        default=[], description="For a quantity, take the ranges between these edges as classes."
    )
    adapt: bool = Field(
        default=False, description="Correct probabilities and labels for this table's class mix."
    )
