"""What can be asked of suggestions."""

from pydantic import Field

from lupi_flows.predict.settings import PredictSettings

MAX_COUNT = 10_000


class SuggestSettings(PredictSettings, title="Suggesting"):
    """How rows are chosen for labelling."""

    count: int = Field(default=50, ge=1, le=MAX_COUNT, description="How many rows to suggest.")
    seed: int = Field(default=0, ge=0, description="Decides every random choice.")
