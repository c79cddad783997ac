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
            # The rest of the message may list choices, whose case matters.
            rule = found["msg"][:1].lower() + found["msg"][1:]
            problems.append(f"{where}: {rule}, not {found['input']!r:.200}")
    return "; ".join(problems[:5])
