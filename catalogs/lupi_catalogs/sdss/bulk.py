"""Galaxy Zoo's table 2 and the MPA-JHU FITS files, as the archive's tables would give them."""

import logging
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from lupi_catalogs.archives.pages import Pages
from lupi_catalogs.errors import CatalogError
from lupi_catalogs.formats.opening import open_table
from lupi_catalogs.recipe.cleaning import clean_numbers
from lupi_catalogs.recipe.missing import Cleaning
from lupi_catalogs.sdss.columns import spectra
from lupi_catalogs.sdss.columns.identifiers import names_a_spectrum, spec_obj_id
from lupi_catalogs.sdss.columns.votes import FRACTIONS
from lupi_catalogs.sdss.settings import BulkFiles
from lupi_catalogs.tables.ids import exact_ids
from lupi_catalogs.tables.names import find_column
from lupi_catalogs.tables.table import read_whole

logger = logging.getLogger(__name__)

_AS_FOUND = Cleaning(sentinels=[], ranges={})


def read_zoo_table(path: Path) -> pa.Table:
    table = open_table(path)
    objid, *numbers = table.resolve(["OBJID", "NVOTE", *map(str.upper, FRACTIONS)])
    rows = read_whole(table, [objid, *numbers])
    values, _ = clean_numbers(rows, numbers, _AS_FOUND)
    try:
        ids = exact_ids(rows[objid], objid).cast(pa.int64())
        nvote = pa.array(values[:, 0], from_pandas=True).cast(pa.int64())
    except pa.ArrowInvalid as error:
        raise CatalogError(f"{path}: OBJID and NVOTE must be integers: {error}") from None
    if ids.null_count or not (ids.to_numpy() >> 59 == 1).all():
        raise CatalogError(f"{path}: OBJID must hold a DR7 objID in every row, as table 2 does")
    fractions = [pa.array(column, from_pandas=True) for column in values.T[1:]]
    return pa.table([ids, nvote, *fractions], ["dr7objid", "nvote", *FRACTIONS])


class SpectraFiles:
    """The MPA-JHU files, whose rows belong together only by their number."""

    def __init__(self, bulk: BulkFiles) -> None:
        assert bulk.gal_info
        self._info = open_table(bulk.gal_info)
        self._key_columns = self._info.resolve(["PLATEID", "MJD", "FIBERID"])
        self._parts = []
        for path, names in [
            # gal_info has no `reliable`, which the database added.
            (bulk.gal_info, [name for name in spectra.INFO_COLUMNS if name != "reliable"]),
            (bulk.gal_line, spectra.LINE_COLUMNS),
            (bulk.gal_indx, spectra.INDEX_COLUMNS),
        ]:
            if path:
                table = open_table(path)
                found = {n: c for n in names if (c := find_column(n, table.columns))}
                if not found:
                    raise CatalogError(f"{path} has none of {', '.join(names[:4]).upper()}, ...")
                if lacking := [name.upper() for name in names if name not in found]:
                    logger.warning("%s has no %s, which stay null.", path, ", ".join(lacking))
                self._parts.append((table, found))
        for path, name in zip((bulk.mass, bulk.sfr, bulk.ssfr), spectra.EXTRA_COLUMNS, strict=True):
            if path:
                table = open_table(path)
                self._parts.append((table, {name: table.resolve(["MEDIAN"])[0]}))

    def extract(self, specobjids: pa.ChunkedArray, file: Path) -> Pages:
        """Write the rows of some spectra to one Parquet file."""
        keys = self._keys()
        _, first = np.unique(keys, return_index=True)
        chosen = np.zeros(len(keys), bool)
        chosen[first] = np.isin(keys[first], specobjids.drop_null().to_numpy())
        columns = {"specobjid": pa.array(keys[chosen])}
        for table, names in self._parts:
            pieces, rows = [np.empty((0, len(names)), np.float32)], 0
            for batch in table.batches(names.values()):
                if rows + len(batch) <= len(keys):
                    kept = batch.filter(chosen[rows : rows + len(batch)])
                    values, _ = clean_numbers(kept, list(names.values()), _AS_FOUND)
                    pieces.append(values.astype(np.float32))
                rows += len(batch)
            if rows != len(keys):
                raise CatalogError(
                    f"{table.source} has {rows:,} rows and {self._info.source} has {len(keys):,}; "
                    "the MPA-JHU files are matched by row number, so use them as downloaded"
                )
            for name, column in zip(names, np.concatenate(pieces).T, strict=True):
                unknown = (column == -1) | (column < -90) if name in spectra.EXTRA_COLUMNS else None
                columns[name] = pa.array(column, mask=unknown)
        extracted = pa.table(columns)
        pq.write_table(extracted, file, row_group_size=65_536, use_dictionary=False)
        return Pages([file], extracted.schema, "specobjid")

    def _keys(self) -> NDArray[np.int64]:
        """Give each row's specObjID, or 0 where it names no spectrum."""
        rows = read_whole(self._info, self._key_columns)
        values, _ = clean_numbers(rows, self._key_columns, _AS_FOUND)
        parts = np.nan_to_num(values).astype(np.int64).T
        return np.where(names_a_spectrum(*parts), spec_obj_id(*parts), 0)
