"""Adapting a model's probabilities to another survey, from a few of its labels."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from lupi_core.arrays import Floats, Ints
from lupi_core.evaluation.heldout import HeldOut
from lupi_core.model.calibration import calibrated
from lupi_core.model.decider import log_probabilities

# Precisions of Gaussian priors centred on the identity map, which regularise few labels.
_SHARPNESS_PRIOR, _OFFSET_PRIOR = 4.0, 0.5


def fit_correction(held: HeldOut) -> Floats:
    """Fit one temperature and an offset for each class (bias-corrected temperature scaling).

    Returns a calibration of the log probabilities, of shape (n_classes + 1, n_classes).
    """
    logs, n_classes = log_probabilities(held.p), held.p.shape[1]
    targets = held.outcomes
    weights = (held.weights / held.weights.mean())[:, None]
    precisions = np.r_[_SHARPNESS_PRIOR, np.full(n_classes, _OFFSET_PRIOR)]

    def cost_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        sharpened = np.exp(parameters[0]) * logs
        corrected = log_softmax(sharpened + parameters[1:], axis=1)
        residuals = weights * (np.exp(corrected) - targets)
        gradient = np.r_[(residuals * sharpened).sum(), residuals.sum(axis=0)]
        cost = precisions @ parameters**2 / 2 - (weights * targets * corrected).sum()
        return cost, gradient + precisions * parameters

    bounds = [(-5, 5)] + [(None, None)] * n_classes
    best = minimize(cost_and_gradient, np.zeros(n_classes + 1), jac=True, bounds=bounds).x
    return np.vstack([np.exp(best[0]) * np.eye(n_classes), best[1:]])


def composed(earlier: Floats | None, correction: Floats) -> Floats:
    """Give the one correction that has the effect of two in turn."""
    if earlier is None:
        return correction
    both: Floats = correction[0, 0] * earlier
    both[-1] += correction[-1]
    return both


def out_of_fold_corrected(held: HeldOut, folds: Ints, class_values: Floats) -> HeldOut:
    """Correct each fold's predictions by a correction that was fitted without it."""
    probabilities = np.empty_like(held.p)
    for fold in np.unique(folds):
        correction = fit_correction(held[folds != fold])
        inside = folds == fold
        probabilities[inside] = calibrated(log_probabilities(held.p[inside]), correction)
    labels = (probabilities * class_values).argmax(axis=1)
    return replace(held, probabilities=probabilities, labels=labels)
