"""The posterior ensemble, which `compression` distils into the saved codebook."""

from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax

from lupi_core.arrays import Floats, Ints
from lupi_core.soft.chain import mean_probabilities
from lupi_core.soft.codebook import Codebook
from lupi_core.soft.examples import Examples
from lupi_core.soft.posterior import draw_codebooks
from lupi_core.soft.space import Space

CHAINS = 2
FOLDS = 5
# With more evidence than this for each class and feature, the posterior needs no sharpening.
AMPLE_EVIDENCE = 30
# Nor is it validated on more evidence than this, whatever the table's width.
MOST_VALIDATED = 5000
# The logarithm of the sharpness has a normal prior, with this mean and standard deviation.
SHARPNESS_PRIOR = 0.1, 0.3
COMPLETIONS = 6


class Committee(NamedTuple):
    """Codebooks drawn from the posterior.

    Attributes
    ----------
    members : list of Codebook
    sharpness : float
        The power to which their mean probabilities are raised. Where few rows separate the classes
        well, the posterior alone is underconfident.
    held_out_loss : float
        The summed cross-entropy in cross-validation, or 0 if there was none.
    """

    members: list[Codebook]
    sharpness: float = 1.0
    held_out_loss: float = 0.0

    @classmethod
    def of(
        cls,
        examples: Examples,
        space: Space,
        rng: np.random.Generator,
        *,
        validated: bool,
        effort: float = 1.0,
    ) -> "Committee":
        """Draw the members and, if `validated`, choose the sharpness by cross-validation."""
        coordinates, evidence = space.draw(examples.X, rng), examples.evidence
        gappy = np.asarray(np.isnan(examples.X).any(axis=1))
        others = np.stack([space.draw(examples.X[gappy], rng) for _ in range(COMPLETIONS)], axis=1)
        members = []
        for _ in range(CHAINS):
            members += draw_codebooks(coordinates, evidence, gappy, others, rng, effort)
        folds = deal_folds(evidence, examples.groups, rng)
        if not validated or not folds.any():
            return cls(members)
        held_out = np.empty_like(evidence)
        for fold in np.unique(folds):
            kept = folds != fold
            arrays = coordinates[kept], evidence[kept], gappy[kept], others[kept[gappy]]
            drawn = draw_codebooks(*arrays, rng, effort / 2)
            held_out[~kept] = mean_probabilities(drawn, coordinates[~kept])
        return cls(members, *_sharpness_and_loss(np.log(held_out), evidence))

    def probabilities(self, coordinates: Floats) -> Floats:
        """Return class probabilities, as (n_rows, n_classes)."""
        logs = np.log(mean_probabilities(self.members, coordinates))
        result: Floats = softmax(self.sharpness * logs, axis=1)
        return result


def needs_validation(evidence: Floats, n_features: int) -> bool:
    """Return whether the evidence is too scarce for the posterior to be calibrated as it is."""
    ample = AMPLE_EVIDENCE * evidence.shape[1] * (n_features + 1)
    return bool(evidence.sum() <= min(ample, MOST_VALIDATED))


def deal_folds(evidence: Floats, groups: Ints, rng: np.random.Generator) -> Ints:
    """Return each row's fold. Folds are stratified by class, and keep groups whole."""
    _, first, which = np.unique(groups, return_index=True, return_inverse=True)
    seen = evidence[first]
    order = np.lexsort([rng.random(len(first)), seen.argmax(axis=1), ~seen.any(axis=1)])
    return np.argsort(order)[which] % FOLDS


def _sharpness_and_loss(logs: Floats, evidence: Floats) -> tuple[float, float]:
    mean, deviation = SHARPNESS_PRIOR
    trials = np.exp(np.linspace(-1, 1.5, 51))
    losses = np.array([-np.vdot(evidence, log_softmax(t * logs, axis=1)) for t in trials])
    best = np.argmin(losses + ((np.log(trials) - mean) / deviation) ** 2 / 2)
    return float(trials[best]), float(losses[best])
