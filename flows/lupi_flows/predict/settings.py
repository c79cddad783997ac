"""What labelling is asked to do."""

from pydantic import BaseModel, Field

from lupi_catalogs import Cleaning


class PredictSettings(BaseModel, extra="forbid"):
    id: str | None = Field(default=None, description="The column of IDs to carry to the output.")
    uncertain_below: float = Field(
        default=0.8, ge=0, le=1, description="Flag a label whose probability is below this."
    )
    cleaning: Cleaning = Field(
        default=Cleaning(), description="Values to count as missing, besides those the model knows."
    )
