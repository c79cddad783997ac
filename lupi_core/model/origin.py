"""What a model records of how it was made. It is a plain dictionary, with these types."""

from collections.abc import Sequence
from typing import Any, NotRequired

from typing_extensions import TypedDict  # pydantic cannot check typing's own before Python 3.12


class CleaningRules(TypedDict):
    sentinels: list[float]
    ranges: dict[str, Sequence[float]]


class HeldOutScores(TypedDict):
    error: float
    balanced_error: float
    calibration_error: float
    log_loss: NotRequired[float]
    rows: NotRequired[int]


class PrototypeFacts(TypedDict):
    code: int
    rows: int
    position: list[float | None]  # its rows' medians; in format 1, the prototype's coordinates
    share: NotRequired[float]
    examples: NotRequired[list[str]]


class PortraitFacts(TypedDict):
    relevances: dict[str, float]
    prototypes: list[PrototypeFacts]


class Origin(TypedDict):
    variant: str
    parameters: dict[str, Any]
    table: str
    content: str
    simulated: bool
    label: str
    id: str | None
    privileged: list[str]  # those that taught it
    class_sizes: list[int]
    goal: str
    seed: int
    cleaning: CleaningRules
    test: HeldOutScores
    verdict: str | None
    portrait: PortraitFacts | None
    written: str
    versions: dict[str, str]
    # From format 2 on.
    recipe: NotRequired[dict[str, Any]]
    selection: NotRequired[str | None]  # how the labelled rows were unlike the others
    recalibrated_on: NotRequired[str]
    recalibrated_content: NotRequired[str]  # a digest of those rows
