"""Checks of an estimator's parameters, which name the value and the limit it broke."""

from collections.abc import Collection
from numbers import Real

import numpy as np


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def require_at_least(name: str, value: object, least: float, kind: type = Real) -> None:
    if not isinstance(value, kind) or not least <= value < np.inf:  # type: ignore[operator]
        noun = "number" if kind is Real else "whole number"
        raise ValueError(f"{name} must be a {noun} from {least} up, not {value!r}")


def require_share(name: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise ValueError(f"{name} must be a number from 0 to 1; got {value!r}")
