"""Settings seen as a flat list of options, from which flags and Python keywords both follow."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from lupi_catalogs.flags import Flag
from lupi_flows.errors import LupiError, explain

Settings = TypeVar("Settings", bound=BaseModel)


@dataclass(frozen=True)
class Option:
    """A field, the title of the class that declares it, and the nested section that holds it."""

    name: str
    field: FieldInfo
    title: str | None
    section: str | None = None

    @property
    def flag(self) -> Flag:
        return next((m for m in reversed(self.field.metadata) if isinstance(m, Flag)), Flag())

    @property
    def types(self) -> list[Any]:
        return [each for each in alternatives(self.field.annotation) if each is not NoneType]

    @property
    def default(self) -> Any:
        return None if self.field.is_required() else self.field.default


def alternatives(annotation: Any) -> list[Any]:
    """List the members of a union, without their `Annotated` notes."""
    if get_origin(annotation) is Annotated:
        return alternatives(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [each for member in get_args(annotation) for each in alternatives(member)]
    return [annotation]


def nested_settings(annotation: Any) -> type[BaseModel] | None:
    """Find the class of settings that a field holds, alone, in a list or optionally."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(nested_settings, get_args(annotation))), None)


@cache
def options_of(kind: type[BaseModel]) -> dict[str, Option]:
    """List the fields of settings, and then those of each nested class that has a title."""
    own: dict[str, Option] = {}
    nested: dict[str, Option] = {}
    for name, field in kind.model_fields.items():
        declarer: Any = [c for c in kind.__mro__ if name in getattr(c, "model_fields", {})][-1]
        own[name] = Option(name, field, declarer.model_config.get("title"))
        inner: Any = nested_settings(field.annotation)
        if inner == field.annotation and inner.model_config.get("title"):
            nested |= {n: replace(o, section=name) for n, o in options_of(inner).items()}
    return own | {name: option for name, option in nested.items() if name not in own}


def settings_from(
    kind: type[Settings], base: Settings | None = None, /, **keywords: Any
) -> Settings:
    """Lay options over the defaults, or over `base`. One that is None counts as not given."""
    options = options_of(kind)
    given: dict[str, Any] = {}
    kept = {name: getattr(base, name) for name in base.model_fields_set} if base else {}
    sections: dict[str, dict[str, Any]] = defaultdict(dict)
    for name, value in keywords.items():
        if isinstance(value, Mapping):  # classes may be integers
            value = {str(key): item for key, item in value.items()}
        if value is not None:
            section = name in options and options[name].section
            (sections[section] if section else given)[name] = value
    flags = {name: options[name].flag for name in given if name in options}
    replaced = {name for flag in flags.values() for name in flag.replaces}
    try:
        settings = kind.model_validate({n: kept[n] for n in kept.keys() - replaced} | given)
    except ValidationError as error:
        raise LupiError(explain(error)) from None
    for name, flag in flags.items():
        if flag.merge:
            earlier = kept.get(name, options[name].default)
            setattr(settings, name, flag.merge(earlier, getattr(settings, name)))
    for section, values in sections.items():
        inner = getattr(settings, section)
        setattr(settings, section, settings_from(type(inner), inner, **values))
    return settings
