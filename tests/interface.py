"""Describe the interface that the manual shows as plain data, to compare versions.

`python tests/interface.py > tests/fixtures/interface-VERSION.json` records the lupi that Python
finds. Defaults are left out, since a release may correct them.
"""

import inspect
import json
import pkgutil
import re
import typing
from pathlib import Path

import typer.main
from pydantic import BaseModel

import lupi
import lupi_core

# The manual names all that `lupi` and `lupi_core` export, and these.
ALSO_SHOWN = {
    "lupi": "Variant.of",
    "lupi_catalogs": "ArchiveUnavailable CatalogSettings ImportSettings Join ReadOptions Roles "
    "build_catalog derive_imaging import_catalog open_table rebuild_catalog verify_catalog",
    "lupi_catalogs.sandbox": "FAULTS Sandbox",
    "lupi_catalogs.tables.parquet": "with_roles",
    "lupi_core.metrics": "MetricWarning precision_matrix",
    "lupi_core.routing": "fit_with takes",
    "lupi_core.suggestion": "most_informative",
    "lupi_core.svm": "SVMPlus",
    "lupi_flows.cluster": "ClusterSettings connect",
    "lupi_flows.orchestration.flows": "catalog evaluate pipeline predict rebuild study train",
    "lupi_flows.orchestration.scheduled": "classify refresh",
    "lupi_flows.predict.settings": "PredictSettings",
    "lupi_flows.predict.stage": "run_predict",
    "lupi_flows.settings": "Settings read_settings",
    "lupi_flows.study.outputs": "read_summary",
    "lupi_flows.study.settings": "StudySettings",
    "lupi_flows.study.stage": "run_study",
}
# The manual shows only some attributes of these, which test_released.py and the tutorials read.
RECORDS = {"Labelled", "Labeller", "Result", "Roles", "Summary", "Variant"}


def public_names():
    yield from (f"lupi:{name}" for name in lupi.__all__)
    yield from (f"lupi_core:{name}" for name in lupi_core.__all__ if name not in RECORDS)
    yield from (f"{module}:{n}" for module, names in ALSO_SHOWN.items() for n in names.split())


def is_ours(thing):
    return str(getattr(thing, "__module__", "")).startswith("lupi")


def parameters(function):
    given = inspect.signature(function).parameters.values()
    named = [
        each
        for each in given
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD) and each.name != "self"
    ]
    any_keyword = ["**"] if any(each.kind is each.VAR_KEYWORD for each in given) else []
    return {
        "positional": [each.name for each in named if each.kind is not each.KEYWORD_ONLY],
        "keyword": [each.name for each in named if each.kind is each.KEYWORD_ONLY] + any_keyword,
        "required": [each.name for each in named if each.default is each.empty],
    }


def _parts(annotation):
    yield annotation
    for inner in typing.get_args(annotation):
        yield from _parts(inner)


def fields(model):
    """The fields of settings and of those inside them, by dotted path, each with its choices."""
    found = {}
    for name, field in model.model_fields.items():
        found[name] = []
        for part in _parts(field.annotation):
            if typing.get_origin(part) is typing.Literal:
                found[name] += typing.get_args(part)
            elif isinstance(part, type) and issubclass(part, BaseModel):
                found |= {f"{name}.{path}": choices for path, choices in fields(part).items()}
    return found


def describe(dotted):
    """Describe `module:name`: its parameters, or its fields, and its methods."""
    thing = pkgutil.resolve_name(dotted)
    if hasattr(thing, "with_options"):
        return {"flow": thing.name, "call": parameters(thing.fn)}
    if not callable(thing) or thing.__name__ in RECORDS:
        return {}
    if not isinstance(thing, type):
        return {"call": parameters(thing)}
    if issubclass(thing, Exception):
        return {"bases": [base.__name__ for base in thing.__mro__[1:]]}
    if issubclass(thing, BaseModel):
        return {"fields": fields(thing)}
    methods = inspect.getmembers(thing, inspect.isroutine)
    ours = {name: parameters(each) for name, each in methods if is_ours(each) and name[0] != "_"}
    return {"call": parameters(thing), "methods": ours}


def commands(command=None, path="lupi"):
    """Every command, with its arguments by number, and its flags."""
    if command is None:
        command = typer.main.get_command(pkgutil.resolve_name("lupi_flows.cli:app"))
    call = {"positional": [], "keyword": [], "required": []}
    for each in command.params:
        is_argument = each.param_type_name == "argument"
        names = [len(call["positional"])] if is_argument else [*each.opts, *each.secondary_opts]
        call["positional" if is_argument else "keyword"] += names
        call["required"] += names if each.required else []
    found = {path: call}
    for name, inner in getattr(command, "commands", {}).items():
        found |= commands(inner, f"{path} {name}")
    return found


def words_in_the_manuals_code():
    root = Path(lupi_core.__file__).parents[1]
    text = "".join(page.read_text() for page in [root / "README.md", *root.glob("docs/**/*.md")])
    return set(re.findall(r"\w+", " ".join(re.findall(r"`+[^`]+`+", text))))


if __name__ == "__main__":
    names, shown = {name: describe(name) for name in public_names()}, words_in_the_manuals_code()
    for entry in names.values():
        for method in entry.get("methods", {}).keys() - shown:
            del entry["methods"][method]
    sections = [
        f'"{title}": {{\n'
        + ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in entries.items())
        + "\n}"
        for title, entries in (("names", names), ("commands", commands()))
    ]
    print("{" + ",\n".join(sections) + "}")
