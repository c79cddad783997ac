"""Write the site's reference pages from the code: Python names, settings and commands."""

import inspect
import json
import pkgutil
import shutil
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel
from pydantic_core import to_jsonable_python
from typer.main import get_command

from lupi_flows.cli import app
from lupi_flows.options import nested_settings
from lupi_flows.settings import Settings

CATALOGS = (
    "open_table build_catalog query_catalog import_catalog rebuild_catalog verify_catalog "
    "CatalogSettings QuerySettings ImportSettings"
)
STAGES = (
    "study.stage.run_study predict.stage.run_predict study.outputs.read_summary "
    "settings.read_settings cluster.connect"
)


def write_reference(folder: Path) -> None:
    names = {package: pkgutil.resolve_name(package).__all__ for package in ("lupi", "lupi_core")}
    names |= {"lupi_catalogs": CATALOGS.split(), "lupi_flows": STAGES.split()}
    shown = []
    pages = {f"{package}.rst": _python(package, names[package], shown) for package in names}
    pages["settings.md"] = ["# Every setting", *_settings(Settings, "")]
    pages["commands.md"] = ["# Every command", *_commands(get_command(app), "lupi")]
    pages["index.md"] = ["# From the code", "", "```{toctree}", ":maxdepth: 1", "", *pages, "```"]
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for name, lines in pages.items():
        (folder / name).write_text("\n".join(lines) + "\n", encoding="utf-8")


def _python(package: str, names: list[str], shown: list[object]) -> Iterator[str]:
    """Describe a package's functions and then its classes, except those already `shown`."""
    yield from (package, "=" * len(package))
    things = {f"{package}.{name}": pkgutil.resolve_name(f"{package}.{name}") for name in names}
    for name, thing in sorted(things.items(), key=lambda item: inspect.isclass(item[1])):
        if thing in shown:
            continue
        shown.append(thing)
        if inspect.isfunction(thing):
            yield f"\n.. autofunction:: {name}"
        elif inspect.isclass(thing):
            yield f"\n.. autoclass:: {name}"
            if members := _own_members(thing):
                yield f"   :members: {', '.join(members)}"
            for key, field in getattr(thing, "model_fields", {}).items():
                if field.description:
                    yield f"\n   ``{key}``\n      {field.description}"


def _own_members(cls: type) -> list[str]:
    """Name the documented methods and properties that lupi defines, inherited or not."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("lupi")]
    names = dict.fromkeys(name for base in ours for name in vars(base))
    members = {name: inspect.getattr_static(cls, name) for name in names if name[0] != "_"}
    return [
        name
        for name, member in members.items()
        if hasattr(member, "__get__") and member.__doc__ and not name.endswith("_request")
    ]


def _settings(model: type[BaseModel], path: str) -> Iterator[str]:
    yield from ("", "| Setting | Default | Meaning |", "|---|---|---|")
    sections = []
    for key, field in model.model_fields.items():
        if inner := nested_settings(field.annotation):
            name = f"{path}.{key}".lstrip(".")
            about = field.description or inspect.getdoc(inner).partition("\n")[0]
            sections += ["", f"## `[{name}]`", "", about, *_settings(inner, name)]
        elif field.is_required() or field.default is None:
            yield f"| `{key}` | {'required' if field.is_required() else ''} | {field.description} |"
        else:
            default = json.dumps(to_jsonable_python(field.default))
            yield f"| `{key}` | `{default}` | {field.description} |"
    yield from sections


def _commands(command, path: str) -> Iterator[str]:
    if hasattr(command, "commands"):
        for name, inner in command.commands.items():
            yield from _commands(inner, f"{path} {name}")
    else:
        context = command.context_class(command, info_name=path, terminal_width=88)
        yield from ("", f"## `{path}`", "", "```text", command.get_help(context), "```")
