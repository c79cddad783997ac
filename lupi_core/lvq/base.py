"""What every prototype classifier shares: the steps of a fit, and prediction."""

import warnings
from collections.abc import Mapping
from numbers import Integral
from typing import Any, Self, cast

import numpy as np
from attrs import field
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.class_weight import compute_class_weight

from lupi_core.arrays import Floats, Ints, Labels, Seed, check_weights
from lupi_core.checks.fitted import (
    fitted_array,
    fitted_classes,
    fitted_floats,
    fitted_indices,
    fitted_width,
    require,
)
from lupi_core.checks.parameters import constructor, require_at_least, require_choice
from lupi_core.checks.validation import new_rows, training_examples
from lupi_core.glossary import documented
from lupi_core.lvq.batch import train_batch
from lupi_core.lvq.codebook import PrototypeSet
from lupi_core.lvq.online import Schedule, train_online
from lupi_core.lvq.start import Counts, given_array, prototype_codes, subset_means
from lupi_core.lvq.training import Objective, WeightedRows

ClassWeight = Mapping[Any, float] | str | None


@constructor(kw_only=True)
class PrototypeClassifier(ClassifierMixin, BaseEstimator):
    """Subclasses say what is minimised, and which maps the prototypes start with."""

    prototypes_per_class: Counts = field(default=1, kw_only=False)
    max_iter: int = 200
    tol: float = 1e-3
    random_state: Seed = None
    learning_rate: float = 0.01
    decay: float = 1e-5
    shuffle: bool = True
    initial_prototypes: ArrayLike | None = None

    # Fixed, except in the subclasses that make them parameters.
    solver = "sgd"
    metric_learning_rate = 0.0
    class_weight = cast(ClassWeight, None)
    keep_best = False

    def _objective(self) -> Objective:
        raise NotImplementedError

    def _initial_maps(
        self, examples: WeightedRows, codes: Ints, scale: float
    ) -> tuple[Floats, Ints]:
        """Return the starting Omegas for rows divided by `scale`, and which each prototype uses."""
        return np.eye(examples.X.shape[1])[None], np.zeros_like(codes)

    @documented
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the prototypes and, where the model has them, their matrices."""
        self._check_parameters()
        objective = self._objective()
        examples = self._examples(X, y, sample_weight)
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))

        # One scale for all columns keeps the geometry, and makes the rates independent of units.
        shares = examples.weights / examples.weights.sum()
        centre = shares @ examples.X
        centred = examples.X - centre
        scale = float(np.sqrt((shares @ centred**2).mean())) or 1.0
        examples = examples._replace(X=centred / scale)

        codes = prototype_codes(self.prototypes_per_class, self.classes_)
        if self.initial_prototypes is None:
            prototypes = subset_means(examples, codes, rng)
        else:
            shape = (len(codes), len(centre))
            given = given_array("initial_prototypes", self.initial_prototypes, shape)
            prototypes = (given - centre) / scale
        omegas, owners = self._initial_maps(examples, codes, scale)
        book = PrototypeSet(prototypes, codes, omegas, owners, np.zeros(len(codes)))
        if objective.cost != "likelihood":
            book.normalise()

        if self.solver == "lbfgs":
            costs, self.converged_ = train_batch(book, examples, objective, self.max_iter, self.tol)
        else:
            costs, self.converged_ = train_online(book, examples, objective, self._schedule(), rng)
        if not np.isfinite(book.prototypes).all():
            raise ValueError(f"training diverged; lower learning_rate from {self.learning_rate}")
        if self.tol > 0 and not self.converged_:
            warnings.warn(
                f"{type(self).__name__} was still improving after max_iter={self.max_iter}; "
                "raise max_iter, or set tol=0 to run exactly that many",
                ConvergenceWarning,
                stacklevel=2,
            )

        self.n_iter_, self.costs_ = len(costs), np.array(costs)
        self.prototypes_ = book.prototypes * scale + centre
        self.prototype_labels_ = self.classes_[codes]
        self.omegas_ = book.omegas / scale if objective.cost == "likelihood" else book.omegas
        self.prototype_maps_, self.offsets_ = owners, book.offsets
        return self

    def check_fitted_arrays(self) -> None:
        """Raise ValueError unless the fitted attributes are valid and agree with each other."""
        self._objective()
        width, classes = fitted_width(self), fitted_classes(self)
        count = len(fitted_floats(self, "prototypes_", None, width))
        omegas = fitted_floats(self, "omegas_", None, None, width)
        require(self, omegas.any(axis=(1, 2)).all(), "omegas_ holds a matrix of zeros")
        fitted_indices(self, "prototype_maps_", count, below=len(omegas))
        fitted_floats(self, "offsets_", count)
        labels = fitted_array(self, "prototype_labels_", count)
        covered = np.array_equal(np.unique(labels), classes) and (labels[1:] >= labels[:-1]).all()
        require(self, covered, "prototype_labels_ must be sorted, and hold just the classes")

    def _check_parameters(self) -> None:
        require_choice("solver", self.solver, ("sgd", "lbfgs"))
        require_at_least("max_iter", self.max_iter, 1, Integral)
        for name in ("tol", "learning_rate", "metric_learning_rate", "decay"):
            require_at_least(name, getattr(self, name), 0)

    def _schedule(self) -> Schedule:
        rates = (float(self.learning_rate), float(self.metric_learning_rate))
        return Schedule(*rates, self.decay, self.max_iter, self.tol, self.shuffle, self.keep_best)

    def _examples(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> WeightedRows:
        rows, labels = training_examples(self, X, y)
        weights = check_weights(sample_weight, len(rows))
        classes, codes = np.unique(labels, return_inverse=True)
        if isinstance(self.class_weight, Mapping):
            by_class = compute_class_weight(dict(self.class_weight), classes=classes, y=labels)
            weights *= by_class[codes]
        elif self.class_weight is not None:
            require_choice("class_weight", self.class_weight, ["balanced"])
            totals = np.bincount(codes, weights)
            weights *= weights.sum() / np.count_nonzero(totals) / np.where(totals, totals, 1)[codes]

        kept = weights > 0
        present, codes = np.unique(codes[kept], return_inverse=True)
        self.classes_ = classes[present]
        if len(present) < 2:
            weighed = "" if len(classes) < 2 else " with any sample_weight and class_weight"
            raise ValueError(
                f"y has one class{weighed}, {self.classes_.tolist()}; at least two are needed"
            )
        examples = WeightedRows(rows[kept], codes, weights[kept])
        return examples.merged() if self.shuffle else examples

    @property
    def lambdas_(self) -> Floats:
        """The matrices Lambda = Omega'Omega, of shape (n_matrices, n_features, n_features)."""
        return self.omegas_.transpose(0, 2, 1) @ self.omegas_

    @property
    def lambda_(self) -> Floats:
        """The mean of `lambdas_`, each scaled to trace 1, of shape (n_features, n_features)."""
        lambdas = self.lambdas_
        mean: Floats = (lambdas / lambdas.trace(axis1=1, axis2=2)[:, None, None]).mean(axis=0)
        return mean

    @property
    def relevances_(self) -> Floats:
        """The diagonal of `lambda_`. Comparable between columns only if they share a scale."""
        return self.lambda_.diagonal()

    def scores_and_nearest(self, X: ArrayLike) -> tuple[Floats, Ints]:
        """Return uncalibrated scores, (n_rows, n_classes), and each row's nearest prototype."""
        rows = new_rows(self, X)
        codes = np.searchsorted(self.classes_, self.prototype_labels_)
        book = PrototypeSet(
            self.prototypes_, codes, self.omegas_, self.prototype_maps_, self.offsets_
        )
        edges = np.flatnonzero(np.diff(codes)) + 1
        scores = np.empty((len(self.classes_), len(rows)))
        nearest = np.empty(len(rows), dtype=np.int64)
        for block, _, distances in book.measure(rows):
            scores[:, block] = [self._class_score(part) for part in np.split(distances, edges)]
            nearest[block] = distances.argmin(axis=0)
        return (scores - scores.mean(axis=0)).T, nearest

    def _class_score(self, distances: Floats) -> Floats:
        """Return -log d: a difference of two is monotonic in the relative margin, but unbounded."""
        score: Floats = -np.log(np.maximum(distances.min(axis=0), 1e-300))
        return score

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return the scores, (n_rows, n_classes); for two classes the second's lead, (n_rows,)."""
        scores, _ = self.scores_and_nearest(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: ArrayLike) -> Labels:
        """Return the class with the highest score for each row of X, of shape (n_rows,)."""
        scores, _ = self.scores_and_nearest(X)
        labels: Labels = self.classes_[scores.argmax(axis=1)]
        return labels
