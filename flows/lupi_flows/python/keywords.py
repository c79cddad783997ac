"""Showing the settings that a function takes as keywords, in its signature and its docstring."""

import inspect
import textwrap
from collections.abc import Callable
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel

from lupi_core.glossary import Function, documented
from lupi_flows.options import Option, options_of

_GLOSSARY = """
model : Labeller or path
    A trained model. Its recipe computes the features from the table's raw columns.
table : path, DataFrame, astropy Table or Arrow table
    Rows may lack a label, a spectrum or some features.
out : str or path, optional
    A folder for the results, where a later call resumes.
client : distributed.Client, optional
    A Dask cluster whose workers can see the table, and `out` if there is one.
"""


def keywords_of(kind: type[BaseModel]) -> Callable[[Function], Function]:
    """Spell out a function's `**settings` from `kind`, and describe all its parameters."""

    def spell_out(function: Any) -> Any:
        signature, options = inspect.signature(function), options_of(kind)
        *named, _ = signature.parameters.values()
        added = [option for name, option in options.items() if name not in signature.parameters]
        named += [inspect.Parameter(each.name, inspect.Parameter.KEYWORD_ONLY) for each in added]
        shown = [
            p.replace(default=_default(options[p.name])) if p.name in options else p for p in named
        ]
        function.__signature__ = signature.replace(parameters=shown)
        return documented(function, "\n".join([*map(_entry, options.values()), _GLOSSARY]))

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
