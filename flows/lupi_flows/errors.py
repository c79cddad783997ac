"""The error that commands show as one plain message."""

from contextlib import suppress
from typing import TYPE_CHECKING

from lupi_catalogs.errors import LupiError

if TYPE_CHECKING:
    from pydantic import ValidationError
    from pydantic_core import ErrorDetails

__all__ = ["LupiError", "explain"]


def explain(error: "ValidationError") -> str:
    """Say in one line which settings are wrong, and why."""
    problems = []
    for found in error.errors():
        where = ".".join(str(part) for part in found["loc"] if isinstance(part, str))
        if found["type"] == "extra_forbidden":
            problems.append(f"there is no setting {where}")
        elif found["type"] == "value_error":
            problems.append(": ".join(filter(None, [where, str(found["ctx"]["error"])])))
        elif percent := _meant_as_percent(found):
            problems.append(f"{where} is a fraction: for {percent:g}%, give {percent / 100:g}")
        else:
            # The rest of the message may list choices, whose case matters.
            rule = found["msg"][:1].lower() + found["msg"][1:]
            shown = repr(found["input"])
            if "\n" in shown:  # such as a whole column, in place of its name
                shown = f"a {type(found['input']).__name__}"
            problems.append(f"{where}: {rule}, not {shown:.200}")
    return "; ".join(problems[:5])


def _meant_as_percent(found: "ErrorDetails") -> float | None:
    """Give the number that was written as 95 or "95%" where a fraction belongs."""
    limits, text = found.get("ctx", {}), str(found["input"]).strip()
    too_large = 1 in (limits.get("lt"), limits.get("le"))
    with suppress(ValueError):
        number = float(text.removesuffix("%"))
        if (too_large or (found["type"] == "float_parsing" and "%" in text)) and 1 < number < 100:
            return number
    return None
