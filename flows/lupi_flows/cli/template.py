"""A settings file to start from, written from the settings' own descriptions and defaults."""

import json
import textwrap
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from lupi_flows.options import nested_settings
from lupi_flows.settings import Settings

_HEADER = """\
# Settings for `lupi run`. As they stand, they fetch the Galaxy Zoo sample from SDSS and run the
# paper's study on it. Each setting is shown with its default; remove its "#" to change it.
# Relative paths start from the folder of this file.
"""
_OPTIONAL = '# To use this section, remove the "#" from its heading too.'


def settings_template() -> str:
    return "\n".join([_HEADER, *_section(Settings, "")])


def _section(model: type[BaseModel], name: str, optional: bool = False) -> Iterator[str]:
    subsections = []
    for key, field in model.model_fields.items():
        inner = nested_settings(field.annotation)
        if inner is None:
            unset = field.is_required() or field.default is None
            yield from _comment(field.description)
            yield f"#{key} = {'...' if unset else _toml(to_jsonable_python(field.default))}\n"
            continue
        path = f"{name}.{key}".lstrip(".")
        off = optional or not field.default
        subsections += [
            "",
            *_comment(field.description or inner.__doc__),
            # The mere presence of an optional section turns it on.
            f"{_OPTIONAL}\n#[{path}]\n" if off else f"[{path}]\n",
            *_section(inner, path, off),
        ]
    yield from subsections


def _comment(text: str | None) -> list[str]:
    return [f"# {line}" for line in textwrap.wrap(" ".join((text or "").split()), 98)]


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value)
