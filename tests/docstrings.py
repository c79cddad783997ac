"""Check the docstring of everything public with numpydoc: `python -m tests.docstrings`."""

import inspect
import pkgutil
import re
import sys

from numpydoc.docscrape import NumpyDocString
from numpydoc.validate import validate

import lupi_core
from tests.interface import is_ours, public_names

# A summary follows the opening quotes. It may stand alone, as may the name of a type returned.
IGNORED = {"GL01", "ES01", "SA01", "EX01", "RT03"}
SECTIONS = {"PR01", "RT01", "YD01"}


def public():
    """Name each public function and class once, and the methods that we define for it."""
    found = {}
    for name in public_names():
        thing = pkgutil.resolve_name(name)
        if (inspect.isfunction(thing) or inspect.isclass(thing)) and is_ours(thing):
            found.setdefault(thing, name.replace(":", "."))
    for cls, name in [item for item in found.items() if inspect.isclass(item[0])]:
        for member, method in inspect.getmembers(cls, inspect.isroutine):
            if is_ours(method) and not member.startswith("_"):
                found.setdefault(getattr(method, "__func__", method), f"{name}.{member}")
    return found


def needs_no_sections(thing):
    """A method or an error may say all in one line, and a record in its attributes."""
    text = inspect.getdoc(thing) or ""
    if not inspect.isclass(thing):
        return "." in thing.__qualname__ and "\n" not in text
    if issubclass(thing, Exception):
        return True
    entries = NumpyDocString(text)["Attributes"]
    described = {name for each in entries for name in (each.name or each.type).split(", ")}
    described |= {name for name, f in getattr(thing, "model_fields", {}).items() if f.description}
    return not hasattr(thing, "fit") and described >= inspect.signature(thing).parameters.keys()


def described_parameters(cls):
    """List what a class describes, with what "those of `Other`" in its docstring refers to."""
    text = inspect.getdoc(cls)
    own = {name for each in NumpyDocString(text)["Parameters"] for name in each.name.split(", ")}
    others = re.findall(r"parameters[^.]*those\s+of\s+`(\w+)`", text)
    return own.union(*(described_parameters(getattr(lupi_core, name)) for name in others))


def describes_all_parameters(thing):
    is_estimator = inspect.isclass(thing) and hasattr(thing, "fit")
    return (
        is_estimator and described_parameters(thing) >= inspect.signature(thing).parameters.keys()
    )


def problems():
    for thing, name in public().items():
        for code, message in validate(name)["errors"]:
            if code in ("PR01", "PR03") and describes_all_parameters(thing):
                continue
            if code not in IGNORED and not (code in SECTIONS and needs_no_sections(thing)):
                yield f"{name}: {code} {message}"


if __name__ == "__main__":
    sys.exit("\n".join(problems()) or None)
