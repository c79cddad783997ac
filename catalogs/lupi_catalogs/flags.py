"""How a setting appears as a flag. A field of a plain type needs nothing from here."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BeforeValidator


@dataclass(frozen=True)
class Flag:
    """What a field's name and type do not say about its flag; it goes in `Annotated`."""

    metavar: str = ""  # stands for the value in the help
    name: str = ""  # the flag's spelling, if not the field's name
    offered: bool = True  # False leaves the setting to files and Python.
    argument: bool = False  # given by position on the command line
    repeated: bool = False  # Each use gives one item, commas and all; other lists split at commas.
    parse: Callable[[str], Any] | None = None  # reads an item or a mapping's pair, or ValueError
    merge: Callable[[Any, Any], Any] | None = None  # combines an earlier value with the new one
    replaces: tuple[str, ...] = ()  # settings of a file that are dropped when this one is given


def all_of(conditions: Any) -> Any:
    if not isinstance(conditions, list | tuple):
        return conditions
    if len(conditions := list(filter(None, conditions))) == 1:
        return conditions[0]
    return " AND ".join(f"({condition})" for condition in conditions) or None


def _two_columns(names: Any) -> Any:
    if isinstance(names, list | tuple) and len(names) != 2:
        raise ValueError(f"a position is two columns, as in ra,dec, not {len(names)}")
    return names


def _with_commas(names: Any) -> Any:
    return ",".join(map(str, names)) if isinstance(names, list | tuple) else names


Column = Annotated[str | None, Flag("COLUMN")]
Key = Annotated[str | None, BeforeValidator(_with_commas), Flag("COLUMN[,COLUMN]")]
# Given several times, or as a list, all of the conditions must hold.
Condition = Annotated[str | None, BeforeValidator(all_of), Flag("SQL", repeated=True)]
Definitions = Annotated[dict[str, str], Flag("NAME=SQL", repeated=True, merge=operator.or_)]
Position = Annotated[tuple[str, str], BeforeValidator(_two_columns), Flag("RA,DEC")]
