"""Refusing relative paths, since a Prefect worker deletes the folder in which it ran a flow."""

import re
from pathlib import Path

from prefect.runtime import deployment
from pydantic import BaseModel

from lupi_flows.errors import LupiError

_PATH_OR_URL = re.compile(r"table|.*\.(scratch|answers)")


def require_absolute(**parameters: object) -> None:
    """In a deployment, refuse relative paths among parameters and the settings inside them."""
    if not deployment.id:
        return
    for name, value in parameters.items():
        for item in value if isinstance(value, list) else ():
            require_absolute(**{name: item})
        if isinstance(value, BaseModel):
            require_absolute(**{f"{name}.{field}": inner for field, inner in value})
            continue
        if _PATH_OR_URL.fullmatch(name) and isinstance(value, str) and "://" not in value:
            value = Path(value)
        if isinstance(value, Path) and not value.is_absolute():
            raise LupiError(
                f"{name} must be an absolute path in a deployment, not {value}: "
                "a worker deletes its working folder"
            )
