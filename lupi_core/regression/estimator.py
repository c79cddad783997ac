"""The scikit-learn regressor, which is also the `Estimator` of a model of a quantity."""

import copy
import zlib
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from lupi_core.arrays import Floats, check_privileged, unmasked
from lupi_core.checks.fitted import fitted_floats, require
from lupi_core.checks.validation import float_options
from lupi_core.glossary import documented
from lupi_core.inputs import Inputs
from lupi_core.model.contract import Judgement
from lupi_core.regression import kernels, training
from lupi_core.regression.densities import Densities
from lupi_core.regression.kernels import LINE, METRIC, SCORE, WIDTH
from lupi_core.regression.lesson import Lesson, folds_of, log_noise
from lupi_core.regression.teaching import taught
from lupi_core.regression.training import singles
from lupi_core.routing import RequestsPrivileged
from lupi_core.soft.encoder import Encoder, as_inputs
from lupi_core.soft.estimator import one_thread
from lupi_core.soft.examples import checked_groups, checked_weights
from lupi_core.soft.kernels import Singles
from lupi_core.soft.scaling import FARTHEST
from lupi_core.soft.soundness import checked_space, sound_array
from lupi_core.soft.space import Space

if TYPE_CHECKING:
    from lupi_core.protocol.dataset import Dataset
    from lupi_core.soft.refinement import Evaluate

BLOCK = 2048  # rows at a time, so that the work stays in the cache
# Values this little below zero, as a share of their range, still make it a bound: stars' redshifts.
NEARLY_ZERO = 0.005
SKEWED = 1.8  # times farther from the median to the highest tenth than to the lowest


class GMLVQRegressor(RequestsPrivileged, RegressorMixin, BaseEstimator):
    """Prototypes with local metrics, each with a line and a width: a density for every row.

    It takes raw features that may be missing. It averages over its posterior, and keeps a few
    prototypes that give the same densities. docs/model.md has the method.

    Parameters
    ----------
    random_state : int, RandomState or None, default=None
        Seeds the fit. The order of the rows makes no difference.

    Attributes
    ----------
    maps_ : ndarray of shape (3 + rank, n_prototypes, n_columns + 1)
        Each prototype's line, log width and linear score, and the rows of its local metric.
    target_scaling_ : ndarray of shape (4,)
        The centre, width, gain and shift of the target's arcsinh curve.
    bounds_ : ndarray of shape (2,)
        No density lies outside these. They are 0 and 1 if the training values reach no farther.
    teaching_ : {"none", "distillation"}
        Whether privileged columns taught it.
    encoder_, scaling_, projection_, fitted_weight_
        As for `SoftGMLVQ`, whose mixture for missing features it also has.

    References
    ----------
    Jacobs, Jordan, Nowlan & Hinton (1991), Adaptive mixtures of local experts, Neural
    Computation 3, 79.

    Examples
    --------
    >>> X = np.random.default_rng(0).uniform(-2, 2, (300, 1))
    >>> y = X[:, 0] ** 2 + np.random.default_rng(1).normal(0, 0.1, 300)
    >>> model = GMLVQRegressor(random_state=0).fit(X, y)
    >>> model.predict([[-1.0], [1.0]]).round().tolist()
    [1.0, 1.0]
    >>> model.predict_densities([[1.0]]).quantiles([0.16, 0.84]).shape
    (1, 2)
    """

    takes_gaps = True

    def __init__(self, random_state: Any = None) -> None:
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @documented
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        privileged: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn the prototypes.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            Raw features, with NaN or a mask for missing ones. `Inputs` can add their photometry.
        y : array-like of shape (n_rows,)
            The quantity. With `privileged`, NaN marks a row without a label.
        privileged : array-like of shape (n_rows, n_privileged), default=None
            Columns for training only, with NaN in any cell. A teacher that sees them labels the
            unlabelled rows that have them.
        """
        gaps = {"ensure_all_finite": privileged is None or "allow-nan", "ensure_2d": False}
        options = float_options(allow_nan=True), {"dtype": np.float64, **gaps}
        values, y = validate_data(self, unmasked(X), unmasked(y), validate_separately=options)
        check_consistent_length(values, y)
        rows, truth = as_inputs(X, values), column_or_1d(y, warn=True)
        weights = checked_weights(sample_weight, len(rows))
        offered = privileged if np.asarray(privileged).size else None
        extra = check_privileged(offered, len(rows))[0]
        given = checked_groups(groups, len(rows))
        # Equal rows are merged and the rest sorted, so that a weight of two is a repeated row.
        keys = np.nan_to_num(np.column_stack([values, truth, extra]), nan=np.inf)
        _, first, which = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        weights = np.bincount(which, weights).astype(float)
        kept, weights = first[weights > 0], weights[weights > 0]
        rows, truth, extra = rows[kept], truth[kept], extra[kept]
        numbers = np.cumsum(~np.isnan(truth)) if given is None else given[kept]
        if not (seen := ~np.isnan(truth)).any():
            raise ValueError("no labelled row has a weight above zero")

        scaled = self._fit_target(truth, weights)
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        self.fitted_weight_ = float(weights[seen].sum())
        with one_thread():
            self.encoder_ = Encoder.of(rows[seen], scaled[seen, None])
            folds = folds_of(numbers[seen], rng)
            lesson = taught(self.encoder_, rows, extra, scaled, weights, folds, rng.spawn(1)[0])
            self.teaching_ = "distillation" if lesson else "none"
            labelled = rows[seen], scaled[seen], weights[seen]
            lesson = lesson or Lesson.of(self.encoder_, *labelled, rng, folds)
            space = lesson.space(rng)
            self.maps_ = training.learned(lesson, space, rng)
        self.scaling_, self.projection_ = np.array(space.scaling), space.projection
        self.mixture_shares_, self.mixture_means_, self.mixture_precisions_ = space.mixture
        return self

    def _fit_target(self, truth: Floats, weights: Floats) -> Floats:
        """Choose the target's curve and bounds, and return it scaled."""
        least, most = np.nanmin(truth), np.nanmax(truth)
        self.target_scaling_ = _curve(truth[~np.isnan(truth)], weights[~np.isnan(truth)])
        centre, width, gain, shift = self.target_scaling_
        low, high = centre + width * np.sinh((np.array([-FARTHEST, FARTHEST]) - shift) / gain)
        if least >= -NEARLY_ZERO * (most - least):
            low, high = max(low, min(least, 0)), min(high, 1) if 0.95 < most <= 1 else high
        elif most <= 0:
            high = min(high, 0)
        self.bounds_ = np.array([low, high], float)
        return self._scaled(truth)

    def _scaled(self, truth: Floats) -> Floats:
        centre, width, gain, shift = self.target_scaling_
        scaled = gain * np.arcsinh((truth - centre) / width) + shift
        return np.asarray(scaled.clip(-FARTHEST, FARTHEST))

    def _rows(self, X: ArrayLike) -> Inputs:
        check_is_fitted(self, "maps_")
        options = {"ensure_min_samples": 0, "reset": False, **float_options(allow_nan=True)}
        return as_inputs(X, validate_data(self, unmasked(X), **options))

    def predict_densities(self, X: ArrayLike) -> Densities:
        """Return the density of the quantity for each raw row, averaged over missing features."""
        rows, space = self._rows(X), Space.stored_in(self)
        centre, width, gain, shift = self.target_scaling_
        # Components with no share fill the table, so that those of all fits can be stacked.
        count = self.maps_.shape[1]
        table = np.empty((len(rows), 4 + 3 * max(count, training.MOST_KEPT)))
        table[:] = np.r_[centre, width, self.bounds_, np.repeat([0, 1, 0], table.shape[1] // 3 - 1)]
        own = table[:, 4:].reshape(len(rows), 3, table.shape[1] // 3 - 1)[:, :, :count]
        with one_thread():
            encoded, maps = log_noise(self.encoder_(rows), self.encoder_), singles(self.maps_)
            for start in range(0, len(rows), BLOCK):
                parts = _components(maps, space, encoded[start : start + BLOCK])
                parts[:, LINE] -= shift
                parts[:, :SCORE] /= gain
                own[start : start + BLOCK] = parts
        return Densities(table)

    def predict(self, X: ArrayLike) -> Floats:
        """Return the median of the quantity for each raw row."""
        return self.predict_densities(X).quantiles(0.5)[:, 0]

    def judge(self, inputs: Inputs) -> Judgement:
        """Return the medians, the densities' table, and the nearest prototypes."""
        found = self.predict_densities(inputs)
        return Judgement(found.quantiles(0.5)[:, 0], found.table, found.heaviest())

    def corrected(self, correction: Floats) -> Self:
        """Return a copy whose densities are changed as by `Densities.corrected`."""
        other, (offset, slope, stretch) = copy.deepcopy(self), correction
        _, _, gain, shift = self.target_scaling_
        other.maps_[LINE] *= slope
        other.maps_[LINE, :, -1] += gain * offset + (1 - slope) * shift
        other.maps_[WIDTH, :, -1] += np.log(stretch)
        return other

    def block_cost(self, parameters: Floats, rows: "Dataset") -> tuple[float, Floats]:
        """Return some labelled rows' summed log loss and its gradient, for `refined`."""
        maps, space = singles(parameters.reshape(self.maps_.shape)), Space.stored_in(self)
        # Seeded by the rows, so that every pass and every worker draws the same noise.
        rng = np.random.default_rng(zlib.crc32(rows.X[:100].tobytes()))
        cost, gradient = 0.0, np.zeros(len(parameters))
        with one_thread():
            for start in range(0, len(rows), BLOCK):
                own = rows[start : start + BLOCK]
                y, weights = self._scaled(own.y), checked_weights(own.weight, len(own))
                lesson = Lesson.of(self.encoder_, own.inputs, y, weights, rng, copies=1)
                coordinates = space.draw(lesson.X, rng)
                found, slopes = kernels.likelihood(maps, singles(coordinates), singles(lesson.y))
                cost -= float(lesson.weights @ np.log(found))
                gradient += (slopes.T @ singles(coordinates * lesson.weights[:, None])).ravel()
        return cost, gradient

    def refined(self, cost: "Evaluate", total_weight: float) -> Self:
        """Continue a fit to a sample on the whole table, given the sum of `block_cost` over it."""
        from lupi_core.soft.refinement import refine

        other, maps = copy.deepcopy(self), singles(self.maps_)

        def slopes(rows: Floats, rng: np.random.Generator) -> Floats:
            y = singles(training.simulated([maps], rows, rng))
            return kernels.likelihood(maps, singles(rows), y)[1].astype(float)

        if total_weight >= 2 * self.fitted_weight_:
            space, weights = Space.stored_in(self), (self.fitted_weight_, total_weight)
            with one_thread():
                other.maps_ = refine(self.maps_, space, slopes, cost, *weights)
            other.fitted_weight_ = float(total_weight)
        return other

    def check_fitted_arrays(self) -> None:
        """Raise ValueError if a fitted attribute has a wrong type, shape or value."""
        maps = sound_array(self, "maps_", None, None, checked_space(self))
        require(self, len(maps) > METRIC, "maps_ has no metric")
        positive = fitted_floats(self, "target_scaling_", 4)[1:3] > 0
        require(self, positive.all(), "target_scaling_ must have a positive width and gain")
        require(self, np.less(*fitted_floats(self, "bounds_", 2)), "bounds_ must rise")


def _curve(y: Floats, weights: Floats) -> Floats:
    """Give a `Scaling` that is linear over most rows, or logarithmic if they span decades."""
    low, middle, high = np.quantile(y, [0.1, 0.5, 0.9], weights=weights, method="inverted_cdf")
    centre, width = middle, (high - low) or np.ptp(y) or 1e-6
    if low > 0 and high - middle > SKEWED * (middle - low):
        centre, width = 0, low
    elif high < 0 and middle - low > SKEWED * (high - middle):
        centre, width = 0, -high
    curved = np.arcsinh((y - centre) / width)
    mean = np.average(curved, weights=weights)
    gain = 1 / max(np.sqrt(np.average((curved - mean) ** 2, weights=weights)), 0.3)
    return np.array([centre, width, gain, -gain * mean])


def _components(maps: Singles, space: Space, X: Floats) -> Singles:
    """Over the ways to complete a row, each prototype keeps its mean and its spread."""
    scaled = space.scaling(X)
    parts = kernels.components(maps, singles(space.project(np.nan_to_num(scaled))))
    for rows, completed, weights in space.mixture.completions(scaled):
        ways = kernels.components(maps, singles(space.project(completed.reshape(-1, X.shape[1]))))
        lines, widths, shares = np.moveaxis(ways.reshape(*weights.shape, METRIC, -1), 2, 0)
        shares = shares * weights[:, :, None] + 1e-30
        share = shares.sum(axis=1)
        line = (shares * lines).sum(axis=1) / share
        # The central 68% of a component reaches 1.09 widths to either side.
        squares = shares * (widths**2 + (lines - line[:, None]) ** 2 / 1.09**2)
        parts[rows] = np.stack([line, np.sqrt(squares.sum(axis=1) / share), share], axis=1)
    return parts
