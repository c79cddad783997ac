"""A model as JSON values that refer to numbered arrays, and back."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from lupi_core.storage.kinds import Description, ModelFileError, build, describe

MAX_DEPTH = 100


def encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """Return `value` as JSON values, appending its arrays to `arrays`."""
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.random.RandomState):
        return None
    if isinstance(value, list):
        return [encode(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"tuple": encode(list(value), arrays)}
    if isinstance(value, Mapping):
        return {"pairs": [encode(list(pair), arrays) for pair in value.items()]}
    if isinstance(value, np.ndarray):
        if value.dtype == object:
            return {"objects": encode(value.tolist(), arrays)}
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if (
        dataclasses.is_dataclass(value)
        or hasattr(value, "get_params")
        or hasattr(value, "model_dump")
    ):
        kind, parameters, state = describe(value)
        return {
            "kind": kind,
            "parameters": {name: encode(item, arrays) for name, item in parameters.items()},
            "state": {name: encode(item, arrays) for name, item in state.items()},
        }
    raise ModelFileError(f"a {type(value).__name__} cannot be saved without pickle")


def decode(encoded: Any, read_array: Callable[[int], np.ndarray], version: int) -> Any:
    """Rebuild what `encode` returned in format `version`, innermost objects first.

    Raises RecursionError beyond `MAX_DEPTH` levels, as the JSON parser does at its own limit.
    """

    def visit(value: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise RecursionError
        match value:
            case list():
                return [visit(item, depth + 1) for item in value]
            case {"tuple": list(items)}:
                return tuple(visit(items, depth))
            case {"pairs": list(pairs)}:
                return dict(visit(pairs, depth))
            case {"objects": items}:
                return np.array(visit(items, depth + 1), dtype=object)
            case {"array": int(number)}:
                return read_array(number)
            case {"kind": str(kind), "parameters": dict(parameters), "state": dict(state)}:
                stored = Description(
                    kind,
                    {name: visit(item, depth + 1) for name, item in parameters.items()},
                    {name: visit(item, depth + 1) for name, item in state.items()},
                )
                return build(stored, version)
            case dict():
                raise ValueError(f"unknown entry {list(value)[:5]}")
        return value

    return visit(encoded, 0)
