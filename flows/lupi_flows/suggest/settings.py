"""What can be asked of suggestions."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from lupi_catalogs.flags import Flag
from lupi_flows.predict.settings import PredictSettings

MAX_COUNT = 10_000


def _as_text(wanted: Any) -> Any:
    if isinstance(wanted, list | tuple):
        return ":".join("" if end is None else str(end) for end in wanted)
    return str(wanted) if isinstance(wanted, int) else wanted


class SuggestSettings(PredictSettings, title="Suggesting"):
    """How rows are chosen for labelling."""

    count: int = Field(default=50, ge=1, le=MAX_COUNT, description="How many rows to suggest.")
    find: Annotated[str | None, BeforeValidator(_as_text), Flag("CLASS|LOW:HIGH")] = Field(
        default=None,
        description="List the likeliest members of this class, or of this range of a quantity, "
        "such as 3: for over 3.",
    )
    cutouts: Annotated[str | None, Flag("PATTERN")] = Field(
        default=None,
        description="For a page, the address of your own images, with {id}, or {ra} and {dec}.",
    )
    seed: int = Field(default=0, ge=0, description="Decides every random choice.")
