"""Archives and users' tables in, Parquet out."""

from lupi_catalogs.columns.imaging import (
    IMAGING_FEATURES,
    RAW_IMAGING_COLUMNS,
    derive_imaging,
    imaging_inputs,
)
from lupi_catalogs.errors import ArchiveUnavailable, CatalogError
from lupi_catalogs.tables.cleaning import Cleaning, clean_numbers
from lupi_catalogs.tables.formats import open_table
from lupi_catalogs.tables.ids import exact_ids
from lupi_catalogs.tables.outliers import far_out_warnings
from lupi_catalogs.tables.table import Roles, Table

__all__ = [
    "IMAGING_FEATURES",
    "RAW_IMAGING_COLUMNS",
    "ArchiveUnavailable",
    "CatalogError",
    "Cleaning",
    "Roles",
    "Table",
    "clean_numbers",
    "derive_imaging",
    "exact_ids",
    "far_out_warnings",
    "imaging_inputs",
    "open_table",
]
