"""`SoftGMLVQ` trained by generalised distillation from privileged columns."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import xlogy

from lupi_core.arrays import Floats, Ints, check_privileged
from lupi_core.checks.fitted import require
from lupi_core.glossary import documented
from lupi_core.routing import RequestsPrivileged
from lupi_core.soft.estimator import SoftGMLVQ, one_thread
from lupi_core.soft.examples import checked_groups, checked_weights
from lupi_core.soft.narrowing import narrowed
from lupi_core.soft.prediction import predict
from lupi_core.soft.screening import related_columns

TEACHINGS = ("none", "distillation", "transfer")
MOST_UNLABELLED = 8000
# With more labelled rows than this, a teacher costs time and adds nothing.
MOST_LABELS = 20_000
# With this many labels, a labelled row's target is half its label and half the teachers' output.
IMITATION_LABELS = 100
# With ample labels, a teacher's loss must be below this share of the untaught model's.
CLEAR_LEAD = 0.6


class TaughtGMLVQ(RequestsPrivileged, SoftGMLVQ):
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
        The teacher with the largest weight. The other attributes are those of `SoftGMLVQ`.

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

    @documented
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
            Raw features, with NaN or a mask for missing ones. `Inputs` can add their photometry.
        y : array-like of shape (n_rows,)
            Labels, or `unlabelled`.
        privileged : array-like of shape (n_rows, n_privileged), default=None
            Raw privileged columns, with NaN or a mask in any cell. Of unlabelled rows with some,
            a random 8,000 at most are used. With over 20,000 labelled rows they are ignored.
        """
        rows, labels = self._training_rows(X, y)
        weights = checked_weights(sample_weight, len(rows))
        evidence = self._evidence(labels, labels != self.unlabelled, weights, shares)
        codes = checked_groups(groups, len(rows))
        self._fit_encoder(rows, evidence)
        self.teaching_ = "none"
        if privileged is None or not np.size(privileged):
            return self._learn(rows, evidence, codes)
        extra = check_privileged(privileged, len(rows))[0]
        with one_thread():
            encoded = self.encoder_(rows)
            lesson = _lesson(encoded, extra, evidence, weights, codes, self._generator())
        if lesson is None:
            return self._learn(rows, evidence, codes)

        used, targets, teaching, validated = lesson
        seen = evidence[used]
        if not validated:
            # With ample labels, distilling from a barely better teacher raises the test loss.
            space, codebook = self._learn(rows, evidence, codes)._parts()
            with one_thread():
                alone = predict(space, codebook, encoded[used])[0]
            if -xlogy(seen, targets).sum() > CLEAR_LEAD * -xlogy(seen, alone).sum():
                return self
        self.teaching_ = teaching
        imitation = np.where(seen.any(axis=1), 1 / (1 + seen.sum() / IMITATION_LABELS), 1)[:, None]
        taught = (1 - imitation) * seen + imitation * targets * weights[used, None]
        return self._learn(rows[used], taught, None if codes is None else codes[used])

    def check_fitted_arrays(self) -> None:
        """Raise ValueError if a fitted attribute has a wrong type, shape or value."""
        super().check_fitted_arrays()
        teaching = getattr(self, "teaching_", None)
        known = isinstance(teaching, str) and teaching in TEACHINGS
        require(self, known, f"teaching_ must be one of {', '.join(TEACHINGS)}")


def _lesson(
    X: Floats,
    privileged: Floats,
    evidence: Floats,
    weights: Floats,
    groups: Ints | None,
    rng: np.random.Generator,
) -> tuple[Ints, Floats, str, bool] | None:
    """Return the student's rows and `teach`'s result, or None without a usable column."""
    from lupi_core.soft.teachers import teach

    labelled = evidence.sum(axis=1) > 0
    if labelled.sum() > MOST_LABELS or np.isnan(privileged).all():
        return None
    unlabelled = np.flatnonzero(~labelled & (weights > 0) & ~np.isnan(privileged).all(axis=1))
    used = np.concatenate([np.flatnonzero(labelled), rng.permutation(unlabelled)[:MOST_UNLABELLED]])
    privileged = narrowed(X[used], privileged[used])
    related = related_columns(X[used], privileged)
    if not related.any():
        return None
    codes = used if groups is None else groups[used]
    return used, *teach(X[used], privileged[:, related], evidence[used], codes, rng)
