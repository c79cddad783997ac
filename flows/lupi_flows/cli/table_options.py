"""The flags that say what a table's columns are, and how to prepare them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from typer import Argument, Option

from lupi_flows.cli.cleaning import cleaning_from
from lupi_flows.cli.options import split_names
from lupi_flows.cli.reading import reading_from
from lupi_flows.errors import LupiError

if TYPE_CHECKING:
    from lupi_flows.intake.settings import TableSettings

Settings = TypeVar("Settings", bound="TableSettings")

Model = Annotated[Path, Argument(metavar="MODEL", help="A model.lupi, or the folder of one.")]
Out = Annotated[Path, Option(metavar="DIR", help="Folder for the results. Rerun to resume.")]
Label = Annotated[str | None, Option(metavar="COLUMN", help="The classes.")]
Votes = Annotated[
    str | None, Option(metavar="CLASS=COLUMN,...", help="Each class's votes, in place of a label.")
]
VoteCount = Annotated[str | None, Option(metavar="COLUMN", help="The number of votes.")]
Features = Annotated[str | None, Option(metavar="A,B", help="Columns that prediction needs.")]
Privileged = Annotated[str | None, Option(metavar="C,D", help="Columns for training only.")]
Define = Annotated[
    list[str] | None,
    Option(metavar="NAME=SQL", help="A new column, as in 'u_g=mag_u - mag_g'. Repeatable."),
]
Where = Annotated[str | None, Option(metavar="SQL", help="Use only these rows: 'mag_r < 17.7'.")]
Weight = Annotated[str | None, Option(metavar="COLUMN", help="Weights, for fits and scores.")]
Group = Annotated[str | None, Option(metavar="COLUMN", help="Never split rows that share it.")]
Id = Annotated[str | None, Option(metavar="COLUMN", help="The IDs, or 'row' for row numbers.")]
Magnitude = Annotated[str | None, Option(metavar="COLUMN", help="Plot the scores against it.")]
Keep = Annotated[str | None, Option(metavar="A,B", help="Columns to carry to the output.")]
Seed = Annotated[int | None, Option(help="Decides every random choice. Default: 0.")]
SettingsOption = Annotated[
    Path | None, Option(metavar="FILE", help="Take [study] and [cluster] from here; flags win.")
]

_LISTS = ("features", "privileged", "variants", "keep", "spectra_curve", "label_curve")
_READING = ("format", "encoding", "names", "separator", "header_line")


def with_flags(base: Settings, flags: dict[str, Any]) -> Settings:
    """Lay a command's flags over settings of the same names. Flags not given are None."""
    given: dict[str, Any] = {
        name: split_names(value) if name in _LISTS else value
        for name, value in flags.items()
        if name in type(base).model_fields and value is not None
    }
    if "define" in given:
        given["define"] = base.define | pairs("--define", given["define"], "'u_g=mag_u - mag_g'")
    if "votes" in given:
        example = "elliptical=p_el,spiral=p_cs"
        given = {
            "label": None,
            **given,
            "votes": pairs("--votes", split_names(given["votes"]), example),
        }
    elif "label" in given:
        given = {"votes": {}, "vote_count": None, **given}
    if "pure" in given:
        items = [item for text in given["pure"] for item in split_names(text)]
        given["pure"] = pairs("--pure", items, "elliptical=0.95")
    if flags.get("balanced") and given.setdefault("goal", "balanced_error") != "balanced_error":
        raise LupiError("--balanced is --goal balanced_error; give one goal")
    if flags.get("sentinel") or flags.get("range"):
        given["cleaning"] = base.cleaning.joined_with(
            cleaning_from(flags["sentinel"], flags["range"])
        )
    reading = reading_from(*(flags[name] for name in _READING)).model_dump(exclude_unset=True)
    given["reading"] = base.reading.model_copy(update=reading)
    return base.model_validate(dict(base) | given)


def pairs(flag: str, items: list[str], example: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for item in items:
        name, _, value = (part.strip() for part in item.partition("="))
        if not (name and value):
            raise LupiError(f"{flag} {item} must be NAME=VALUE, as in {flag} {example}")
        if found.setdefault(name, value) != value:
            raise LupiError(f"{flag} gives {name} twice")
    return found
