"""Commands whose flags follow from settings.

A parameter annotated with a class of settings stands for a flag for each of its fields, and
receives the settings. `Annotated[Given, SomeSettings]` receives the options that were given, to
lay over a file's. `Annotated[..., Only("a", "b")]` offers only those options.
"""

import inspect
from collections import defaultdict
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic import BaseModel
from typer.core import TyperCommand

from lupi_flows.errors import LupiError
from lupi_flows.options import Option, alternatives, nested_settings, options_of, settings_from

Given = dict[str, Any]

_METAVARS: dict[Any, str] = {
    dict: "NAME=VALUE,...",
    list: "A,B",
    tuple: "A,B",
    int: "N",
    float: "NUMBER",
    Path: "PATH",
}


class Only:
    def __init__(self, *names: str) -> None:
        self.names = names


class _Command(TyperCommand):
    """Groups the help into panels, which Typer itself does only in Rich's slower, boxed style."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        panels = defaultdict(list)
        for parameter in self.get_params(ctx):
            title = getattr(parameter, "rich_help_panel", None)
            if record := parameter.get_help_record(ctx):
                panels[title or f"{parameter.param_type_name.title()}s"].append(record)
        for title in sorted(panels, key=lambda title: title != "Arguments"):
            with formatter.section(title):
                formatter.write_dl(panels[title])


def add_commands(app: typer.Typer, *functions: Callable[..., None]) -> None:
    for function in functions:
        app.command(function.__name__.rstrip("_"), cls=_Command)(_with_flags(function))


def split_names(text: str) -> list[str]:
    """Read `a,b` or `a, b`."""
    return [name.strip() for name in text.split(",") if name.strip()]


def _with_flags(function: Callable[..., None]) -> Callable[..., None]:
    parameters, groups = [], {}
    for name, parameter in inspect.signature(function).parameters.items():
        is_annotated = get_origin(parameter.annotation) is Annotated
        notes = get_args(parameter.annotation) if is_annotated else (parameter.annotation,)
        if kind := next(filter(None, map(nested_settings, notes)), None):
            groups[name] = notes[0], _offered(kind, notes[-1])
            parameters += [_parameter(name, option) for option in groups[name][1]]
        else:
            parameters.append(parameter.replace(kind=parameter.KEYWORD_ONLY))

    @wraps(function)
    def command(**values: Any) -> None:
        for name, (wanted, options) in groups.items():
            typed = [(option, values.pop(f"{name}_{option.name}")) for option in options]
            given = {each.name: _read(each, text) for each, text in typed if text is not None}
            values[name] = given if wanted is Given else settings_from(wanted, **given)
        function(**values)

    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in parameters}
    return command


def _offered(kind: type[BaseModel], note: Any) -> list[Option]:
    options = options_of(kind)
    if isinstance(note, Only):
        return [options[name] for name in note.names]
    plain = (each for each in options.values() if not nested_settings(each.field.annotation))
    return [each for each in plain if each.flag.offered]


def _spelling(option: Option) -> str:
    return option.flag.name or f"--{option.name.replace('_', '-')}"


def _container(option: Option) -> Any:
    """Give the option's type of list, tuple or mapping, if it has one."""
    return next((each for each in option.types if get_origin(each) in (list, tuple, dict)), None)


def _is_repeated(option: Option) -> bool:
    return option.flag.repeated or Path in get_args(_container(option))


def _metavar(option: Option) -> str:
    kind = _container(option) or option.types[0]
    if get_origin(kind) is Literal:
        return option.flag.metavar or "|".join(map(str, get_args(kind)))
    shape = Path if Path in get_args(kind) else get_origin(kind) or kind
    return option.flag.metavar or _METAVARS.get(shape, "TEXT")


def _parameter(group: str, option: Option) -> inspect.Parameter:
    """Declare a flag that takes text, which the settings will convert and check."""
    flag, is_switch = _spelling(option), option.types == [bool]
    meaning = option.field.description or ""
    if _is_repeated(option):
        meaning += " Repeatable."
    if is_switch and option.default:
        meaning += " On by default."
    elif not is_switch and isinstance(option.default, str | int | float):
        meaning += f" Default: {option.default}."
    if option.flag.argument:
        declared = typer.Argument(metavar=_metavar(option), help=meaning)
    else:
        declared = typer.Option(
            f"{flag}/--no-{flag[2:]}" if is_switch else flag,
            metavar=None if is_switch else _metavar(option),
            help=meaning,
            show_default=False,
            rich_help_panel=option.title,
        )
    takes_many = _container(option) or _is_repeated(option)
    kind: Any = bool if is_switch else list[str] if takes_many else str
    return inspect.Parameter(
        f"{group}_{option.name}",
        inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if option.field.is_required() else None,
        annotation=Annotated[kind | None, declared],
    )


def _read(option: Option, typed: Any) -> Any:
    """Gather the uses of a flag into one list or mapping."""
    if not isinstance(typed, list):
        return typed
    items = typed if _is_repeated(option) else split_names(",".join(typed))
    if get_origin(_container(option)) is not dict:
        return items
    found: dict[str, Any] = {}
    for item in items:
        try:
            name, value = option.flag.parse(item) if option.flag.parse else _pair(option, item)
        except ValueError:
            form = _metavar(option).removesuffix(",...")
            raise LupiError(f"{_spelling(option)} {item} must be {form}") from None
        if found.setdefault(name, value) != value:
            raise LupiError(f"{_spelling(option)} gives {name} twice")
    return found


def _pair(option: Option, item: str) -> tuple[str, str | None]:
    """Read NAME=VALUE, or NAME alone where the mapping's values may be None."""
    name, _, value = (part.strip() for part in item.partition("="))
    if not (name and (value or NoneType in alternatives(get_args(_container(option))[1]))):
        raise ValueError(item)
    return name, value or None
