"""From an estimator's inputs to the matrix that it learns from, whatever its target."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from lupi_core.arrays import Floats, Ints
from lupi_core.checks.fitted import fitted_indices, require
from lupi_core.inputs import Inputs
from lupi_core.soft.photometry import Photometry
from lupi_core.soft.screening import telling_gaps

# A row keeps its own weight, and its noisier copies share this much more.
COPIES_WEIGHT = 1.5
COPIED_ROWS, FEWEST_COPIES, MOST_COPIES = 48_000, 2, 24


class Copies(NamedTuple):
    """Rows to train on: the encoded rows themselves, and then any noisier copies."""

    X: Floats
    source: Ints  # the row that each came from
    share: Floats  # what each weighs, if that row weighs 1


@dataclass(frozen=True)
class Encoder:
    """Replaces bands by their coordinates, and adds a flag for each gap that tells of the target.

    With neither, it gives the values as they are.

    Attributes
    ----------
    photometry : Photometry or None
    flagged : ndarray of shape (n_flags,)
        Columns of `Inputs.gaps`.
    """

    photometry: Photometry | None = None
    flagged: Ints = field(default_factory=lambda: np.empty(0, np.int64))

    @classmethod
    def of(cls, inputs: Inputs, targets: Floats) -> Self:
        """Fit to training rows, whose targets, as (n_rows, n_targets), are NaN if unknown."""
        if inputs.fluxes is None and not np.isnan(inputs.values).any():
            return cls()
        order = _fixed_order(inputs)
        inputs, targets = inputs[order], targets[order]
        photometry = Photometry.of(*_bands(inputs)) if inputs.n_bands else None
        known = ~np.isnan(targets).any(axis=1)
        inputs, targets = inputs[known], targets[known]
        X = cls(photometry)(inputs)
        # The noise coordinates would give the bands' gaps away.
        X = np.delete(X, np.s_[inputs.n_bands : 2 * inputs.n_bands], axis=1)
        return cls(photometry, telling_gaps(X, inputs.gaps, targets))

    @property
    def n_bands(self) -> int:
        return len(self.photometry.mean) if self.photometry else 0

    @property
    def row_weight(self) -> float:
        """What a row and its copies weigh together."""
        return 1 + COPIES_WEIGHT if self.photometry else 1.0

    def width(self, n_features: int) -> int:
        """Return the number of columns that it makes of so many features."""
        return n_features + self.n_bands + len(self.flagged)

    def __call__(self, inputs: Inputs) -> Floats:
        """Return the encoded rows, with NaN for a missing feature that is no band."""
        if inputs.n_bands != self.n_bands:
            raise ValueError(
                f"the model takes the fluxes of {self.n_bands} bands, but X has {inputs.n_bands}"
            )
        if self.photometry:
            return np.hstack([self.photometry.coordinates(*_bands(inputs)), self._rest(inputs)])
        return self._rest(inputs)

    def copies(self, inputs: Inputs, rng: np.random.Generator, count: int | None = None) -> Copies:
        """Return the encoded rows and, if they have bands, `count` noisier copies of each."""
        X, source, share = self(inputs), np.arange(len(inputs)), np.ones(len(inputs))
        if not self.photometry:
            return Copies(X, source, share)
        count = count or int(np.clip(COPIED_ROWS // len(X), FEWEST_COPIES, MOST_COPIES))
        copied = np.tile(_fixed_order(inputs), count)
        noisy = self.photometry.shallower(*_bands(inputs[copied]), rng)
        # The flags stay the row's own, since a simulated gap tells nothing.
        noisier = np.hstack([self.photometry.coordinates(*noisy), X[copied, 2 * self.n_bands :]])
        shares = np.concatenate([share, np.full(len(copied), COPIES_WEIGHT / count)])
        return Copies(np.vstack([X, noisier]), np.concatenate([source, copied]), shares)

    def _rest(self, inputs: Inputs) -> Floats:
        if not len(self.flagged):
            return inputs.others
        return np.hstack([inputs.others, inputs.gaps[:, self.flagged]])


def checked_encoder(model: Any, n_features: int) -> Encoder:
    """Return a fitted model's `encoder_`, or raise ValueError if it cannot take its features."""
    encoder: Encoder = model.encoder_
    sound = isinstance(encoder, Encoder) and isinstance(encoder.photometry, Photometry | None)
    require(model, sound and encoder.n_bands <= n_features, "encoder_ does not fit its features")
    fitted_indices(encoder, "flagged", None, below=n_features)
    return encoder


def as_inputs(X: Any, values: Floats) -> Inputs:
    """Return X's validated values with any photometry that X has."""
    return Inputs(values, X.fluxes, X.errors) if isinstance(X, Inputs) else Inputs(values)


def _bands(inputs: Inputs) -> tuple[Floats, Floats]:
    fluxes = np.asarray(inputs.fluxes)
    return fluxes, np.full_like(fluxes, np.nan) if inputs.errors is None else inputs.errors


def _fixed_order(inputs: Inputs) -> Ints:
    """Sort the rows, so that the order in which they came changes no random draw."""
    return np.lexsort(inputs.values.T)
