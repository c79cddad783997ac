"""A quantity's densities on a grid: as an array, or streamed to a file that qp and RAIL read."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from lupi_catalogs import exact_ids, open_table
from lupi_catalogs.outputs.atomic import replacing
from lupi_catalogs.outputs.paths import keep_input_safe, require_local
from lupi_core.arrays import Floats
from lupi_flows.errors import LupiError
from lupi_flows.intake.sources import paths_of, provenance, table_name
from lupi_flows.model.opening import open_model
from lupi_flows.predict.labelling import Labelling
from lupi_flows.predict.sampling import CovariateReader
from lupi_flows.predict.settings import PredictSettings

log = logging.getLogger(__name__)

_BATCH_VALUES, _CHUNK_BYTES = 2_000_000, 2**18
_LEAST_ON_GRID = 0.9
_SUFFIXES = (".hdf5", ".h5")


class GriddedDensities:
    """Those of the rows that predicting gives, in its order. An unusable row's are NaN.

    Making one checks all that can be, including the `path` that `write` needs.
    """

    def __init__(
        self,
        model: Any,
        table: Any,
        settings: PredictSettings,
        grid: ArrayLike | str | None,
        path: str | Path | None = None,
    ) -> None:
        self._opened, self._table = open_model(model), open_table(table, settings.reading)
        self._model = own = self._opened.labeller
        usual = own.target.grid(own.estimator)
        self.grid = usual if grid is None else _as_grid(grid)
        labelling = Labelling(own, self._table, settings)
        self._reader = CovariateReader(own, labelling.recipe, self._table)
        self._id = labelling.id and self._reader.view.add(labelling.id)
        if path is not None:
            self._path = Path(path).expanduser().resolve()
            if self._path.suffix.lower() not in _SUFFIXES or self._path.is_dir():
                raise LupiError(f"--densities needs a file that ends in .hdf5, not {path}")
            require_local(Path(path))
            for given in (*self._opened.paths, *paths_of(self._table)):
                keep_input_safe(given, [self._path])

    def array(self) -> Floats:
        parts = [batch["data/yvals"] for batch in self._batches()]
        return np.vstack([np.empty((0, len(self.grid))), *parts])

    def write(self) -> None:
        """Write qp's "interp" parameterisation, with the provenance as attributes."""
        import h5py

        origin, table = self._model.origin, self._table
        simulated, sha256 = origin["simulated"] or table.simulated, self._opened.sha256
        notes = provenance(origin["variant"], table_name(table), simulated, model_sha256=sha256)
        with replacing(self._path) as temporary, h5py.File(temporary, "w") as file:
            file.attrs.update({name: str(note) for name, note in notes.items()})
            file["meta/pdf_name"], file["meta/pdf_version"] = np.array([b"interp"]), [0]
            file["meta/xvals"] = self.grid[None]
            # Single precision would lose the densities of a luminosity, which are near 1e-42.
            precision = np.float32 if 1e-20 < np.ptp(self.grid) < 1e20 else np.float64
            _append(file, "data/yvals", np.empty((0, len(self.grid))), precision)
            cut_off = 0
            for batch in self._batches():
                cut_off += int((batch["ancil/on_grid"] < _LEAST_ON_GRID).sum())
                for name, values in batch.items():
                    kind = h5py.string_dtype() if values.dtype == object else values.dtype
                    _append(file, name, values, kind)
        if cut_off:
            log.warning(
                "%s rows have over a tenth of their probability off the grid, and qp will spread "
                "it over the grid; widen --grid, or select by ancil/on_grid",
                f"{cut_off:,}",
            )

    def _batches(self) -> Iterator[dict[str, NDArray[Any]]]:
        reader, first_row, size = self._reader, 0, 1 + _BATCH_VALUES // len(self.grid)
        regressor: Any = self._model.estimator
        with self._table.unchanged():
            for stored in self._table.batches(reader.view.inputs, size):
                batch, places = reader.view.apply(stored)
                inputs, rows = reader.inputs(batch), first_row + places
                first_row += len(stored)
                usable = inputs.usable(takes_gaps=True)
                found = regressor.predict_densities(inputs[usable])
                heights = np.full((len(rows), len(self.grid)), np.nan)
                modes = np.full(len(rows), np.nan)
                heights[usable], modes[usable] = found.on_grid(self.grid), found.peaks()[0]
                ids = _plain(exact_ids(batch[self._id], self._id)) if self._id else rows
                about = {"zmode": modes, "object_id": ids, "row": rows, "unusable": ~usable}
                about["on_grid"] = np.trapezoid(heights, self.grid)
                yield {"data/yvals": heights} | {f"ancil/{n}": each for n, each in about.items()}


def densities_file(
    model: Any, table: Any, settings: PredictSettings, grid: Any, path: str | Path | None
) -> GriddedDensities | None:
    """Get ready to write densities, if they were asked for."""
    if path is None and grid is not None:
        raise LupiError("--grid is for --densities; name the file to write")
    return None if path is None else GriddedDensities(model, table, settings, grid, path)


def _as_grid(given: Any) -> Floats:
    try:
        if isinstance(given, str):
            low, high, count = given.split(":")
            given = np.linspace(float(low), float(high), int(count))
        grid = np.asarray(given, float)
    except (TypeError, ValueError):
        grid = np.empty(0)
    if grid.ndim != 1 or len(grid) < 2 or not (np.isfinite(grid).all() and min(np.diff(grid)) > 0):
        raise LupiError("a grid is two or more rising numbers, or LOW:HIGH:POINTS as in 0:3:301")
    return grid


def _plain(ids: pa.Array) -> NDArray[Any]:
    """HDF5 has no null, so a missing ID is 0 or empty."""
    whole = pa.types.is_integer(ids.type)
    ids = ids.fill_null(0) if whole else ids.cast(pa.string()).fill_null("")
    return np.asarray(ids.to_numpy(zero_copy_only=False))


def _append(file: Any, name: str, values: NDArray[Any], kind: Any) -> None:
    if name not in file:
        width = values.shape[1:]
        chunks = (1 + _CHUNK_BYTES // (8 * int(np.prod(width))), *width)
        file.create_dataset(name, (0, *width), kind, maxshape=(None, *width), chunks=chunks)
    if len(values):
        file[name].resize(len(file[name]) + len(values), axis=0)
        file[name][-len(values) :] = values
