"""The estimator that privileged columns teach."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import validate_data

from lupi_core.soft.estimator import SoftGMLVQ


class TaughtGMLVQ(SoftGMLVQ):
    """A `SoftGMLVQ` that also learns from columns which only training rows have."""

    def __init__(
        self, unlabelled: Any = None, class_weight: Any = None, random_state: Any = None
    ) -> None:
        super().__init__(class_weight, random_state)
        self.unlabelled = unlabelled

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
        """Learn the prototypes."""
        rows, labels = validate_data(self, X, y, dtype=float, ensure_all_finite="allow-nan")
        known = labels != self.unlabelled
        weights, votes = (a if a is None else np.asarray(a)[known] for a in (sample_weight, shares))
        evidence = self._evidence(labels[known], weights, votes)
        self.teaching_ = "none"
        if privileged is None:
            return self._learn(rows[known], evidence)
        both = np.column_stack([rows, privileged])
        pupils = np.flatnonzero(~known & ~np.isnan(both[:, rows.shape[1] :]).all(axis=1))[:5000]
        if not len(pupils):
            return self._learn(rows[known], evidence)
        self.teaching_ = "distillation"
        teacher = SoftGMLVQ(random_state=self.random_state)
        teacher.classes_ = self.classes_
        taught = teacher._learn(both[known], evidence).predict_proba(both[pupils])
        return self._learn(np.vstack([rows[known], rows[pupils]]), np.vstack([evidence, taught]))
