"""The error that commands show as one plain message."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class LupiError(Exception):
    """Something the user can mend; the message names the cause."""


def explain(error: "ValidationError") -> str:
    """Say in one line which settings are wrong, and why."""
    problems = []
    for found in error.errors():
        where = ".".join(str(part) for part in found["loc"] if isinstance(part, str))
        if found["type"] == "extra_forbidden":
            problems.append(f"there is no setting {where}")
        elif found["type"] == "value_error":
            problems.append(": ".join(filter(None, [where, str(found["ctx"]["error"])])))
        else:
            problems.append(f"{where}: {found['msg'].lower()}, not {found['input']!r}")
    return "; ".join(problems[:5])
