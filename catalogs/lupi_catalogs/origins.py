"""Every kind of settings that can make a catalogue. A new archive adds its own here."""

from typing import Any

from lupi_catalogs.sdss.settings import CatalogSettings, as_released
from lupi_catalogs.settings import ImportSettings
from lupi_catalogs.tap.settings import QuerySettings

AnyOrigin = CatalogSettings | QuerySettings | ImportSettings


def from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """Restate the settings of a released manifest, so that they still give the same rows."""
    return stored if "table" in stored else as_released(stored)
