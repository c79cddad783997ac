"""Archives and users' tables in, Parquet out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lupi_catalogs.building.manifest import Manifest, read_manifest
from lupi_catalogs.building.verify import verify_catalog
from lupi_catalogs.errors import ArchiveUnavailable, CatalogError
from lupi_catalogs.formats.frames.writer import to_astropy, to_pandas
from lupi_catalogs.formats.opening import open_table
from lupi_catalogs.formats.parquet.files import Piece
from lupi_catalogs.formats.writing import check_writable, write_table
from lupi_catalogs.recipe.cleaning import Cleaning, clean_numbers
from lupi_catalogs.recipe.outliers import far_out_warnings
from lupi_catalogs.recipe.recipe import Recipe
from lupi_catalogs.recipe.view import View
from lupi_catalogs.sdss.agreement import agreement_cut_warning
from lupi_catalogs.sdss.columns.imaging import (
    IMAGING_DEFINITIONS,
    IMAGING_FEATURES,
    RAW_IMAGING_COLUMNS,
    derive_imaging,
    imaging_inputs,
)
from lupi_catalogs.settings import BulkFiles, CatalogSettings, Cuts, ImportSettings, Join
from lupi_catalogs.tables.cells import tidy
from lupi_catalogs.tables.ids import exact_ids
from lupi_catalogs.tables.options import ReadOptions
from lupi_catalogs.tables.table import Roles, Table

# These bring in astroquery, DuckDB or SciPy, which a worker that reads a table does not need.
_LOADED_ON_USE = {
    "build_catalog": "sdss.build",
    "import_catalog": "building.importing",
    "rebuild_catalog": "building.rebuild",
}
if TYPE_CHECKING:
    from lupi_catalogs.building.importing import import_catalog
    from lupi_catalogs.building.rebuild import rebuild_catalog
    from lupi_catalogs.sdss.build import build_catalog
else:

    def __getattr__(name: str) -> Any:
        if name not in _LOADED_ON_USE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_LOADED_ON_USE[name]}"), name)


__all__ = [
    "IMAGING_DEFINITIONS",
    "IMAGING_FEATURES",
    "RAW_IMAGING_COLUMNS",
    "ArchiveUnavailable",
    "BulkFiles",
    "CatalogError",
    "CatalogSettings",
    "Cleaning",
    "Cuts",
    "ImportSettings",
    "Join",
    "Manifest",
    "Piece",
    "ReadOptions",
    "Recipe",
    "Roles",
    "Table",
    "View",
    "agreement_cut_warning",
    "build_catalog",
    "check_writable",
    "clean_numbers",
    "derive_imaging",
    "exact_ids",
    "far_out_warnings",
    "imaging_inputs",
    "import_catalog",
    "open_table",
    "read_manifest",
    "rebuild_catalog",
    "tidy",
    "to_astropy",
    "to_pandas",
    "verify_catalog",
    "write_table",
]
