"""Showing the settings that a function takes as keywords, in its signature and its docstring."""

import inspect
import textwrap
from collections.abc import Callable
from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel

from lupi_flows.options import Option, options_of

Function = TypeVar("Function", bound=Callable[..., Any])


def keywords_of(kind: type[BaseModel]) -> Callable[[Function], Function]:
    """Spell out a function's `**settings`, and the docstring's line of that name, from `kind`."""

    def spell_out(function: Any) -> Any:
        signature, options = inspect.signature(function), options_of(kind)
        *named, _ = signature.parameters.values()
        added = [option for name, option in options.items() if name not in signature.parameters]
        named += [inspect.Parameter(each.name, inspect.Parameter.KEYWORD_ONLY) for each in added]
        shown = [
            p.replace(default=_default(options[p.name])) if p.name in options else p for p in named
        ]
        function.__signature__ = signature.replace(parameters=shown)
        text = inspect.getdoc(function) or ""
        function.__doc__ = text.replace("**settings", "\n".join(map(_entry, added))) + "\n"
        return function

    return spell_out


def _default(option: Option) -> Any:
    return option.default if isinstance(option.default, str | int | float) else None


def _entry(option: Option) -> str:
    kinds = " or ".join(map(_type_name, option.types))
    default = "optional" if _default(option) is None else f"default={option.default!r}"
    meaning = textwrap.indent(textwrap.fill(option.field.description or "", 92), "    ")
    return f"{option.name} : {kinds}, {default}\n{meaning}"


def _type_name(kind: Any) -> str:
    if get_origin(kind) is Literal:
        return f"{{{', '.join(map(repr, get_args(kind)))}}}"
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        return "dict"
    return str((get_origin(kind) or kind).__name__)
