"""The scikit-learn estimator. Its methods import compiled code only when they train."""

import zlib
from collections.abc import Callable
from functools import cache, partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data
from threadpoolctl import ThreadpoolController

from lupi_core.arrays import Bools, Floats, Ints, Labels, unmasked
from lupi_core.checks.validation import float_options, require_unmasked_labels
from lupi_core.glossary import documented
from lupi_core.inputs import Inputs
from lupi_core.soft.codebook import Codebook
from lupi_core.soft.encoder import Encoder, as_inputs
from lupi_core.soft.examples import Examples, checked_groups, checked_shares, checked_weights
from lupi_core.soft.prediction import predict
from lupi_core.soft.soundness import check_fitted
from lupi_core.soft.space import Space

_thread_pools = cache(ThreadpoolController)


def one_thread() -> Any:
    """Keep BLAS to one thread: the matrices are small, and more threads would round differently."""
    return _thread_pools().limit(limits=1, user_api="blas")


class SoftGMLVQ(ClassifierMixin, BaseEstimator):
    """Local GMLVQ with calibrated probabilities, for raw features that may be missing.

    With few labels it is close to logistic regression, and local metrics grow as labels come.
    It averages over its posterior, prior strengths included, and keeps a few prototypes that give
    the same probabilities. docs/model.md has the method.

    Parameters
    ----------
    random_state : int, RandomState or None, default=None
        Seeds the fit. The order of the rows makes no difference.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    prototype_labels_ : ndarray of shape (n_prototypes,)
        The class of each prototype.
    owners_ : ndarray of shape (n_prototypes,)
        The same, as indices into `classes_`.
    encoder_ : Encoder
        Makes n_columns of the features: it adds the bands' noise, and flags of telling gaps.
    maps_ : ndarray of shape (n_prototypes, 1 + rank, n_columns + 1)
        Each prototype's linear term, and the rows of its local metric.
    scaling_ : ndarray of shape (4, n_columns)
        The centre, width, gain and shift of each feature's arcsinh curve.
    projection_ : ndarray of shape (n_columns + 1, n_columns + 1)
        The affine map that partly whitens the scaled features.
    mixture_shares_, mixture_means_, mixture_precisions_ : ndarray
        The Gaussian mixture over which missing features are averaged.
    fitted_weight_ : float
        The summed weight of the rows that it has learned from.

    References
    ----------
    Seo & Obermayer (2003), Soft learning vector quantization, Neural Computation 15, 1589.
    Schneider, Biehl & Hammer (2009), Distance learning in discriminative vector quantization,
    Neural Computation 21, 2942.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_iris
    >>> model = SoftGMLVQ(random_state=0).fit(*load_iris(return_X_y=True))
    >>> model.predict([[5.0, 3.4, 1.5, 0.2], [6.9, 3.1, np.nan, 2.3]]).tolist()
    [0, 2]
    """

    encoder_ = Encoder()  # as in files of formats 1 and 2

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
        shares: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn the prototypes.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            Raw features, with NaN or a mask for missing ones. `Inputs` can add their photometry.
        """
        rows, labels = self._training_rows(X, y)
        weights = checked_weights(sample_weight, len(rows))
        evidence = self._evidence(labels, np.ones(len(rows), bool), weights, shares)
        self._fit_encoder(rows, evidence)
        return self._learn(rows, evidence, checked_groups(groups, len(rows)))

    def _training_rows(self, X: ArrayLike, y: ArrayLike) -> tuple[Inputs, Labels]:
        require_unmasked_labels(y)
        rows, labels = validate_data(self, unmasked(X), y, **float_options(allow_nan=True))
        return as_inputs(X, rows), labels

    def _evidence(self, labels: Labels, labelled: Bools, weights: Floats, shares: Any) -> Floats:
        """Set `classes_`, and return how often each row was seen in each class."""
        if not weights[labelled].any():
            raise ValueError("no labelled row has a weight above zero")
        if shares is None:
            check_classification_targets(labels[labelled])
            self.classes_, codes = np.unique(labels[labelled], return_inverse=True)
            evidence = np.zeros((len(labels), len(self.classes_)))
            evidence[labelled, codes] = 1
        else:
            evidence = checked_shares(shares, labelled)
            self.classes_ = np.arange(evidence.shape[1])
        if len(self.classes_) < 2:
            raise ValueError("the labels hold only one class, and at least two are needed")
        return evidence * weights[:, None]

    def _generator(self) -> np.random.Generator:
        return np.random.default_rng(check_random_state(self.random_state).randint(2**31))

    def _fit_encoder(self, rows: Inputs, evidence: Floats) -> None:
        seen = evidence.any(axis=1)
        shares = evidence[seen] / evidence[seen].sum(axis=1, keepdims=True)
        with one_thread():
            self.encoder_ = Encoder.of(rows[seen], shares)

    def _learn(self, rows: Inputs, evidence: Floats, groups: Ints | None) -> Self:
        from lupi_core.soft.committee import Committee, needs_validation
        from lupi_core.soft.compression import compress

        rng = self._generator()
        with one_thread():
            examples = Examples.encoded(self.encoder_, rows, evidence, groups, rng)
            total = float(examples.evidence.sum())
            self.fitted_weight_ = total / self.encoder_.row_weight
            space = Space.of(examples.X, examples.weights, total, rng)
            narrow, basis = space.narrowed(examples.X, examples.evidence)
            validated = needs_validation(examples.evidence, basis.shape[1] - 1)
            committee = Committee.of(examples, narrow, rng, validated=validated)
            maps, self.owners_ = compress(committee, examples, narrow, rng)
            self.maps_ = maps @ basis.T
        self.scaling_, self.projection_ = np.array(space.scaling), space.projection
        self.mixture_shares_, self.mixture_means_, self.mixture_precisions_ = space.mixture
        return self

    def _parts(self) -> tuple[Space, Codebook]:
        check_is_fitted(self, "maps_")
        return Space.stored_in(self), Codebook(self.maps_, self.owners_)

    def _rows(self, X: ArrayLike) -> Inputs:
        options = {"ensure_min_samples": 0, "reset": False, **float_options(allow_nan=True)}
        return as_inputs(X, validate_data(self, unmasked(X), **options))

    @property
    def prototype_labels_(self) -> Labels:
        """The class of each prototype."""
        labels: Labels = self.classes_[self.owners_]
        return labels

    def probabilities_and_nearest(self, X: ArrayLike) -> tuple[Floats, Ints]:
        """Return each row's class probabilities and its nearest prototype.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            Raw features. Probabilities are averaged over those that are NaN.

        Returns
        -------
        probabilities : ndarray of shape (n_rows, n_classes)
        nearest : ndarray of shape (n_rows,)
            The index of the most probable prototype. Near a boundary its class can differ from
            the most probable class, which sums over prototypes.
        """
        space, codebook = self._parts()
        with one_thread():
            return predict(space, codebook, self.encoder_(self._rows(X)))

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return the class probabilities of raw rows, as (n_rows, n_classes)."""
        return self.probabilities_and_nearest(X)[0]

    def predict(self, X: ArrayLike) -> Labels:
        """Return the most probable class of each raw row."""
        best = self.predict_proba(X).argmax(axis=1)
        labels: Labels = self.classes_[best]
        return labels

    def block_cost(
        self,
        parameters: Floats,
        X: ArrayLike,
        shares: ArrayLike,
        sample_weight: ArrayLike | None = None,
    ) -> tuple[float, Floats]:
        """Return some rows' summed cross-entropy and its gradient, for `refine`.

        Parameters
        ----------
        parameters : ndarray of shape (n_parameters,)
            Used in place of `maps_`, flattened. The model is not changed.
        X : array-like of shape (n_rows, n_features)
            Raw features, with NaN for missing ones. There may be no rows.
        shares : array-like of shape (n_rows, n_classes)
            Each row's shares of the votes, or a 1 for its class.
        sample_weight : array-like of shape (n_rows,), default=None
            As in `fit`.

        Returns
        -------
        cost : float
        gradient : ndarray of shape (n_parameters,)
        """
        from lupi_core.soft.refinement import data_cost

        space, codebook = self._parts()
        rows = self._rows(X)
        evidence = checked_shares(shares, np.ones(len(rows), bool))
        if evidence.shape[1] != len(self.classes_):
            raise ValueError(f"shares has {evidence.shape[1]} columns, not {len(self.classes_)}")
        evidence *= checked_weights(sample_weight, len(rows))[:, None]
        trial = codebook._replace(maps=np.reshape(parameters, self.maps_.shape))
        with one_thread():
            # Seeded by the rows, so that every pass and every worker draws the same noise.
            rng = np.random.default_rng(zlib.crc32(rows.values[:100].tobytes()))
            encoded, source, share = self.encoder_.copies(rows, rng, count=1)
            evidence = evidence[source] * (share / self.encoder_.row_weight)[:, None]
            return data_cost(space, trial, encoded, evidence)

    def refine(
        self, evaluate: Callable[[Floats], tuple[float, Floats]], total_weight: float
    ) -> Self:
        """Continue a fit to a sample on the whole table, in at most 12 passes.

        Parameters
        ----------
        evaluate : callable
            Takes `parameters`, and returns the sums of `block_cost` over the table's blocks.
        total_weight : float
            The summed weight of the table's labelled rows. Unless it is at least twice
            `fitted_weight_`, there is too little to gain, and the model stays as it is.

        Returns
        -------
        self
        """
        from lupi_core.soft.refinement import class_slopes, refine

        space, codebook = self._parts()
        if total_weight >= 2 * self.fitted_weight_:
            slopes, weights = partial(class_slopes, codebook), (self.fitted_weight_, total_weight)
            with one_thread():
                self.maps_ = refine(self.maps_, space, slopes, evaluate, *weights)
            self.fitted_weight_ = float(total_weight)
        return self

    def check_fitted_arrays(self) -> None:
        """Raise ValueError if a fitted attribute has a wrong type, shape or value."""
        check_fitted(self)
