"""Training one row at a time, with the paper's schedule."""

import math
from copy import deepcopy
from dataclasses import dataclass

import numpy as np

from lupi_core.arrays import Floats, Ints
from lupi_core.compiling.jit import REORDER, kernel
from lupi_core.compiling.lanes import padded
from lupi_core.lvq.codebook import PrototypeSet
from lupi_core.lvq.online_fixed import FixedMatrix
from lupi_core.lvq.online_shared import SharedMatrix, nearest_prototypes
from lupi_core.lvq.training import Descent, Objective, WeightedRows

_PATIENCE = 5  # epochs without progress that count as convergence
_STEPS_AT_A_TIME = 16_384
_STEPS_BETWEEN_REGULARISATIONS = 256


@dataclass(frozen=True)
class Schedule:
    prototype_rate: float
    metric_rate: float
    decay: float
    epochs: int
    tol: float
    shuffle: bool
    keep_best: bool = False


def train_online(
    book: PrototypeSet,
    examples: WeightedRows,
    objective: Objective,
    schedule: Schedule,
    rng: np.random.Generator,
) -> Descent:
    """Move `book` by stochastic gradient descent."""
    stepper = _Stepper(book, examples, objective)
    metric_rate = 0.0 if objective.learned == "nothing" else schedule.metric_rate
    regularised = objective.regularization > 0 and metric_rate > 0
    stride = _STEPS_BETWEEN_REGULARISATIONS if regularised else _STEPS_AT_A_TIME
    costs: list[float] = []
    converged = False
    best, least_error = book, np.inf
    for epoch in range(schedule.epochs):
        slowing = 1 + schedule.decay * epoch
        rates = (schedule.prototype_rate / slowing, metric_rate / slowing)
        visits = _visits(examples.weights, rng)
        if schedule.shuffle:
            rng.shuffle(visits)
        cost = 0.0
        for start in range(0, len(visits), stride):
            part = visits[start : start + stride]
            cost += stepper.take(part, rates)
            if regularised:
                stepper.regularise(rates[1] * len(part) * objective.regularization)
        costs.append(cost / len(visits))
        if schedule.keep_best and (error := stepper.error()) <= least_error:
            stepper.update_codebook()
            best, least_error = deepcopy(book), error
        if schedule.tol > 0 and len(costs) > _PATIENCE:
            converged = min(costs[-_PATIENCE:]) > min(costs[:-_PATIENCE]) - schedule.tol
            if converged:
                break
    stepper.update_codebook()
    book.prototypes, book.omegas = best.prototypes, best.omegas
    return Descent(costs, converged)


def _visits(weights: Floats, rng: np.random.Generator) -> Ints:
    """Repeat each row in proportion to its weight, since scaling its step could diverge."""
    n = len(weights)
    if (weights == 1).all():
        return np.arange(n)
    steps = np.clip(round(weights.sum()), n, 10 * n)
    edges = np.floor(np.cumsum(weights) * (steps / weights.sum()) + rng.random())
    return np.repeat(np.arange(n), np.diff(edges, prepend=0).astype(np.int64))


class _Stepper:
    """Takes steps with the fastest kernel that suits the codebook."""

    def __init__(self, book: PrototypeSet, examples: WeightedRows, objective: Objective) -> None:
        self.book, self.examples, self.objective = book, examples, objective
        self.rows, self.codes = padded(examples.X), examples.codes
        n_maps, rank, m = book.omegas.shape
        self.diagonal = objective.learned == "diagonal"
        self.shared = self.fixed = None
        if n_maps == 1 and objective.cost != "lvq1":
            omega = book.omegas[0]
            if objective.learned == "nothing":
                self.fixed = FixedMatrix(book.prototypes, book.codes, omega, examples.X)
            elif rank == m and not self.diagonal:
                self.shared = SharedMatrix(book.prototypes, book.codes, omega.T @ omega)

    def take(self, visits: Ints, rates: tuple[float, float]) -> float:
        book, steepness = self.book, self.objective.steepness
        if self.fixed:
            return self.fixed.take_steps(self.codes, visits, rates[0], steepness)
        if self.shared:
            return self.shared.take_steps(self.rows, self.codes, visits, rates, steepness)
        given = (self.rows, self.codes, visits, book.prototypes, book.codes)
        if self.objective.cost == "lvq1":
            return _lvq1_steps(*given, rates[0])
        return _plain_steps(*given, book.omegas, book.owners, *rates, steepness, self.diagonal)

    def regularise(self, amount: float) -> None:
        """Follow the log-determinant's gradient exactly: it adds a constant to each eigenvalue."""
        if self.shared:
            matrix = self.shared.matrix
            matrix += 2 * amount * matrix.trace() * np.eye(len(matrix))
            return
        omegas = self.book.omegas
        left, values, right = np.linalg.svd(omegas, full_matrices=False)
        omegas[:] = left * np.sqrt(values**2 + 2 * amount / len(omegas))[:, None] @ right
        self.book.normalise()

    def error(self) -> float:
        """Return the summed weight of the rows whose nearest prototype is of another class."""
        X, codes, weights = self.examples
        book = self.book
        if self.shared:
            nearest = nearest_prototypes(self.rows, self.shared.prototypes, self.shared.matrix)
        elif self.fixed:
            matrix = book.omegas[0].T @ book.omegas[0]
            nearest = nearest_prototypes(self.rows, self.fixed.prototypes, matrix)
        else:
            nearest = np.concatenate([part.argmin(axis=0) for _, _, part in book.measure(X)])
        return float(weights @ (book.codes[nearest] != codes))

    def update_codebook(self) -> None:
        """Bring the codebook up to date. The shared kernel works on Lambda, so factor that."""
        if self.fixed:
            self.book.prototypes[:] = self.fixed.prototypes
        elif self.shared:
            self.book.prototypes[:] = self.shared.prototypes
            values, vectors = np.linalg.eigh(np.nan_to_num(self.shared.matrix))
            self.book.omegas[0] = (vectors * np.sqrt(values.clip(0))).T[::-1]
            self.book.normalise()


@kernel(fastmath=REORDER)
def _plain_steps(
    rows: Floats,
    codes: Ints,
    visits: Ints,
    prototypes: Floats,
    prototype_codes: Ints,
    omegas: Floats,
    owners: Ints,
    prototype_rate: float,
    metric_rate: float,
    steepness: float,
    diagonal: bool,
) -> float:
    """The rule as printed, for local, diagonal and limited-rank maps: O(Lrm) a step."""
    _, rank, m = omegas.shape
    offsets, images = np.empty(prototypes.shape), np.empty((len(prototypes), rank))
    cost = 0.0
    for row in visits:
        near = far = np.inf
        right = wrong = 0
        for j in range(len(prototypes)):
            omega, distance = omegas[owners[j]], 0.0
            for i in range(m):
                offsets[j, i] = rows[row, i] - prototypes[j, i]
            for k in range(rank):
                image = 0.0
                if diagonal:
                    image = omega[k, k] * offsets[j, k]
                else:
                    for i in range(m):
                        image += omega[k, i] * offsets[j, i]
                images[j, k] = image
                distance += image * image
            if prototype_codes[j] == codes[row]:
                if distance < near:
                    near, right = distance, j
            elif distance < far:
                far, wrong = distance, j

        inverse = 1 / (near + far) if near + far > 1e-150 else 0.0
        loss, slope = (near - far) * inverse, 4 * inverse * inverse
        if steepness:
            loss = 1 / (1 + math.exp(-steepness * loss))
            slope *= steepness * loss * (1 - loss)
        cost += loss
        winners = ((right, slope * far), (wrong, -slope * near))
        for j, factor in winners:
            for k in range(rank):
                for i in range(m):
                    pull = images[j, k] * omegas[owners[j], k, i]
                    prototypes[j, i] += prototype_rate * factor * pull
        for j, factor in winners:
            for k in range(rank):
                for i in range(k, k + 1) if diagonal else range(m):
                    omegas[owners[j], k, i] -= metric_rate * factor * images[j, k] * offsets[j, i]
        for j in (right, wrong):
            entries, squares = omegas[owners[j]].reshape(-1), 0.0
            for entry in entries:
                squares += entry * entry
            entries *= 1 / math.sqrt(squares)
    return cost


@kernel(fastmath=REORDER)
def _lvq1_steps(
    rows: Floats, codes: Ints, visits: Ints, prototypes: Floats, prototype_codes: Ints, rate: float
) -> float:
    """Kohonen's rule. It has no cost function, so count the rows that it gets wrong."""
    n_prototypes, m = prototypes.shape
    mistakes = 0.0
    for row in visits:
        nearest, winner = np.inf, 0
        for j in range(n_prototypes):
            distance = 0.0
            for i in range(m):
                distance += (rows[row, i] - prototypes[j, i]) ** 2
            if distance < nearest:
                nearest, winner = distance, j
        correct = prototype_codes[winner] == codes[row]
        mistakes += not correct
        for i in range(m):
            prototypes[winner, i] += (rate if correct else -rate) * (
                rows[row, i] - prototypes[winner, i]
            )
    return mistakes
