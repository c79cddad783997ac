"""The k-nearest-neighbour classifier."""

from numbers import Integral
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin

from lupi_core.arrays import Floats, Labels
from lupi_core.checks.fitted import fitted_classes, fitted_floats, fitted_indices, fitted_width
from lupi_core.checks.parameters import require_at_least
from lupi_core.checks.validation import new_rows, training_examples
from lupi_core.glossary import documented
from lupi_core.neighbours.tree import Tree

# The search relies on sums of squares staying finite.
_LARGEST = 1e100


class NearestNeighbours(ClassifierMixin, BaseEstimator):
    """Exact k-nearest-neighbour classifier under the Euclidean distance.

    It answers as scikit-learn's `KNeighborsClassifier` does, except that of two rows at the same
    distance the earlier is always the nearer. Its k-d tree lies along the principal axes, so it is
    fastest on correlated columns, such as those of photometry. Standardise the features first.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of training rows that vote. A tied vote goes to the first class.

    Attributes
    ----------
    rows_ : ndarray of shape (n_rows, n_features)
        The training rows.
    codes_ : ndarray of shape (n_rows,)
        Their classes, as indices into `classes_`.
    classes_ : ndarray of shape (n_classes,)
        The sorted classes.

    References
    ----------
    Friedman, Bentley & Finkel (1977), "An algorithm for finding best matches in logarithmic
    expected time", ACM Transactions on Mathematical Software 3, 209.

    Examples
    --------
    >>> from lupi_core import NearestNeighbours
    >>> model = NearestNeighbours(2).fit([[0], [1], [4], [5]], ["a", "a", "b", "b"])
    >>> model.predict_proba([[0], [2.4]]).tolist()
    [[1.0, 0.0], [0.5, 0.5]]
    """

    def __init__(self, n_neighbors: int = 5) -> None:
        self.n_neighbors = n_neighbors

    @documented
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Keep the rows, and build their tree."""
        rows, labels = training_examples(self, X, y)
        self._check_count(len(rows))
        self.rows_ = _within_range(rows.copy())
        self.classes_, self.codes_ = np.unique(labels, return_inverse=True)
        self._tree = Tree.of(self.rows_)
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return each class's share of each row's neighbours, of shape (n_rows, n_classes)."""
        queries = _within_range(np.ascontiguousarray(new_rows(self, X)))
        self._check_count(len(self.rows_))
        if not hasattr(self, "_tree"):  # a model file holds only the rows
            self._tree = Tree.of(np.ascontiguousarray(self.rows_, dtype=np.float64))
        votes = self.codes_[self._tree.nearest(queries, int(self.n_neighbors))]
        shape = len(queries), len(self.classes_)
        cells = votes + shape[1] * np.arange(shape[0])[:, None]
        counts = np.bincount(cells.ravel(), minlength=shape[0] * shape[1])
        return counts.reshape(shape) / self.n_neighbors

    def predict(self, X: ArrayLike) -> Labels:
        """Return the commonest class among each row's neighbours, of shape (n_rows,)."""
        commonest = self.predict_proba(X).argmax(axis=1)
        labels: Labels = self.classes_[commonest]
        return labels

    def check_fitted_arrays(self) -> None:
        """Raise ValueError unless the fitted attributes are valid and agree with each other."""
        rows = _within_range(fitted_floats(self, "rows_", None, fitted_width(self)))
        fitted_indices(self, "codes_", len(rows), below=len(fitted_classes(self, least=1)))
        self._check_count(len(rows))

    def _check_count(self, n_rows: int) -> None:
        require_at_least("n_neighbors", self.n_neighbors, 1, Integral)
        if self.n_neighbors > n_rows:
            raise ValueError(f"n_neighbors is {self.n_neighbors}, but n_samples={n_rows}")


def _within_range(rows: Floats) -> Floats:
    if float(np.abs(rows).max(initial=0)) > _LARGEST:
        raise ValueError(f"X holds a value beyond {_LARGEST:g}; standardise it")
    return rows
