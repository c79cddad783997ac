"""The forecast for the unlabelled rows of the table that a model was trained or scored on."""

import numpy as np
from pydantic import BaseModel

from lupi_core.arrays import Floats
from lupi_flows.forecast.figures import Forecast, forecast
from lupi_flows.forecast.sides import covariates_in, read_rows
from lupi_flows.intake.prepare import Prepared
from lupi_flows.intake.sampling import FEWEST_UNLABELLED, Reservoir
from lupi_flows.model.labeller import Labeller

_BINS, _ROWS_DRAWN = 30, 20_000


class FeatureDifference(BaseModel):
    name: str
    distance: float  # Kolmogorov-Smirnov
    labelled_median: float | None
    unlabelled_median: float | None
    edges: list[float] = []
    shares: list[list[float]] = []  # between them, of the labelled rows and of the others


class SelectionEffect(BaseModel):
    """How the labelled rows compare with the unlabelled ones, in the features that select."""

    differs: bool
    unlabelled: int
    features: list[FeatureDifference]


def for_unlabelled(
    model: Labeller, prepared: Prepared
) -> tuple[Forecast | None, SelectionEffect | None]:
    """Give nothing if there are only a few unlabelled rows."""
    rows, counts = prepared.unlabelled, prepared.account.counts
    if len(rows) < FEWEST_UNLABELLED:
        return None, None
    found = forecast(model, rows, dict.fromkeys(model.target.sampled_classes))[0]
    labelled = Reservoir(_ROWS_DRAWN)
    for batch in prepared.file.batches(["row", "code"]) if found.selecting else ():
        own = batch.filter(batch["code"].to_numpy() >= 0)
        labelled.add(own, own["row"].to_numpy())
    features = []
    if (drawn := labelled.table()) is not None:
        grid = model.record.grid
        both = [
            covariates_in(model.recipe, r) for r in (read_rows(prepared.file, drawn["row"]), rows)
        ]
        features = [_compared(t, *(grid.values(each, t) for each in both)) for t in found.selecting]
    count = counts["unlabelled"] + counts["unused"]
    return found, SelectionEffect(differs=found.differs, unlabelled=count, features=features)


def _compared(name: str, *sides: Floats) -> FeatureDifference:
    known = [np.sort(side[~np.isnan(side)]) for side in sides]
    pooled = np.concatenate(known)
    ends = np.array([np.quantile(each, [0.005, 0.995]) for each in known if len(each)])
    edges = np.histogram_bin_edges(pooled, _BINS, (ends.min(), ends.max()))
    pairs = list(zip(known, sides, strict=True))
    above = [(len(own) - np.searchsorted(own, pooled)) / len(side) for own, side in pairs]
    medians = [float(np.median(each)) if len(each) else None for each in known]
    return FeatureDifference(
        name=name,
        distance=abs(above[0] - above[1]).max(),
        labelled_median=medians[0],
        unlabelled_median=medians[1],
        edges=edges.tolist(),
        shares=[(np.histogram(own, edges)[0] / len(side)).tolist() for own, side in pairs],
    )
