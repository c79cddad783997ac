"""The cost of all rows with its gradient, minimised by L-BFGS."""

import math
from dataclasses import replace

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from lupi_core.arrays import Floats, Ints
from lupi_core.compiling.jit import REORDER, kernel
from lupi_core.lvq.codebook import PrototypeSet
from lupi_core.lvq.training import Descent, Objective, WeightedRows


def train_batch(
    book: PrototypeSet, examples: WeightedRows, objective: Objective, max_iter: int, tol: float
) -> Descent:
    """Move `book` to a minimum of the cost."""
    examples = examples._replace(
        X=np.asfortranarray(examples.X), weights=examples.weights / examples.weights.sum()
    )
    costs: list[float] = []

    def record(intermediate_result: OptimizeResult) -> None:
        costs.append(float(intermediate_result.fun))

    result = minimize(
        lambda vector: cost_and_gradient(unpack(vector, book), examples, objective),
        pack(book.prototypes, book.omegas, book.offsets),
        jac=True,
        method="L-BFGS-B",
        callback=record,
        options={"maxiter": max_iter, "maxfun": 20 * max_iter, "ftol": tol / 100, "gtol": 0},
    )
    found = unpack(result.x, book)
    book.prototypes, book.omegas, book.offsets = found.prototypes, found.omegas, found.offsets
    if objective.cost == "margin":
        book.normalise()
    # The margin cost is not smooth, so a failed line search counts as convergence.
    return Descent(costs or [float(result.fun)], converged=bool(result.status != 1))


def pack(prototypes: Floats, omegas: Floats, offsets: Floats) -> Floats:
    return np.concatenate([prototypes.ravel(), omegas.ravel(), offsets])


def unpack(vector: Floats, like: PrototypeSet) -> PrototypeSet:
    first, last = like.prototypes.size, like.offsets.size
    return replace(
        like,
        prototypes=vector[:first].reshape(like.prototypes.shape).copy(),
        omegas=vector[first:-last].reshape(like.omegas.shape).copy(),
        offsets=vector[-last:].copy(),
    )


def cost_and_gradient(
    book: PrototypeSet, examples: WeightedRows, objective: Objective
) -> tuple[float, Floats]:
    """Return the weighted cost and its packed gradient."""
    raw_norms = np.linalg.norm(book.omegas, axis=(1, 2), keepdims=True)
    if objective.cost == "margin":
        book = replace(book, omegas=book.omegas / raw_norms)
    cost, by_prototypes, by_omegas, by_offsets = _data_terms(book, examples, objective)

    if objective.regularization:
        strength = objective.regularization / len(book.omegas)
        grams = book.omegas @ book.omegas.transpose(0, 2, 1)
        cost += strength / 2 * float((book.omegas**2).sum() - np.linalg.slogdet(grams)[1].sum())
        by_omegas += strength * (book.omegas - np.linalg.solve(grams, book.omegas))
    if objective.cost == "margin":
        radial = (by_omegas * book.omegas).sum(axis=(1, 2), keepdims=True)
        by_omegas = (by_omegas - radial * book.omegas) / raw_norms
    if objective.learned == "diagonal":
        by_omegas *= np.eye(book.omegas.shape[2])
    elif objective.learned == "nothing":
        by_omegas[:] = 0
    return cost, pack(by_prototypes, by_omegas, by_offsets)


def _data_terms(
    book: PrototypeSet, examples: WeightedRows, objective: Objective
) -> tuple[float, Floats, Floats, Floats]:
    projected = book.projected()
    cost = 0.0
    by_projected, by_offsets = np.zeros_like(projected), np.zeros_like(book.offsets)
    by_omegas = np.zeros_like(book.omegas)
    for block, images, distances in book.measure(examples.X):
        codes, weights = examples.codes[block], examples.weights[block]
        by_images = np.zeros_like(images)
        chain = (images, projected, book.owners, by_images, by_projected)
        if objective.cost == "margin":
            cost += _margin(distances, book.codes, codes, weights, objective.steepness, *chain)
        else:
            cost += _likelihood(distances, book.codes, codes, weights)
            _backpropagate(distances, *chain)
            by_offsets += distances.sum(axis=1)
        by_omegas += (by_images.reshape(-1, len(codes)) @ examples.X[block]).reshape(
            by_omegas.shape
        )
    by_prototypes = np.matmul(by_projected[:, None, :], book.omegas[book.owners])[:, 0]
    owned = book.owners == np.arange(len(book.omegas))[:, None]
    by_omegas += (owned[:, None, :] * by_projected.T) @ book.prototypes
    return cost, by_prototypes, by_omegas, by_offsets


@kernel(fastmath=REORDER)
def _margin(
    distances: Floats,
    prototype_codes: Ints,
    codes: Ints,
    weights: Floats,
    steepness: float,
    images: Floats,
    projected: Floats,
    owners: Ints,
    by_images: Floats,
    by_projected: Floats,
) -> float:
    """Sum the activation of (d+ - d-) / (d+ + d-), and add up its gradients."""
    n = len(codes)
    near, far = np.full(n, np.inf), np.full(n, np.inf)
    right, wrong = np.zeros(n, np.int64), np.zeros(n, np.int64)
    for j in range(len(distances)):
        own, row = prototype_codes[j], distances[j]
        for i in range(n):
            if_right = row[i] if codes[i] == own else np.inf
            if_wrong = np.inf if codes[i] == own else row[i]
            right[i] = j if if_right < near[i] else right[i]
            near[i] = if_right if if_right < near[i] else near[i]
            wrong[i] = j if if_wrong < far[i] else wrong[i]
            far[i] = if_wrong if if_wrong < far[i] else far[i]

    cost = 0.0
    for i in range(n):
        inverse = 1 / (near[i] + far[i]) if near[i] + far[i] > 1e-150 else 0.0
        loss, slope = (near[i] - far[i]) * inverse, 4 * weights[i] * inverse * inverse
        if steepness:
            loss = 1 / (1 + math.exp(-steepness * loss))
            slope *= steepness * loss * (1 - loss)
        cost += weights[i] * loss
        # Unsigned indices avoid numba's check for negative ones at every access.
        for j, factor in ((right[i], slope * far[i]), (wrong[i], -slope * near[i])):
            winner, owner = np.uint64(j), np.uint64(owners[j])
            for k in range(projected.shape[1]):
                step = factor * (images[owner, k, i] - projected[winner, k])
                by_images[owner, k, i] += step
                by_projected[winner, k] -= step
    return cost


@kernel(fastmath=REORDER)
def _likelihood(distances: Floats, prototype_codes: Ints, codes: Ints, weights: Floats) -> float:
    """Sum -log P(class | x) where P(prototype | x) is the softmax of minus the distance.

    Overwrites `distances` with the gradient by them.
    """
    n_prototypes, n = distances.shape
    cost = 0.0
    own_share, share = np.empty(n_prototypes), np.empty(n_prototypes)
    for i in range(n):
        nearest = own_nearest = np.inf
        for j in range(n_prototypes):
            nearest = min(nearest, distances[j, i])
            if prototype_codes[j] == codes[i]:
                own_nearest = min(own_nearest, distances[j, i])
        # The true class has a log-sum-exp shift of its own, so that it cannot underflow.
        lag = math.exp(nearest - own_nearest)
        for j in range(n_prototypes):
            own = prototype_codes[j] == codes[i]
            value = math.exp(max((own_nearest if own else nearest) - distances[j, i], -200.0))
            own_share[j], share[j] = (value, value * lag) if own else (0.0, value)
        own_sum, whole = own_share.sum(), share.sum()
        cost += weights[i] * (own_nearest - nearest + math.log(whole / own_sum))
        for j in range(n_prototypes):
            distances[j, i] = weights[i] * (own_share[j] / own_sum - share[j] / whole)
    return cost


@kernel(fastmath=REORDER)
def _backpropagate(
    by_distances: Floats,
    images: Floats,
    projected: Floats,
    owners: Ints,
    by_images: Floats,
    by_projected: Floats,
) -> None:
    for j in range(len(projected)):
        factors = by_distances[j]
        for k in range(projected.shape[1]):
            image, by_image, at = images[owners[j], k], by_images[owners[j], k], projected[j, k]
            summed = 0.0
            for i in range(len(factors)):
                step = 2 * factors[i] * (image[i] - at)
                by_image[i] += step
                summed += step
            by_projected[j, k] -= summed
