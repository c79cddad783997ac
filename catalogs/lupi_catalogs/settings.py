"""What the settings of any catalogue offer, and those of an import."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple, Self

from pydantic import BaseModel, Field, PlainSerializer

from lupi_catalogs.errors import CatalogError
from lupi_catalogs.flags import Column, Flag, Key, Position
from lupi_catalogs.recipe.missing import Cleaning
from lupi_catalogs.tables.options import ReadOptions
from lupi_catalogs.urls import redact

if TYPE_CHECKING:
    from lupi_catalogs.building.manifest import Manifest

# Called with the name of a step, the units done and the units in all.
Progress = Callable[[str, int, int], None]

IDS_FILE, NOT_FOUND_FILE, LIST_FILE = "catalog_ids.txt", "not_found.csv", "id_list.parquet"

# A manifest holds the settings as JSON, and must not hold a URL's secrets.
_Url = Annotated[str, Field(pattern="://"), PlainSerializer(redact, str, when_used="json")]
PathOrUrl = Annotated[_Url | Path, Field(union_mode="left_to_right")]


class Finding(NamedTuple):
    """One line of `lupi doctor`."""

    text: str
    works: bool


class Section(BaseModel, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True):
    pass


class Origin(Section):
    """Settings that make a catalogue: all that building, rebuilding and the flows need of them."""

    @abstractmethod
    def build(self, out: Path, progress: Progress) -> "Manifest":
        """Make the catalogue in a folder."""

    def for_rebuild(self, folder: Path) -> Self:
        """Give settings that ask for the same objects as the catalogue in a folder holds."""
        return self

    def examine(self) -> Iterator[Finding]:
        """Try the archive. The last finding says whether a build should work."""
        raise CatalogError("this catalogue was imported from files, so it has no archive to try")

    @property
    def lists(self) -> list[str]:
        """The names of the files that a build writes beside the table and the manifest."""
        return []


class Join(Section):
    """A table whose columns are added to the main table's rows."""

    table: PathOrUrl = Field(description="A table of labels, spectra or anything else.")
    id: Key = Field(default=None, description="Its ID column, if named unlike the main one.")
    position: Position | None = Field(
        default=None, description="Its RA and Dec columns, if named unlike the main ones."
    )
    reading: ReadOptions = Field(default=ReadOptions(), description="How to read it.")


class ImportSettings(Origin, title="Columns"):
    """How to make a catalogue from a user's own tables."""

    table: Annotated[PathOrUrl, Flag("TABLE", argument=True)] = Field(
        description="The main table; each of its rows becomes one row."
    )
    reading: ReadOptions = Field(default=ReadOptions(), description="How to read the main table.")
    joins: list[Join] = Field(default=[], description="Tables to join onto it.")
    id: Key = Field(default=None, description="The column or columns of IDs: the key of joins.")
    radius: Annotated[float | None, Flag("ARCSEC")] = Field(
        default=None, gt=0, le=3600, description="Join by position within so many arcseconds."
    )
    position: Position = Field(
        default=("ra", "dec"), description="RA and Dec columns; by default, the table's own."
    )
    position_unit: Literal["deg", "rad"] | None = Field(
        default=None, description="Of positions that state no unit and could be in radians."
    )
    label: Column = Field(default=None, description="The column of classes.")
    features: list[str] = Field(default=[], description="Columns known for every galaxy.")
    privileged: list[str] = Field(default=[], description="Columns known only in training.")
    cleaning: Cleaning = Field(default=Cleaning(), description="Values that mean missing.")

    def build(self, out: Path, progress: Progress) -> "Manifest":
        """Import the tables into a folder."""
        from lupi_catalogs.building.importing import import_catalog

        return import_catalog(self, out)
