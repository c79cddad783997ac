"""The scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from lupi_core.soft.codebook import Codebook, Floats, Indices
from lupi_core.soft.gaps import Mixture
from lupi_core.soft.space import Scaling, project, whitening

BLOCK = 1024


class SoftGMLVQ(ClassifierMixin, BaseEstimator):
    """Local GMLVQ with calibrated probabilities, for raw features that may be missing."""

    def __init__(self, class_weight: Any = None, random_state: Any = None) -> None:
        self.class_weight = class_weight
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        shares: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn the prototypes."""
        rows, labels = validate_data(self, X, y, dtype=float, ensure_all_finite="allow-nan")
        return self._learn(rows, self._evidence(labels, sample_weight, shares))

    def _evidence(self, labels: NDArray[Any], sample_weight: Any, shares: Any) -> Floats:
        if shares is None:
            check_classification_targets(labels)
            self.classes_, codes = np.unique(labels, return_inverse=True)
            shares = np.eye(len(self.classes_))[codes]
        else:
            self.classes_ = np.arange(np.shape(shares)[1])
        weights = np.ones(len(labels)) if sample_weight is None else np.asarray(sample_weight)
        result: Floats = np.asarray(shares, float) * weights[:, None]
        return result

    def _learn(self, rows: Floats, evidence: Floats) -> Self:
        from lupi_core.soft.training import train

        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        weights = evidence.sum(axis=1)
        self.centre_, self.spread_ = scaling = Scaling.of(rows, weights)
        mixture = Mixture.of(scaling(rows), rng)
        self.mixture_shares_, self.mixture_means_, self.mixture_precisions_ = mixture
        filled = mixture.fill(scaling(rows), rng)
        self.projection_ = whitening(filled, weights)
        self.maps_, self.owners_ = train(project(filled, self.projection_), evidence, rng)
        return self

    @property
    def prototype_labels_(self) -> NDArray[Any]:
        """The class of each prototype."""
        return self.classes_[self.owners_]

    def probabilities_and_nearest(self, X: ArrayLike) -> tuple[Floats, Indices]:
        """Return each row's class probabilities and the index of its nearest prototype."""
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=float, ensure_all_finite="allow-nan", reset=False)
        scaled = Scaling(self.centre_, self.spread_)(rows)
        codebook = Codebook(self.maps_, self.owners_)
        mixture = Mixture(self.mixture_shares_, self.mixture_means_, self.mixture_precisions_)
        probabilities = np.empty((len(rows), len(self.classes_)))
        nearest = np.empty(len(rows), np.intp)
        for start in range(0, len(rows), BLOCK):
            block = slice(start, start + BLOCK)
            masses = codebook.masses(project(scaled[block], self.projection_))
            probabilities[block], nearest[block] = codebook.by_class(masses), masses.argmax(axis=0)
        for gappy, completed, weights in mixture.completions(scaled):
            masses = codebook.masses(
                project(completed.reshape(-1, rows.shape[1]), self.projection_)
            )
            masses *= weights.ravel() / masses.sum(axis=0)
            masses = masses.reshape(-1, *weights.shape).sum(axis=2)
            probabilities[gappy], nearest[gappy] = codebook.by_class(masses), masses.argmax(axis=0)
        return probabilities, nearest

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return each row's class probabilities."""
        return self.probabilities_and_nearest(X)[0]

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return each row's most probable class."""
        best = self.predict_proba(X).argmax(axis=1)
        result: NDArray[Any] = self.classes_[best]
        return result

    def check_fitted_arrays(self) -> None:
        """Raise ValueError unless the fitted arrays are consistent, as a file's may not be."""
        for name, value in vars(self).items():
            if name.endswith("_") and np.asarray(value).dtype.kind == "f":
                np.asarray_chkfinite(value)
