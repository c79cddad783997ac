"""Classifiers that see the privileged columns, and label rows for a student that will not."""

import numpy as np
from scipy.special import softmax

from lupi_core.arrays import Floats, Ints
from lupi_core.soft.committee import Committee, deal_folds, needs_validation
from lupi_core.soft.examples import Examples
from lupi_core.soft.gaps import Mixture
from lupi_core.soft.scaling import Scaling
from lupi_core.soft.space import Space

EFFORT = 0.7
# The student's own posterior averaging softens the targets again, so teachers are sharpened.
SHARPENING = 1.15


def teach(
    X: Floats, privileged: Floats, evidence: Floats, groups: Ints, rng: np.random.Generator
) -> tuple[Floats, str, bool]:
    """Return class probabilities for every row, the leading teacher, and whether validated.

    Both teachers see the features and the privileged columns as predicted from them, which is
    knowledge transfer. The one for distillation sees the true privileged columns too. They are
    weighed by cross-validation, and with too many labels to need that, distillation acts alone.
    """
    predicted = np.hstack([X, _predicted(X, privileged, rng)])
    views = {"distillation": np.hstack([predicted, privileged]), "transfer": predicted}
    # The same folds for both, so that their losses differ by the inputs alone.
    folds = deal_folds(evidence, groups, rng)
    validated = needs_validation(evidence, views["distillation"].shape[1])
    lessons, losses = [], []
    for inputs in list(views.values())[: 1 + validated]:
        space = Space.of(inputs, np.ones(len(inputs)), evidence.sum(), rng)
        examples = Examples.of(inputs, evidence, folds)
        space = space.narrowed(examples.X, examples.evidence)[0]
        committee = Committee.of(examples, space, rng, validated=validated, effort=EFFORT)
        if validated:
            committee = committee._replace(sharpness=SHARPENING * committee.sharpness)
        lessons.append(committee.probabilities(space.draw(inputs, rng)))
        losses.append(committee.held_out_loss)
    # Halved, because held-out losses are noisier than log likelihoods.
    weights = softmax(-np.array(losses) / 2)
    return np.tensordot(weights, lessons, axes=1), list(views)[weights.argmax()], validated


def _predicted(X: Floats, privileged: Floats, rng: np.random.Generator) -> Floats:
    """Return the scaled privileged columns' means given the features, under a Gaussian mixture."""
    both = np.hstack([X, privileged])
    ones = np.ones(len(both))
    scaled = Scaling.of(both, ones)(both)
    mixture = Mixture.of(scaled, ones, rng)
    scaled[:, X.shape[1] :] = np.nan
    return mixture.fill(scaled)[:, X.shape[1] :]
