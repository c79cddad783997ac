"""Everything that decides what a query fetches."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from lupi_catalogs.archives.address import HIDDEN_LOGIN, base_url
from lupi_catalogs.flags import Column, Condition, Flag, Position
from lupi_catalogs.recipe.missing import Cleaning
from lupi_catalogs.settings import IDS_FILE, LIST_FILE, NOT_FOUND_FILE, Finding, Origin, Progress
from lupi_catalogs.tap.adql import is_one_condition

if TYPE_CHECKING:
    from lupi_catalogs.building.manifest import Manifest

SERVICES = {
    "datalab": "https://datalab.noirlab.edu/tap",
    "euclid": "https://eas.esac.esa.int/tap-server/tap",
    "gaia": "https://gea.esac.esa.int/tap-server/tap",
    "irsa": "https://irsa.ipac.caltech.edu/TAP",
    "rubin": "https://data.lsst.cloud/api/tap",
    "vizier": "https://tapvizier.cds.unistra.fr/TAPVizieR/tap",
}
LIST_POSITION = ("list_ra", "list_dec")
_CHOICES = f"{', '.join(SERVICES)}, or the URL of any TAP service"


def _address(service: str) -> str:
    if service.isalnum() and service.lower() not in SERVICES:
        raise ValueError(f"must be {_CHOICES}, not {service!r}")
    return base_url(SERVICES.get(service.lower(), service))


Service = Annotated[str, AfterValidator(_address), HIDDEN_LOGIN, Flag("SERVICE", argument=True)]


class QuerySettings(Origin, title="The query"):
    """How to make a catalogue from a table of a TAP service."""

    service: Service = Field(description=f"{_CHOICES}.", repr=False)
    table: Annotated[str, Flag("NAME")] = Field(description="Such as gaiadr3.gaia_source.")
    id: Annotated[str, Flag("COLUMN")] = Field(description="The column that identifies an object.")
    columns: list[str] = Field(default=[], description="The columns to fetch; by default all.")
    where: Condition = Field(default=None, description="A condition on the rows, in ADQL.")
    ids: Path | None = Field(default=None, description="Fetch these IDs: one a line, or a table.")
    id_column: Column = Field(default=None, description="The list's IDs, if not named as `id` is.")
    positions: Path | None = Field(
        default=None, description="Fetch what is near this table's rows."
    )
    radius: Annotated[float | None, Flag("ARCSEC")] = Field(
        default=None, gt=0, le=3600, description="How near to `positions`, in arcseconds."
    )
    position: Annotated[Position | None, Flag("RA,DEC")] = Field(
        default=None, description="The service's columns of degrees, if lupi cannot tell."
    )
    list_position: Annotated[Position | None, Flag("RA,DEC")] = Field(
        default=None, description="The position columns of `positions`, if lupi cannot tell."
    )
    position_unit: Literal["deg", "rad"] | None = Field(
        default=None, description="Of `positions`, if they state no unit and could be in radians."
    )
    label: Column = Field(default=None, description="The column of classes.")
    features: list[str] = Field(default=[], description="Columns known for every galaxy.")
    privileged: list[str] = Field(default=[], description="Columns known only in training.")
    page_rows: int = Field(default=100_000, ge=2, description="Rows to ask for at a time.")
    timeout: float = Field(default=600.0, gt=0, description="Seconds to wait for a reply.")
    retries: int = Field(default=6, ge=0, le=20, description="Further tries of a failed request.")
    retry_wait: float = Field(default=2.0, ge=0, description="Seconds before the first retry.")
    cleaning: Cleaning = Field(default=Cleaning(), description="Values that mean missing.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if "," in self.id:
            raise ValueError("--id must be one column; it may repeat, so give a key's first part")
        if self.ids and self.positions:
            raise ValueError("give --ids or --positions, not both")
        if bool(self.positions) != bool(self.radius):
            raise ValueError("--positions and --radius go together")
        if self.where and not is_one_condition(self.where):
            raise ValueError("--where must be one condition, with its brackets and quotes paired")
        return self

    def build(self, out: Path, progress: Progress) -> "Manifest":
        """Fetch the catalogue into a folder."""
        from lupi_catalogs.tap.query import query_catalog

        return query_catalog(self, out, progress)

    def for_rebuild(self, folder: Path) -> Self:
        """Read any list from the catalogue's own copy."""
        if self.positions:
            own = {"positions": folder / LIST_FILE, "list_position": LIST_POSITION}
            return self.model_copy(update=own)
        listed = {"ids": folder / LIST_FILE, "id_column": "requested"}
        return self.model_copy(update=listed if self.ids else {})

    def examine(self) -> Iterator[Finding]:
        """Ask the table for one row, and the service for what it allows."""
        from lupi_catalogs.tap.query import examine

        return examine(self)

    @property
    def lists(self) -> list[str]:
        """The lists of IDs that a query writes."""
        return [IDS_FILE, NOT_FOUND_FILE, LIST_FILE] if self.ids or self.positions else [IDS_FILE]
