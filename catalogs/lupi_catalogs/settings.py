"""Everything that decides what a catalogue holds."""

from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, Field, field_validator, model_validator

from lupi_catalogs.flags import Column, Flag, Key, Position
from lupi_catalogs.recipe.missing import Cleaning
from lupi_catalogs.sdss.columns.ranges import with_sdss_ranges
from lupi_catalogs.tables.options import ReadOptions

IdKind = Literal["auto", "dr7objid", "dr8objid", "specobjid"]


class _Section(BaseModel, extra="forbid", allow_inf_nan=False):
    pass


class Cuts(_Section):
    """Which galaxies get a label, which are kept, and which spectra are used."""

    min_votes: int = Field(
        default=51, ge=0, le=10_000, description="Fewest votes for a label; the paper has over 50."
    )
    agreement: float = Field(
        default=0.95, ge=0, le=1, description="Share of votes for an elliptical or spiral label."
    )
    mergers: bool = Field(default=True, description="Label mergers as a third class.")
    merger_agreement: float = Field(
        default=0.6, ge=0, le=1, description="Share of votes for a merger; few reach 0.95."
    )
    keep_unlabelled: bool = Field(
        default=False,
        description="Keep the galaxies that get no label: the whole votes table, for study.votes.",
    )
    complete_imaging: bool = Field(
        default=True, description="Drop galaxies that lack an imaging feature, unless in `ids`."
    )
    reliable_spectra: bool = Field(
        default=True, description="Ignore spectra marked unreliable or with a redshift warning."
    )
    min_spectrum_sn: float = Field(
        default=2.0, ge=0, description="Ignore spectra with a lower median signal-to-noise ratio."
    )


class BulkFiles(_Section):
    """Downloaded files to read in place of the archive's tables."""

    zoo_table2: Path | None = Field(default=None, description="Galaxy Zoo 1 table 2.")
    gal_info: Path | None = Field(
        default=None, description="MPA-JHU gal_info; with it, spectra come from these files only."
    )
    gal_line: Path | None = Field(default=None, description="MPA-JHU gal_line: emission lines.")
    gal_indx: Path | None = Field(default=None, description="MPA-JHU gal_indx: spectral indices.")
    mass: Path | None = Field(default=None, description="MPA-JHU totlgm: stellar masses.")
    sfr: Path | None = Field(default=None, description="MPA-JHU gal_totsfr: star-formation rates.")
    ssfr: Path | None = Field(default=None, description="MPA-JHU gal_totspecsfr: specific rates.")

    @model_validator(mode="after")
    def _aligned_with_info(self) -> Self:
        if not self.gal_info and any(
            (self.gal_line, self.gal_indx, self.mass, self.sfr, self.ssfr)
        ):
            raise ValueError(
                "the MPA-JHU files need gal_info, which names the spectrum of each row"
            )
        return self


class CatalogSettings(_Section, title="The archive"):
    """How to build a catalogue from SkyServer."""

    skyserver: Annotated[str, Flag("URL")] = Field(
        default="https://skyserver.sdss.org",
        description="Base URL of SkyServer or of a sandbox, without /drN.",
    )
    min_interval: float = Field(
        default=1.1, ge=0, le=3600, description="Seconds between requests; SDSS allows 60 a minute."
    )
    ids: Path | None = Field(
        default=None,
        description="File of IDs to fetch, whatever their votes, in place of a sample.",
    )
    id_kind: Annotated[IdKind, Flag("KIND")] = Field(
        default="auto", description="dr7objid, dr8objid or specobjid; auto reads their bits."
    )
    id_column: Column = Field(
        default=None, description="The column of IDs, if `ids` is a table with several candidates."
    )
    release: int = Field(
        default=17, ge=8, le=99, description="Data release for Galaxy Zoo and MPA-JHU tables."
    )
    votes_table: Literal["zooSpec", "zooVotes"] = Field(
        default="zooSpec",
        description="zooSpec, or zooVotes: more votes, and galaxies with no spectrum too.",
    )
    imaging_fallback: bool = Field(
        default=False,
        description="Take imaging from `release`, not DR7: another reduction, with no texture.",
    )
    timeout: float = Field(default=630.0, gt=0, description="Seconds to wait for a reply.")
    retries: int = Field(default=6, ge=0, le=20, description="Further tries of a failed request.")
    retry_wait: float = Field(
        default=2.0, ge=0, description="Seconds before the first retry; it doubles each time."
    )
    rate_limit_wait: float = Field(
        default=61.0, ge=0, le=3600, description="Seconds to wait when told of too many queries."
    )
    page_rows: int = Field(default=5000, ge=1, le=500_000, description="Rows to ask for at a time.")
    cuts: Cuts = Field(
        default=Cuts(), description="Labels, and which galaxies and spectra to keep."
    )
    bulk: BulkFiles = Field(default=BulkFiles(), description="Downloaded files to start from.")
    cleaning: Cleaning = Field(
        default=with_sdss_ranges(Cleaning()), description="Archive values that mean missing."
    )

    _with_sdss_ranges = field_validator("cleaning")(with_sdss_ranges)

    @field_validator("skyserver")
    @classmethod
    def _base_url(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.query:
            raise ValueError(f"must be a base URL such as http://127.0.0.1:8765, not {url!r}")
        return url.rstrip("/")

    @field_validator("release")
    @classmethod
    def _has_skyserver(cls, release: int) -> int:
        if release == 11:
            raise ValueError("DR11 has no SkyServer")
        return release

    @model_validator(mode="after")
    def _one_source_of_votes(self) -> Self:
        if self.bulk.zoo_table2 and self.votes_table != "zooSpec":
            raise ValueError("Galaxy Zoo's table 2 holds the votes of zooSpec, not of zooVotes")
        return self


class Join(_Section):
    """A table whose columns are added to the main table's rows."""

    table: Path = Field(description="A table of labels, spectra or anything else.")
    id: Key = Field(default=None, description="Its ID column, if named unlike the main one.")
    position: Position | None = Field(
        default=None, description="Its RA and Dec columns, if named unlike the main ones."
    )
    reading: ReadOptions = Field(default=ReadOptions(), description="How to read it.")


class ImportSettings(_Section, title="Columns"):
    """How to make a catalogue from a user's own tables."""

    table: Annotated[Path, Flag("TABLE", argument=True)] = Field(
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
