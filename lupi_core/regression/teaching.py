"""Generalised distillation: a teacher that sees privileged columns labels the unlabelled rows."""

import numpy as np

from lupi_core.arrays import Floats
from lupi_core.inputs import Inputs
from lupi_core.regression.training import Lesson, posterior, simulated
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
    rng: np.random.Generator,
) -> Lesson | None:
    """Return the labelled rows and the teacher's, or None if it has too little to add."""
    seen = np.flatnonzero(~np.isnan(y))
    others = np.flatnonzero(np.isnan(y) & ~np.isnan(privileged).all(axis=1))
    others = rng.permutation(others)[:MOST_UNLABELLED]
    if len(others) <= len(seen) / 2:
        return None
    used, n_seen = np.r_[seen, others], len(seen)
    X = encoder(rows[used])
    privileged = narrowed(X, privileged[used])
    if not (related := related_columns(X, privileged)).any():
        return None
    both = np.hstack([X, privileged[:, related]])
    lesson = Lesson(both[:n_seen], y[seen], weights[seen], float(weights[seen].sum()))
    space = Space.of(both, np.ones(len(both)), lesson.n_labels, rng)
    teachers = posterior(lesson, space, rng)
    drawn = simulated(teachers, space.draw(np.tile(both[n_seen:], (DRAWS, 1)), rng), rng)
    used = np.r_[seen, np.tile(others, DRAWS)]
    shares = np.r_[weights[seen], np.tile(weights[others], DRAWS) / DRAWS]
    return Lesson.of(encoder, rows[used], np.r_[y[seen], drawn], shares, rng)
