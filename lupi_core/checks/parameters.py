"""An estimator's parameters: their constructor, and checks that name the limit a value broke."""

from collections.abc import Callable, Collection
from numbers import Real
from typing import TypeVar, dataclass_transform

import numpy as np
from attrs import define, field

Estimator = TypeVar("Estimator", bound=type)


@dataclass_transform(eq_default=False, field_specifiers=(field,))
def constructor(*, kw_only: bool = False) -> Callable[[Estimator], Estimator]:
    """Give an estimator the `__init__` that stores its annotated parameters, and its bases'.

    A dataclass would not do: Dask hashes and copies one by its fields, without what it learned.
    """
    return define(slots=False, eq=False, repr=False, kw_only=kw_only)


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def require_at_least(name: str, value: object, least: float, kind: type = Real) -> None:
    if not isinstance(value, kind) or not least <= value < np.inf:  # type: ignore[operator]
        noun = "number" if kind is Real else "whole number"
        raise ValueError(f"{name} must be a {noun} from {least} up, not {value!r}")


def require_positive(name: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < np.inf:
        raise ValueError(f"{name} must be a positive number, not {value!r}")


def require_share(name: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise ValueError(f"{name} must be a number from 0 to 1; got {value!r}")
