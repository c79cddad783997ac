"""The target of a quantity, such as a redshift or a mass, read from one column of numbers."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from lupi_catalogs import Recipe, View, clean_numbers
from lupi_catalogs.tables.fields import described, description_of
from lupi_core.arrays import Bools, Floats, Ints
from lupi_core.checks.fitted import require
from lupi_core.evaluation.estimates import Estimates, chances_of_errors
from lupi_core.evaluation.explanation import Portrait, explain_quantity
from lupi_core.evaluation.heldout import Goal
from lupi_core.model.contract import Judgement
from lupi_core.model.familiarity import Familiarity
from lupi_core.protocol.dataset import Dataset
from lupi_core.regression.densities import FRAME, Densities
from lupi_core.shift.quantities import QuantityFigures, recorded, rejudged
from lupi_core.shift.record import Record, Sample, Values
from lupi_flows.errors import LupiError
from lupi_flows.targets import quantity_scores
from lupi_flows.targets.ranges import in_ranges
from lupi_flows.targets.scores import ModelScores, Scored
from lupi_flows.targets.target import Target

QUANTILES = {"p50": 0.5, "p16": 0.16, "p84": 0.84, "p2p5": 0.025, "p97p5": 0.975}
FEWEST_ROWS = 10
_STRATA, _ROWS_A_STRATUM = 4, 10
_GRID_POINTS, _GRID_MARGINS, _MOST_WIDTHS = 501, np.array([-0.25, 0.25]), 30
_REDSHIFT = re.compile(
    r"(?!.*(log|ln))(.*redshift.*|(.*_)?(spec|phot|photo|true|best)?z(s|sp|spec|phot|best|true)?(_.*)?)"
)
_REDSHIFTS, _REDSHIFT_OUTLIER = (-0.1, 7), 0.15  # the lowest, and the highest median


@dataclass(frozen=True)
class Quantity(Target):
    """A number, predicted as a density.

    Attributes
    ----------
    column, unit : str
        As in the training table.
    edges : list of float
        The lowest value, the edges between strata, and the highest value.
    redshift : bool
        Whether errors are divided by 1 + z.
    outlier : float
        The error, on that scale, beyond which a row is an outlier.
    """

    column: str = ""
    unit: str = ""
    edges: list[float] = field(default_factory=list)
    redshift: bool = False
    outlier: float = 0.0

    roles: ClassVar[tuple[str, ...]] = ("quantity",)
    sections: ClassVar[tuple[str, ...]] = ("quantity", "prototypes")
    goals: ClassVar[tuple[Goal, ...]] = ("crps", "scatter", "outliers", "log_loss")
    learners: ClassVar[str] = "regressors"
    confidence: ClassVar[str] = "The probability that the median is no outlier"

    @classmethod
    def like(cls, known: Target) -> Self:
        if not isinstance(known, cls):
            raise LupiError("the model predicts classes; name them with --label or --votes")
        return known

    def name(self, recipe: Recipe) -> str:
        return str(recipe.quantity)

    def described_by(self, view: View, recipe: Recipe) -> Self:
        if self.edges:
            return self
        column, about = self.name(recipe), description_of(view.field(self.name(recipe)))
        named = "src.redshift" in about.get("ucd", "") or _REDSHIFT.fullmatch(column.lower())
        return replace(self, column=column, unit=about.get("unit", ""), redshift=bool(named))

    def truth(self, batch: pa.RecordBatch, recipe: Recipe) -> pa.Array:
        values = clean_numbers(batch, [self.name(recipe)], recipe.cleaning)[0][:, 0]
        return pa.array(values, from_pandas=True)

    def read(self, batch: pa.RecordBatch, recipe: Recipe) -> dict[str, Any]:
        return {"truth": self.truth(batch, recipe)}

    def surveyed(self, rows: Iterable[pa.RecordBatch], recipe: Recipe) -> Self:
        values = np.concatenate([batch["truth"].drop_null().to_numpy() for batch in rows])
        lowest, median = values.min(), np.median(values)
        is_redshift = self.redshift and (bool(self.edges) or 0 <= median < _REDSHIFTS[1])
        if is_redshift and lowest < _REDSHIFTS[0]:
            raise LupiError(
                f"{recipe.quantity} holds {lowest:g}, which is no redshift; if that means 'none', "
                f"add --sentinel {lowest:g}"
            )
        if self.edges:
            return self
        count = int(np.clip(len(values) // _ROWS_A_STRATUM, 1, _STRATA))
        quartiles = np.unique(np.quantile(values, np.arange(1, count) / count, method="lower"))
        inner = [edge for edge in quartiles.tolist() if edge > lowest]
        spread = np.ptp(np.quantile(values, [0.16, 0.84])) / 2 or values.std()
        outlier = _REDSHIFT_OUTLIER if is_redshift else float(f"{spread:.2g}")
        edges = [float(lowest), *inner, float(values.max())]
        return replace(self, edges=edges, redshift=bool(is_redshift), outlier=outlier)

    def coded(self, rows: pa.RecordBatch) -> dict[str, Any]:
        return {"quantity": rows["truth"].to_numpy(zero_copy_only=False)}

    @property
    def strata(self) -> list[Any]:
        return [f"{low:.4g} to {high:.4g}" for low, high in pairwise(self.edges)]

    def codes(self, truth: pa.Array) -> pa.Array:
        values = truth.to_numpy(zero_copy_only=False)
        return pa.array(np.digitize(values, self.edges[1:-1]), mask=np.isnan(values))

    def require_learnable(self, codes: Ints, group: Ints | None, recipe: Recipe) -> None:
        if (count := np.count_nonzero(codes >= 0)) < FEWEST_ROWS:
            raise LupiError(f"{self.column} needs {FEWEST_ROWS} usable rows, but has {count}")
        if self.edges[0] == self.edges[-1]:
            raise LupiError(f"{self.column} is {self.edges[0]:g} in every row")
        if group is not None and len(np.unique(group[codes >= 0])) < 2:
            raise LupiError("the labelled rows lie in one group; choose another --group")

    def held_out(self, rows: pa.Table, judged: Judgement) -> Estimates:
        optional = {n: rows[n].to_numpy() for n in ("weight", "group") if n in rows.column_names}
        truth = rows["quantity"].to_numpy()
        scale, limit = 1 + self.redshift * truth, np.full(len(truth), self.outlier)
        return Estimates(
            truth, judged.labels, judged.probabilities, **optional, scale=scale, limit=limit
        )

    def scores(self, scored: Scored, edges: Sequence[float], **facts: Any) -> ModelScores:
        about = {"redshift": self.redshift, "outlier": self.outlier, "unit": self.unit}
        return quantity_scores.model_scores(scored, edges, about, **facts)

    def headline(self, held: Any) -> dict[str, float]:
        inside = np.abs(held.pit - 0.5) <= 0.34
        scores = {goal: held.score(goal) for goal in ("scatter", "bias", "outliers", "crps")}
        return scores | {"coverage_68": float(held.row_shares() @ inside)}

    def breakdown(self, splits: Sequence[Scored], edges: Sequence[float]) -> dict[str, Any]:
        return {}

    def row_losses(self, rows: pa.Table, goal: Goal) -> dict[str, Floats]:
        truth, levels = rows["truth"].to_numpy(), np.array([*QUANTILES.values()])
        above = truth[:, None] - np.column_stack([rows[f"{self.column}_{n}"] for n in QUANTILES])
        losses = (above * (levels - (above < 0))).mean(axis=1) / (1 + self.redshift * truth)
        weights = rows["weight"].to_numpy() if "weight" in rows.column_names else np.ones(1)
        return {"quantile loss": losses * weights / weights.mean()}

    def record(self, held: Any) -> dict[str, Any]:
        return recorded(held.truth, held.p)

    def rejudged(self, record: Record, clean: Judgement, noisy: Judgement) -> Values:
        return rejudged(record, clean, noisy)

    def figures(self, record: Record, sample: Sample) -> QuantityFigures:
        return QuantityFigures(record, sample, self.edges[1:-1], self.redshift, self.outlier)

    def binned(self, edges: Sequence[float], estimator: Any, record: Any) -> dict[str, Any]:
        return in_ranges(edges, estimator, record)

    def grid(self, estimator: Any) -> Floats:
        """Reach a little beyond the training values: evenly, unless they span decades."""
        centre, width = estimator.target_scaling_[:2]
        ends = np.arcsinh((np.array([self.edges[0], self.edges[-1]]) - centre) / width)
        low, high = (centre + width * np.sinh(ends + _GRID_MARGINS)).clip(*estimator.bounds_)
        if self.redshift or high - low < _MOST_WIDTHS * width:
            return np.linspace(low, high, _GRID_POINTS)
        first, last = np.arcsinh((np.array([low, high]) - centre) / width)
        return np.asarray(centre + width * np.sinh(np.linspace(first, last, _GRID_POINTS)))

    def portrait(
        self,
        estimator: Any,
        region: Familiarity,
        data: Dataset,
        n_labelled: int,
        name: Callable[[int], str],
    ) -> Portrait:
        return explain_quantity(estimator, region, data, n_labelled, name)

    def recalibrated(
        self, estimator: Any, held: Any, folds: Ints, goal: Goal
    ) -> tuple[Any, Estimates]:
        if len(held) < FEWEST_ROWS or len(np.unique(folds)) < 2:
            raise LupiError(
                f"recalibrating needs {FEWEST_ROWS} labelled rows that the model was not trained "
                f"on, in more than one group; there are {len(held):,}"
            )
        medians, table = held.labels.copy(), held.p.copy()
        for inside in (folds == fold for fold in np.unique(folds)):
            own = held[inside].corrected(held[~inside].best_correction())
            medians[inside], table[inside] = own.labels, own.p
        corrected = replace(held, labels=medians, probabilities=table)
        return estimator.corrected(held.best_correction()), corrected

    def check_model(self, estimator: Any, record: Any) -> None:
        require(self, hasattr(estimator, "predict_densities"), "its estimator gives no densities")
        edges = np.array([*self.edges, self.outlier], float)
        rising = len(edges) > 2 and np.isfinite(edges).all() and (np.diff(edges[:-1]) >= 0).all()
        require(self, rising and self.outlier > 0, "its edges or outlier limit are out of range")
        if record is not None:
            truth, frame, parts = (record.values[name] for name in ("truth", "frame", "parts"))
            shaped = truth.ndim == 1 and frame.shape[1:] == (FRAME,) and parts.ndim == 2
            sound = shaped and all(np.isfinite(each).all() for each in (truth, frame, parts))
            sound = sound and parts.size and parts.shape[1] % 3 == 0 and (frame[:, 1] > 0).all()
            require(record, sound and (np.hsplit(parts, 3)[1] > 0).all(), "a value is out of range")

    def fields(self, recipe: Recipe) -> list[pa.Field]:
        name, ucd = self.column, "src.redshift.phot;stat.value" if self.redshift else "stat.value"
        about = {key: f"{100 * level:g}% quantile" for key, level in QUANTILES.items()}
        about |= {"p50": "Median", "mode": "Mode"}
        rivals = f"The density of {name} has rival peaks, so its median may lie between them"
        return [
            *(
                described(f"{name}_{key}", pa.float64(), self.unit, f"{text} of {name}", ucd)
                for key, text in about.items()
            ),
            described("multimodal", pa.bool_(), "", rivals, "meta.code"),
        ]

    def columns(self, judged: Judgement) -> list[pa.Array]:
        densities = Densities(judged.p)
        ends = densities.quantiles([*QUANTILES.values()][1:]).T
        return list(map(pa.array, (judged.labels, *ends, *densities.peaks())))

    def truth_columns(self, held: Any) -> list[tuple[pa.Field, Any]]:
        return [
            (described("truth", pa.float64(), self.unit, f"The given {self.column}"), held.truth),
            (described("pit", pa.float64(), "", "The probability below the truth"), held.pit),
        ]

    def doubt(self, judged: Judgement) -> Floats:
        """Give the width of each row's central 68%, on the scale of the errors."""
        low, high = Densities(judged.p).quantiles([0.16, 0.84]).T
        return np.asarray((high - low) / (1 + self.redshift * judged.labels))

    def uncertain(self, judged: Judgement, below: float) -> Bools:
        return chances_of_errors(judged, np.array([self.outlier]), self.redshift)[:, 0] < below
