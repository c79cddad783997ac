"""From a table's columns to an estimator's inputs: the one way, in training and in prediction."""

import logging
from collections import Counter

import numpy as np
import pyarrow as pa

from lupi_catalogs import CatalogError, Recipe, View, clean_numbers
from lupi_catalogs.recipe.cleaning import to_floats
from lupi_catalogs.recipe.roles import BAND_ROLES
from lupi_catalogs.recipe.units import unit_of
from lupi_core.arrays import Floats
from lupi_core.inputs import POGSON, Inputs, flux_of
from lupi_flows.errors import LupiError

log = logging.getLogger(__name__)

_NO_MAGNITUDE = 50  # no real magnitude is this far from zero
_BRIGHTEST_LIMIT = 5


class InputReader:
    """Adds a recipe's bands and features to a view of a table, and reads them from its batches."""

    def __init__(self, recipe: Recipe, view: View) -> None:
        self._recipe, self._view, self._columns = recipe, view, dict[str, str]()
        for name in recipe.needed:
            try:
                column = view.add(name)
            except CatalogError as error:
                raise LupiError(
                    f"the model needs {name}: {error}{self._hint(name, error)}"
                ) from None
            if (other := self._columns.setdefault(column, name)) != name:
                raise LupiError(f"the model needs {other} and {name}, but there is only {column}")
        photometry = [name for _, name in recipe.columns(BAND_ROLES)]
        if absent := [name for name in photometry if not view.sources(view.add(name))]:
            log.warning(
                "the table has no %s; a band then counts as unobserved, and an error as the "
                "median in training",
                ", ".join(absent),
            )
        self._scales, self._weights = dict(recipe.band_scales), dict[str, list[str]]()
        for band, sigma in recipe.bands.items():
            if sigma:
                sources = view.sources(view.add(sigma))
                if not any(unit_of(view.stored_field(name)) for name in sources):
                    # An error that states no unit is in its band's.
                    own = view.factors.get(next(iter(view.sources(view.add(band))), ""), 1)
                    self._scales[sigma] = recipe.band_scales.get(sigma, 1) * own
                # An error that is computed from one other column has a weight there.
                is_weight = view.is_defined(sigma) and len(sources) == 1 and sources != [sigma]
                self._weights[sigma] = [view.add(name) for name in sources if is_weight]

    def _hint(self, name: str, error: CatalogError) -> str:
        if "--define" in str(error):
            return ""
        lacking = "" if name in self._recipe.features else f", or {name}=NULL if there is none"
        return f" To rename one, add --define {name}=NAME{lacking}"

    def read(self, batch: pa.RecordBatch) -> tuple[Inputs, Counter[tuple[str, str]]]:
        """Also count the bad values, by column and cause."""
        # Ranges follow the recipe's own spelling of a name, whatever the table's.
        recipe, names = self._recipe, self._recipe.needed
        named = batch.select(list(self._columns)).rename_columns(names)
        values, bad = clean_numbers(named, names, self._view.cleaning)
        if not recipe.bands:
            return Inputs(values), bad
        clean = {n: x * self._scales.get(n, 1) for n, x in zip(names, values.T, strict=True)}
        fluxes, errors = np.empty((2, len(recipe.bands), len(batch))).mT  # each band is contiguous
        for place, (band, error) in enumerate(recipe.bands.items()):
            value, sigma = clean[band], clean[error] if error else np.full(len(batch), np.nan)
            sigma = np.where(sigma >= 0, sigma, np.nan)
            if error:
                # Surveys mark an unobserved band by zeros, an infinite error or a weight of zero.
                void = ((value == 0) & ~(sigma > 0)) | np.isinf(to_floats(named[error], error))
                for weight in self._weights[error]:
                    void |= np.isnan(sigma) & (to_floats(batch[weight], weight) == 0)
                value = np.where(void, np.nan, value)
            if recipe.mags:
                value, sigma = self._as_flux(band, to_floats(named[band], band), value, sigma)
            fluxes[:, place], errors[:, place] = value, np.where(np.isnan(value), np.nan, sigma)
        others = values[:, [names.index(name) for name in recipe.features]]
        return Inputs.of_bands(fluxes, errors, others), bad

    def _as_flux(
        self, band: str, stored: Floats, magnitude: Floats, sigma: Floats
    ) -> tuple[Floats, Floats]:
        """Convert magnitudes. An undetected band has a flux of 0, and its limit as the error."""
        flux = flux_of(np.where(np.abs(magnitude) < _NO_MAGNITUDE, magnitude, np.nan))
        if self._recipe.mags[band]:
            is_limit = (sigma > _BRIGHTEST_LIMIT) & (sigma < _NO_MAGNITUDE)
            undetected = np.isnan(flux) & is_limit & ~(stored < _NO_MAGNITUDE)
        else:
            # Some surveys write 99 for an unobserved band, so the model must have met it.
            known = self._recipe.cleaning.raw_column(band)
            undetected = (stored >= _NO_MAGNITUDE) & bool(known and known.has_high_code)
        limit = flux_of(np.where(undetected, sigma, np.nan))
        return np.where(undetected, 0, flux), np.where(undetected, limit, flux * sigma / POGSON)
