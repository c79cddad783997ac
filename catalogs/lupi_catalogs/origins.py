"""Every kind of settings that can make a catalogue. A new archive adds its own here."""

from typing import Any

from lupi_catalogs.sdss.settings import CatalogSettings, as_released
from lupi_catalogs.settings import ImportSettings
from lupi_catalogs.tap.settings import QuerySettings

AnyOrigin = CatalogSettings | QuerySettings | ImportSettings


def from_format_1(stored: dict[str, Any], columns: list[str]) -> dict[str, Any]:
    """Restate the settings of a released manifest, so that they still give the same rows."""
    if "table" not in stored:
        return as_released(stored)
    # An import listed SDSS's ranges, whether or not it had those columns.
    had, cleaning = {name.lower() for name in columns}, stored["cleaning"]
    ranges = {name: span for name, span in cleaning["ranges"].items() if name.lower() in had}
    return stored | {"cleaning": cleaning | {"ranges": ranges}}
