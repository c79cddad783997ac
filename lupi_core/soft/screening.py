"""Regression tests that decide, before any fit, which columns, gaps and directions to use."""

from collections import defaultdict

import numpy as np
from scipy.linalg import orth
from scipy.special import chdtrc, fdtrc

from lupi_core.arrays import Bools, Floats, Ints
from lupi_core.soft.gaps import Mixture
from lupi_core.soft.scaling import Scaling

# The chance that either test finds something in pure noise.
FALSE_ALARM = 0.001
MOST_AXES = 50  # of each kind, in `telling_directions`


def related_columns(X: Floats, privileged: Floats) -> Bools:
    """Return which privileged columns the features predict better than chance, by an F-test.

    The test needs no labels. A column that is independent of the features has next to nothing to
    teach a model that sees only them.
    """
    chances = chances_unrelated(X, Scaling.of(privileged, np.ones(len(X)))(privileged))
    return chances < FALSE_ALARM / len(chances)


def chances_unrelated(X: Floats, scaled: Floats) -> Floats:
    """Return the F-test's p-value for each scaled column. Those with equal gaps share one fit."""
    design = _design(np.nan_to_num(Scaling.of(X, np.ones(len(X)))(X)))
    chances, alike = np.ones(scaled.shape[1]), defaultdict(list)
    for index, column in enumerate(scaled.T):
        if len(values := column[seen := ~np.isnan(column)]) >= 8 and np.ptp(values) > 0:
            alike[seen.tobytes()].append(index)
    for pattern, columns in alike.items():
        seen = np.frombuffer(pattern, bool)
        values, inputs = scaled[seen][:, columns], design[seen, : seen.sum() // 4]
        weights, _, rank, _ = np.linalg.lstsq(inputs, values)
        left = (np.var(values - inputs @ weights, axis=0) / np.var(values, axis=0)).clip(1e-12, 1)
        freedom = max(rank - 1, 1), len(values) - rank
        chances[columns] = fdtrc(*freedom, (1 / left - 1) * freedom[1] / freedom[0])
    return chances


def telling_gaps(X: Floats, gaps: Bools, targets: Floats) -> Ints:
    """Return the columns of `gaps` that tell of the targets more than the features X do.

    It is a score test of each partial correlation. Of columns with equal gaps, the first stands
    for all.
    """
    varied = np.flatnonzero(gaps.any(axis=0) & ~gaps.all(axis=0))
    if not len(varied):
        return varied
    columns = np.sort(list({gaps[:, column].tobytes(): column for column in varied[::-1]}.values()))
    ones, rng = np.ones(len(X)), np.random.default_rng(0)
    scaled = Scaling.of(X, ones)(X)
    # Draws, unlike means, leave no trace of which values were missing.
    design = _design(Mixture.of(scaled, ones, rng).fill(scaled, rng))[:, : 1 + len(X) // 8]
    both = np.hstack([gaps[:, columns], targets])
    flags, left = np.hsplit(both - design @ np.linalg.lstsq(design, both)[0], [len(columns)])
    # The sandwich variance guards against one rare row, and the pooled one against a few alike.
    pooled = np.outer((flags**2).sum(axis=0), (left**2).mean(axis=0))
    variances = np.maximum(flags.T**2 @ left**2, pooled) * len(X) / (len(X) - design.shape[1])
    chances = chdtrc(1, (flags.T @ left) ** 2 / (variances + 1e-12))
    telling: Ints = columns[chances.min(axis=1) < FALSE_ALARM / chances.size]
    return telling


def telling_directions(coordinates: Floats, evidence: Floats) -> Floats | None:
    """Return a few orthonormal directions that hold all that wide rows show of their classes.

    They are the leading principal axes, the coordinates whose mean or spread differs by class,
    and any strong difference in the means of the rest. None means that the rest tell too, but
    so faintly that fitting a direction to them would overfit.
    """
    (n_rows, width), weights = coordinates.shape, evidence.sum(axis=1)
    centred = coordinates - np.average(coordinates, axis=0, weights=weights)
    contrasts = evidence - np.outer(weights, evidence.sum(axis=0) / weights.sum())
    contrasts /= np.linalg.norm(contrasts, axis=0).clip(1e-300)
    covariance = centred.T @ centred / n_rows
    variances, axes = np.linalg.eigh(covariance)
    # Pure noise gives variances up to this edge (Marchenko & Pastur 1967).
    edge = np.median(variances[-n_rows:]) * (1 + np.sqrt(min(width / n_rows, n_rows / width))) ** 2
    leading = axes[:, -int(np.clip((variances > 1.2 * edge).sum(), 1, MOST_AXES)) :]

    powers = centred, np.abs(centred)
    scores = [
        (contrasts.T @ (p - np.average(p, 0, weights)) / p.std(axis=0).clip(1e-9)) for p in powers
    ]
    squares = (np.vstack(scores) ** 2).max(axis=0)
    best = np.argsort(-squares, kind="stable")[:MOST_AXES]
    best = best[chdtrc(1, squares[best]) < 0.05 / np.size(scores)]
    basis = orth(np.hstack([leading, np.eye(width)[:, best]]))

    outside = np.eye(width) - basis @ basis.T
    rest, differences = outside @ covariance @ outside, contrasts.T @ centred @ outside
    # By chance alone, each squared difference has the trace as its mean.
    excess = (differences**2).sum(axis=1) - np.trace(rest)
    strong = excess > 3 * np.trace(rest)
    if (excess[~strong] > 4 * np.sqrt(2) * np.linalg.norm(rest) + 1e-9).any():
        return None
    return np.asarray(orth(np.hstack([basis, differences[strong].T])))


def _design(scaled: Floats) -> Floats:
    """Return a constant, the principal components, and the squares of the first twenty."""
    axes = np.linalg.svd(scaled - scaled.mean(axis=0), full_matrices=False)[0]
    axes *= np.sqrt(len(scaled))
    return np.column_stack([np.ones(len(scaled)), axes, axes[:, :20] ** 2])
