"""Joining votes, imaging and spectra on disk, and making catalogue rows of them."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lupi_catalogs.archives.pages import Pages
from lupi_catalogs.building.database import batches_of, join_database, read_pages
from lupi_catalogs.recipe.cleaning import Floats, clean_numbers
from lupi_catalogs.sdss.columns.identifiers import plate_mjd_fiber
from lupi_catalogs.sdss.columns.imaging import IMAGING, derive_imaging
from lupi_catalogs.sdss.columns.schema import BANDS, IN_SAMPLE, PHOTOMETRY, catalog_schema
from lupi_catalogs.sdss.columns.spectra import (
    DEFAULT_PRIVILEGED,
    RAW_SPECTRAL_COLUMNS,
    SPECTRAL,
    derive_spectral,
)
from lupi_catalogs.sdss.columns.votes import labels
from lupi_catalogs.sdss.sampling import RandomSample
from lupi_catalogs.sdss.settings import CatalogSettings
from lupi_catalogs.tables.table import Roles

_BATCH_ROWS = 32_768


def joined(objects: pa.Table, parts: list[Pages], scratch: Path) -> Iterator[pa.RecordBatch]:
    """Yield the objects by `dr7objid` with each part's columns; DuckDB spills to `scratch`."""
    with join_database(scratch, f"the pages in {scratch}") as database:
        database.register("objects", objects)
        columns, joins = ["objects.*"], []
        for number, part in enumerate(parts):
            read_pages(database, part).create_view(view := f"part{number}")
            columns += [f'{view}."{n}"' for n in part.schema.names if n not in objects.schema.names]
            joins.append(f"LEFT JOIN {view} USING ({part.key})")
        query = f"SELECT {','.join(columns)} FROM objects {' '.join(joins)} ORDER BY dr7objid"
        yield from batches_of(database.sql(query), _BATCH_ROWS)


class Assembler:
    """Turns joined rows into catalogue rows, and counts all that it leaves out."""

    def __init__(
        self, settings: CatalogSettings, available: set[str], random: RandomSample
    ) -> None:
        self.schema = catalog_schema(settings)
        self._settings, self._random = settings, random
        self._photometry = [name for name in PHOTOMETRY if name in available]
        self._measurements = [name for name in RAW_SPECTRAL_COLUMNS if name in available]
        self._features = [f.name for f in IMAGING if available.issuperset(f.inputs)]
        self._spectral = [c.name for c in SPECTRAL if available.issuperset(c.inputs)]
        self.lost: Counter[str] = Counter()
        self.spectra: Counter[str] = Counter()
        self.cleaned: Counter[tuple[str, str]] = Counter()
        self.unknown: list[int] = []

    def roles(self, simulated: bool) -> Roles:
        return Roles(
            id="dr7objid",
            label="label",
            features=self._features,
            privileged=[name for name in DEFAULT_PRIVILEGED if name in self._spectral],
            privileged_candidates=self._spectral,
            magnitude="dered_r",
            mags=BANDS if self._settings.magnitude_errors else {},
            simulated=simulated,
        )

    def assemble(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        features = derive_imaging(rows, self._settings.cleaning)
        photometry = self._clean(rows, self._photometry)
        kept = self._kept(rows, features)
        rows, features = rows.filter(kept), features.filter(kept)
        measured = self._clean(rows, self._measurements)
        usable = self._usable(measured, len(rows))
        no_spectrum = ~_known(rows["specobjid"])
        parts = plate_mjd_fiber(rows["specobjid"].fill_null(0).to_numpy())
        columns = {
            **_by_name(rows),
            **{name: pa.array(x[kept], from_pandas=True) for name, x in photometry.items()},
            **_by_name(features),
            **derive_spectral({name: np.where(usable, x, np.nan) for name, x in measured.items()}),
            **{
                name: pa.array(part, mask=no_spectrum)
                for name, part in zip(("plate", "mjd", "fiber"), parts, strict=True)
            },
            "label": labels(rows, self._settings.cuts),
            IN_SAMPLE: self._random.holds(rows),
            "sn_median": pa.array(measured.get("sn_median", [None] * len(rows)), from_pandas=True),
        }
        arrays = [columns.get(f.name, pa.nulls(len(rows))).cast(f.type) for f in self.schema]
        return pa.record_batch(arrays, schema=self.schema)

    def _clean(self, rows: pa.RecordBatch, names: list[str]) -> dict[str, Floats]:
        values, counts = clean_numbers(rows, names, self._settings.cleaning)
        self.cleaned += counts
        return dict(zip(names, values.T, strict=True))

    def _kept(self, rows: pa.RecordBatch, features: pa.RecordBatch) -> NDArray[np.bool]:
        imaged = _known(rows["ra"])
        if self._settings.ids:
            kept = imaged | _known(rows["nvote"]) | _known(rows["specobjid"])
            self.unknown += rows["dr7objid"].filter(~kept).to_pylist()
            return kept
        if not self._settings.cuts.complete_imaging:
            return np.ones(len(rows), np.bool)
        whole: NDArray[np.bool] = np.all([_known(column) for column in features.columns], axis=0)
        self.lost["no imaging"] += int((~imaged).sum())
        self.lost["bad imaging"] += int((imaged & ~whole).sum())
        return whole

    def _usable(self, measured: dict[str, Floats], rows: int) -> NDArray[np.bool]:
        cuts, absent = self._settings.cuts, np.full(rows, np.nan)
        flagged = measured.get("reliable", absent) == 0, abs(measured.get("z_warning", absent)) > 0
        usable = np.ones(rows, np.bool)
        for state, found in {
            "none": np.isnan(list(measured.values())).all(axis=0),
            "unreliable": flagged[0] & cuts.reliable_spectra,
            "redshift warning": flagged[1] & cuts.reliable_spectra,
            "low signal": measured.get("sn_median", absent) < cuts.min_spectrum_sn,
        }.items():
            self.spectra[state] += int((usable & found).sum())
            usable &= ~found
        self.spectra["usable"] += int(usable.sum())
        return usable


def _known(array: pa.Array) -> NDArray[np.bool]:
    return np.asarray(array.is_valid())


def _by_name(batch: pa.RecordBatch) -> dict[str, pa.Array]:
    return dict(zip(batch.schema.names, batch.columns, strict=True))
