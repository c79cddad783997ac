"""The estimator that privileged columns teach."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_array, validate_data

from lupi_core.soft.codebook import Floats
from lupi_core.soft.estimator import SoftGMLVQ, one_thread
from lupi_core.soft.examples import Examples, checked_groups, checked_weights

TEACHINGS = ("none", "distillation", "transfer")
MOST_PUPILS = 8000
# With more labelled rows than this, a teacher costs time and adds nothing.
MOST_LABELS = 20_000
# With this many labels, a labelled row's target is half its label and half the teachers' view.
IMITATION_LABELS = 100


class TaughtGMLVQ(SoftGMLVQ):
    """A `SoftGMLVQ` that also learns from privileged columns, which prediction does not need.

    Teachers that see those columns give probabilities to the rows that have them, labelled or
    not, and the student learns these from the features alone. Columns that are unrelated to the
    features are ignored. With none left, the model equals `SoftGMLVQ` on the labelled rows.

    Parameters
    ----------
    unlabelled : label or None, default=None
        The value of `y` that marks a row without a label.
    random_state : int, RandomState or None, default=None
        Seeds the fit.

    Attributes
    ----------
    teaching_ : {"none", "distillation", "transfer"}
        The teacher that had most say. The other attributes are those of `SoftGMLVQ`.

    References
    ----------
    Lopez-Paz, Bottou, Schölkopf & Vapnik (2016), Unifying distillation and privileged
    information, ICLR. Vapnik & Izmailov (2015), Learning using privileged information: similarity
    control and knowledge transfer, JMLR 16, 2023.

    Examples
    --------
    Ten labels, and a privileged column that shows the class much more clearly than the features:

    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> hidden = rng.normal(size=(500, 1))
    >>> X = hidden + rng.normal(size=(500, 3))
    >>> y = np.where(np.arange(500) < 10, hidden[:, 0] > 0, -1)
    >>> model = TaughtGMLVQ(unlabelled=-1, random_state=0).fit(X, y, privileged=hidden)
    >>> model.predict([[1, 1, 1], [-1, -1, -1]]).tolist()
    [1, 0]
    """

    def __init__(self, unlabelled: Any = None, random_state: Any = None) -> None:
        self.unlabelled = unlabelled
        self.random_state = random_state

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        privileged: ArrayLike | None = None,
        shares: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn the prototypes.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            Raw features, with NaN for missing ones.
        y : array-like of shape (n_rows,)
            Labels, or `unlabelled`.
        sample_weight : array-like of shape (n_rows,), default=None
            How many observations each row counts as, whether or not it has a label.
        privileged : array-like of shape (n_rows, n_privileged), default=None
            Raw privileged columns, with NaN in any cell. Of the unlabelled rows that have some,
            a random 8,000 at most are used. With over 20,000 labelled rows they are ignored.
        shares : array-like of shape (n_rows, n_classes), default=None
            As for `SoftGMLVQ`. Those of unlabelled rows are ignored.
        groups : array-like of shape (n_rows,), default=None
            Rows of one group stay on one side of the inner validation.

        Returns
        -------
        self
        """
        rows, labels = validate_data(self, X, y, dtype=float, ensure_all_finite="allow-nan")
        weights = checked_weights(sample_weight, len(rows))
        evidence = self._evidence(labels, labels != self.unlabelled, weights, shares)
        codes = checked_groups(groups, len(rows))
        self.teaching_ = "none"
        if privileged is not None:
            extra = _checked_privileged(privileged, len(rows))
            with one_thread():
                evidence = self._taught(rows, extra, evidence, weights, codes)
        return self._learn(Examples.of(rows, evidence, codes), self._generator())

    def _taught(
        self, X: Floats, privileged: Floats, evidence: Floats, weights: Floats, groups: Any
    ) -> Floats:
        """Set `teaching_`, and return the evidence with the teachers' probabilities added."""
        from lupi_core.soft.teachers import related_columns, teach

        rng = self._generator()
        labelled = evidence.sum(axis=1) > 0
        if labelled.sum() > MOST_LABELS or np.isnan(privileged).all():
            return evidence
        pupils = np.flatnonzero(~labelled & (weights > 0) & ~np.isnan(privileged).all(axis=1))
        used = np.concatenate([np.flatnonzero(labelled), rng.permutation(pupils)[:MOST_PUPILS]])
        related = related_columns(X[used], privileged[used])
        if not related.any():
            return evidence
        codes = used if groups is None else groups[used]
        lessons, self.teaching_ = teach(
            X[used], privileged[used][:, related], evidence[used], codes, rng
        )
        imitation = np.where(labelled[used], 1 / (1 + evidence.sum() / IMITATION_LABELS), 1)[
            :, None
        ]
        taught = evidence.copy()
        taught[used] = (1 - imitation) * evidence[used] + imitation * lessons * weights[used, None]
        return taught

    def check_fitted_arrays(self) -> None:
        """Raise ValueError if a fitted attribute has a wrong type, shape or value."""
        super().check_fitted_arrays()
        teaching = getattr(self, "teaching_", None)
        if not isinstance(teaching, str) or teaching not in TEACHINGS:
            raise ValueError(f"the model's teaching_ must be one of {', '.join(TEACHINGS)}")


def _checked_privileged(privileged: ArrayLike, n_rows: int) -> Floats:
    values: Floats = check_array(
        privileged,
        dtype=float,
        ensure_all_finite="allow-nan",
        ensure_min_features=0,
        input_name="privileged",
    )
    if len(values) != n_rows:
        raise ValueError(f"privileged has {len(values)} rows, but X has {n_rows}")
    return values
