"""Training rows, and the checks that turn a caller's arrays into them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lupi_core.arrays import Bools, Floats, Ints, row_sums, unmasked
from lupi_core.inputs import Inputs
from lupi_core.soft.encoder import Encoder


class Examples(NamedTuple):
    """Distinct rows with their weighted class counts.

    Attributes
    ----------
    X : ndarray of shape (n_rows, n_features)
    evidence : ndarray of shape (n_rows, n_classes)
        How often each row was seen in each class: its weight times its shares.
    groups : ndarray of shape (n_rows,)
        Rows of one group stay on one side of any validation.
    """

    X: Floats
    evidence: Floats
    groups: Ints

    @classmethod
    def of(cls, X: Floats, evidence: Floats, groups: Ints | None = None) -> "Examples":
        """Merge equal rows, drop those without evidence, and put the rest in a fixed order.

        So the order of the rows does not matter, and a weight of two equals a repeated row.
        """
        seen = np.flatnonzero(evidence.any(axis=1))
        rows = np.ascontiguousarray(np.where(np.isnan(X[seen]), np.nan, X[seen]))
        keys = rows.view(f"V{rows.itemsize * rows.shape[1]}").ravel()
        _, first, which = np.unique(keys, return_index=True, return_inverse=True)
        summed = np.zeros((len(first), evidence.shape[1]))
        np.add.at(summed, which, evidence[seen])
        merged = np.arange(len(first)) if groups is None else groups[seen[first]]
        return cls(rows[first], summed, merged)

    @classmethod
    def encoded(
        cls,
        encoder: Encoder,
        rows: Inputs,
        evidence: Floats,
        groups: Ints | None,
        rng: np.random.Generator,
    ) -> "Examples":
        """Encode the rows that have evidence. Any noisier copies stay in their row's group."""
        seen = np.flatnonzero(evidence.any(axis=1))
        X, copied, share = encoder.copies(rows[seen], rng)
        source = seen[copied]
        if groups is None and len(source) > len(seen):
            groups = np.unique(np.nan_to_num(rows.values), axis=0, return_inverse=True)[1]
        return cls.of(
            X, evidence[source] * share[:, None], None if groups is None else groups[source]
        )

    @property
    def weights(self) -> Floats:
        """Each row's total evidence."""
        result: Floats = self.evidence.sum(axis=1)
        return result


def checked_weights(sample_weight: ArrayLike | None, n_rows: int) -> Floats:
    """Return one weight for each row, or raise ValueError."""
    weights = (
        np.ones(n_rows) if sample_weight is None else np.asarray(unmasked(sample_weight), float)
    )
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows")
    if not np.all((weights >= 0) & (weights <= 1e9)):
        raise ValueError("every sample_weight must be a number from 0 to 1e9")
    return weights


def checked_shares(shares: ArrayLike, labelled: Bools) -> Floats:
    """Return the shares, with zeros for the rows that are not `labelled`, or raise ValueError."""
    values = np.asarray(unmasked(shares), float)
    if values.ndim != 2 or len(values) != len(labelled):
        raise ValueError(f"shares has shape {values.shape}, not ({len(labelled)}, n_classes)")
    values = np.where(labelled[:, None], values, 0)
    good = np.abs(row_sums(np.where(values >= 0, values, np.nan)) - labelled) < 1e-3
    if not good.all():
        row = good.argmin()
        raise ValueError(f"shares must be at least 0 and sum to 1, but row {row} is {values[row]}")
    return values


def checked_groups(groups: ArrayLike | None, n_rows: int) -> Ints | None:
    """Return each row's group as a whole number, or raise ValueError."""
    if groups is None:
        return None
    if np.shape(groups) != (n_rows,):
        raise ValueError(f"groups has shape {np.shape(groups)}, but X has {n_rows} rows")
    return np.unique(np.asarray(groups), return_inverse=True)[1]
