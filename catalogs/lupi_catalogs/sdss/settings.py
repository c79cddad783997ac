"""Everything that decides what an SDSS catalogue holds."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from lupi_catalogs.archives.address import Address
from lupi_catalogs.flags import Column, Flag
from lupi_catalogs.recipe.missing import Cleaning
from lupi_catalogs.sdss.columns.ranges import RANGES, with_sdss_ranges
from lupi_catalogs.settings import (
    IDS_FILE,
    LIST_FILE,
    NOT_FOUND_FILE,
    Finding,
    Origin,
    Progress,
    Section,
)

if TYPE_CHECKING:
    from lupi_catalogs.building.manifest import Manifest

IdKind = Literal["auto", "dr7objid", "dr8objid", "specobjid"]


class Cuts(Section):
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
        description="Keep the galaxies that get no label: the whole votes table.",
    )
    random_sample: int = Field(
        default=20_000,
        ge=0,
        description="Also keep about so many galaxies drawn at random, whatever their votes.",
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


class BulkFiles(Section):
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


class CatalogSettings(Origin, title="The archive"):
    """How to build a catalogue from SkyServer."""

    skyserver: Annotated[Address, Flag("URL")] = Field(
        default="https://skyserver.sdss.org",
        description="Base URL of SkyServer or of a sandbox, without /drN.",
        repr=False,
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
    magnitude_errors: bool = Field(default=True, description="Fetch each magnitude's error.")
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

    def build(self, out: Path, progress: Progress) -> "Manifest":
        """Fetch the catalogue into a folder."""
        from lupi_catalogs.sdss.build import build_catalog

        return build_catalog(self, out, progress)

    def for_rebuild(self, folder: Path) -> Self:
        """Read any list of IDs from the catalogue's own copy."""
        listed = {"ids": folder / IDS_FILE, "id_column": None}
        return self.model_copy(update=listed if self.ids else {})

    def examine(self) -> Iterator[Finding]:
        """Ask each table for one row."""
        from lupi_catalogs.sdss.archive.doctor import examine

        return examine(self)

    @property
    def lists(self) -> list[str]:
        """The lists of IDs that a build writes."""
        return [IDS_FILE, NOT_FOUND_FILE, LIST_FILE] if self.ids else [IDS_FILE]


def as_released(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had no errors and no random sample, and only the ranges that it lists."""
    unlimited = dict.fromkeys(RANGES, (-math.inf, math.inf))
    cleaning = stored["cleaning"] | {"ranges": unlimited | stored["cleaning"]["ranges"]}
    cuts = stored["cuts"] | {"random_sample": 0}
    return stored | {"magnitude_errors": False, "cuts": cuts, "cleaning": cleaning}
