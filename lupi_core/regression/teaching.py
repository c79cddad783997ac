"""Generalised distillation: a teacher that sees privileged columns labels the unlabelled rows."""

import numpy as np

from lupi_core.arrays import Floats, Ints
from lupi_core.inputs import Inputs
from lupi_core.regression.lesson import Lesson, log_noise
from lupi_core.regression.training import posterior, simulated
from lupi_core.soft.encoder import Encoder
from lupi_core.soft.narrowing import narrowed
from lupi_core.soft.screening import related_columns
from lupi_core.soft.space import Space
from lupi_core.soft.taught import MOST_UNLABELLED

DRAWS = 4  # of each unlabelled row's target


def taught(
    encoder: Encoder,
    rows: Inputs,
    privileged: Floats,
    y: Floats,
    weights: Floats,
    folds: Ints,
    rng: np.random.Generator,
) -> Lesson | None:
    """Return the labelled rows and the teacher's, or None if it has too little to add.

    `folds` are those of the labelled rows.
    """
    seen = np.flatnonzero(~np.isnan(y))
    others = np.flatnonzero(np.isnan(y) & ~np.isnan(privileged).all(axis=1))
    others = rng.permutation(others)[:MOST_UNLABELLED]
    if len(others) <= len(seen) / 2:
        return None
    used, n_seen = np.r_[seen, others], len(seen)
    X = log_noise(encoder(rows[used]), encoder)
    privileged = narrowed(X, privileged[used])
    if not (related := related_columns(X, privileged)).any():
        return None
    both = np.hstack([X, privileged[:, related]])
    total = float(weights[seen].sum())
    never = np.full(len(used) * DRAWS, -1)
    lesson = Lesson(both[:n_seen], y[seen], weights[seen], total, total, never[:n_seen], folds >= 0)
    space = Space.of(both, np.ones(len(both)), lesson.n_labels, rng)
    teachers = posterior(lesson, space, rng)[0]
    drawn = simulated(teachers, space.draw(np.tile(both[n_seen:], (DRAWS, 1)), rng), rng)
    used = np.r_[seen, np.tile(others, DRAWS)]
    shares = np.r_[weights[seen], np.tile(weights[others], DRAWS) / DRAWS]
    folds = np.r_[folds, never][: len(used)]
    return Lesson.of(encoder, rows[used], np.r_[y[seen], drawn], shares, rng, folds)
