"""Describe lupi's public interface as plain data, to compare one version with another.

`python -m tests.interface > tests/fixtures/interface-VERSION.json` records a release.
"""

import inspect
import json
import pkgutil
import typing
from pathlib import Path

import typer.main
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

REQUIRED = "<required>"
PACKAGES = ("lupi", "lupi_core", "lupi_catalogs", "lupi_flows")
# What docs/api.md names besides the contents of every `__all__`.
DOCUMENTED = [
    "lupi_flows.cluster:ClusterSettings",
    "lupi_flows.cluster:connect",
    "lupi_flows.errors:LupiError",
    "lupi_flows.predict.settings:PredictSettings",
    "lupi_flows.predict.stage:run_predict",
    "lupi_flows.settings:read_settings",
    "lupi_flows.study.outputs:read_summary",
    "lupi_flows.study.settings:StudySettings",
    "lupi_flows.study.stage:run_study",
]
RECORDS = [
    "lupi_flows.settings:Settings",
    "lupi_flows.study.summary:Summary",
    "lupi_flows.predict.stage:Labelled",
]


def plain(value):
    """A default as JSON, or the name of what JSON cannot hold."""
    if value is inspect.Parameter.empty:
        return REQUIRED
    if isinstance(value, BaseModel):
        return {"<settings>": value.model_dump(mode="json", exclude_defaults=True)}
    return to_jsonable_python(
        value, inf_nan_mode="strings", fallback=lambda it: getattr(it, "__name__", repr(it))
    )


def parameters(function):
    """Positional and keyword-only parameters, each with its default."""
    found = {"positional": {}, "keyword": {}}
    for name, each in inspect.signature(function).parameters.items():
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD) or name == "self":
            continue
        found["keyword" if each.kind is each.KEYWORD_ONLY else "positional"][name] = plain(
            each.default
        )
    return found


def _nested(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for inner in typing.get_args(annotation):
        yield from _nested(inner)


def _choices(annotation):
    if typing.get_origin(annotation) is typing.Literal:
        return list(typing.get_args(annotation))
    return [choice for inner in typing.get_args(annotation) for choice in _choices(inner)]


def fields(model):
    """The fields of a pydantic model and of those inside it, by dotted path."""
    found = {}
    for name, field in model.model_fields.items():
        default = REQUIRED if field.is_required() else field.get_default(call_default_factory=True)
        if field.default_factory and not isinstance(default, list | dict | BaseModel):
            default = "<computed>"
        found[name] = {"default": plain(default), "choices": _choices(field.annotation)}
        for inner in _nested(field.annotation):
            found |= {f"{name}.{path}": entry for path, entry in fields(inner).items()}
    return found


def is_ours(thing):
    return str(getattr(thing, "__module__", "")).partition(".")[0] in PACKAGES


def _members(cls):
    own = {name for base in cls.__mro__ if is_ours(base) for name in vars(base)}
    found = {}
    for name in sorted(name for name in own if not name.startswith(("_", "model_"))):
        member = getattr(cls, name)
        if inspect.isroutine(member) and is_ours(member):
            found[name] = parameters(member)
        elif isinstance(member, property):
            found[name] = None
    return found


def describe(dotted):
    """Describe `module:name`: its parameters or fields, and its methods and properties."""
    thing = pkgutil.resolve_name(dotted)
    if hasattr(thing, "with_options"):
        return {"flow": thing.name, "call": parameters(thing.fn)}
    if not isinstance(thing, type):
        return {"call": parameters(thing)} if callable(thing) else {}
    if issubclass(thing, Exception):
        return {"bases": [base.__name__ for base in thing.__mro__[1:]]}
    if issubclass(thing, BaseModel):
        return {"fields": fields(thing), "members": _members(thing)}
    return {"call": parameters(thing), "members": _members(thing)}


def commands(command=None, path="lupi"):
    """Every command, with its arguments in order and its flags, and their defaults."""
    if command is None:
        command = typer.main.get_command(pkgutil.resolve_name("lupi_flows.cli:app"))
    found = {path: {"positional": {}, "keyword": {}}}
    for each in command.params:
        default = REQUIRED if each.required else plain(each.default)
        if each.param_type_name == "argument":
            found[path]["positional"][str(len(found[path]["positional"]))] = default
        else:
            found[path]["keyword"] |= dict.fromkeys([*each.opts, *each.secondary_opts], default)
    for name, inner in getattr(command, "commands", {}).items():
        found |= commands(inner, f"{path} {name}")
    return found


def modules_with(text):
    """Name the modules whose source holds some text."""
    root = Path(__file__).parents[1]
    for folder in (root, root / "catalogs", root / "flows"):
        for file in sorted(file for name in PACKAGES for file in folder.glob(f"{name}/**/*.py")):
            if text in file.read_text():
                yield ".".join(file.relative_to(folder).with_suffix("").parts).removesuffix(
                    ".__init__"
                )


def exported():
    for module in modules_with("__all__ = "):
        yield from (f"{module}:{name}" for name in pkgutil.resolve_name(module).__all__)


if __name__ == "__main__":
    names = {name: describe(name) for name in [*exported(), *DOCUMENTED, *RECORDS]}
    sections = [
        f'"{title}": {{\n'
        + ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in entries.items())
        + "\n}"
        for title, entries in (("names", names), ("commands", commands()))
    ]
    print("{" + ",\n".join(sections) + "}")
