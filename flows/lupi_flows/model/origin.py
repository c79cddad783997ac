"""What a model records of how it was made. It is a plain dictionary, with these types."""

from typing import Any, NotRequired

from typing_extensions import TypedDict  # pydantic cannot check typing's own before Python 3.12

from lupi_core.evaluation.heldout import Goal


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
    goal: Goal
    seed: int
    test: dict[str, float]  # the held-out scores
    verdict: str | None
    written: str
    versions: dict[str, str]
    selection: NotRequired[str | None]  # in format 2, how the labelled rows were unlike others
    caution: NotRequired[str | None]  # why its scores flatter it, where no weighting can show that
    answered: NotRequired[list[int]]  # the table's rows whose labels came from sheets
    recalibrated_on: NotRequired[str]
