"""What a catalogue folder records about itself."""

import json
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from lupi_catalogs.errors import CatalogError
from lupi_catalogs.origins import AnyOrigin, from_format_1
from lupi_catalogs.tables.parquet import FORMAT_VERSION, require_known_format

MANIFEST_FILE = "manifest.json"


class JoinCounts(BaseModel):
    """How one table joined onto the main table of an import."""

    table: str
    matched: int = 0
    unmatched: int = 0
    with_several_matches: int = 0
    sharing_a_match: int = 0
    unused: int = 0


class Manifest(BaseModel):
    """The content of `manifest.json`."""

    format_version: int = FORMAT_VERSION
    lupi_version: str = Field(default_factory=lambda: version("lupi"))
    created: datetime = Field(default_factory=lambda: datetime.now(UTC))
    simulated: bool
    rows: int
    content_hash: str = Field(description="SHA-256 of the rows, whatever their storage.")
    columns: dict[str, str] = Field(description="The type of each column.")
    classes: dict[str, int] = Field(description="Rows with each label.")
    settings: AnyOrigin
    sources: dict[str, str] = Field(default={}, description="The release or file of each part.")
    sql: list[str] = Field(default=[], description="The queries that were sent.")
    requests: int = Field(default=0, description="Requests of this build, with probes and retries.")
    pages_fetched: int = Field(default=0, description="Pages that no earlier build had saved.")
    candidates: int = Field(description="Rows, or IDs, before any cut.")
    lost: dict[str, int] = Field(default={}, description="Rows lost at each cut, in order.")
    spectra: dict[str, int] = Field(default={}, description="Rows by the state of their spectrum.")
    cleaned: dict[str, dict[str, int]] = Field(default={}, description="Values made null, and why.")
    joins: list[JoinCounts] = []
    inputs: dict[str, str] = Field(default={}, description="SHA-256 of each file that was read.")
    files: dict[str, str] = Field(default={}, description="SHA-256 of each file in the folder.")


def read_manifest(folder: Path) -> Manifest:
    file = Path(folder) / MANIFEST_FILE
    if not file.is_file():
        raise CatalogError(f"{folder} is not a finished catalogue: it has no {MANIFEST_FILE}")
    try:
        content = json.loads(file.read_bytes())
        require_known_format(content["format_version"], folder)
        if content["format_version"] == 1:
            content["settings"] = from_format_1(content["settings"], content["columns"])
        return Manifest.model_validate(content)
    except (ValidationError, ValueError, KeyError, TypeError) as error:
        raise CatalogError(f"{file} is damaged, or is not the manifest of a catalogue") from error
