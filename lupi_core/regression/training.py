"""Draw prototypes from their posterior by SGHMC, and distil the draws into one small set."""

from typing import Any

import numpy as np

from lupi_core.arrays import Floats, Ints
from lupi_core.regression import kernels
from lupi_core.regression.calibration import calibrated
from lupi_core.regression.kernels import BLOCK, LINE, METRIC, SCORE, WIDTH
from lupi_core.regression.lesson import Lesson
from lupi_core.soft.compression import jittered
from lupi_core.soft.gaps import choose
from lupi_core.soft.kernels import Singles
from lupi_core.soft.space import Space

ROUND = 40  # steps between two returns to Python
RANK, STUDENT_RANK = 2, 3
MOST_PROTOTYPES, MOST_KEPT = 24, 32
CHAINS, MEMBERS, TRIAL_MEMBERS = 4, 12, 6
# Shares of a chain: its burn-in, the end of its trial without some rows, and its first member.
BURN_IN, TRIAL_END, FIRST_MEMBER = 0.3, 0.45, 0.55
STEPS_PER_ROOT, FEWEST_STEPS, MOST_STEPS = 240, 2000, 20_000
# Beyond this many labels the step size falls, or minibatch noise would raise the temperature.
RATE, FULL_RATE_LABELS = 0.015, 1000
LINE_PACE = 1.5
# Prior precisions of a prototype's own line, log width, score and metric, and then of the line and
# the log width that all share: the means for weights, and fixed ones for offsets.
STRENGTHS = np.array([30.0, 30.0, 2.0, 6.0, 3.0, 30.0])
OFFSET_PRECISIONS = np.array([2.0, 2.0, 1.0, 1.0, 0.3, 0.1])
PROBES_PER_STEP, STUDENT_RATE, STUDENT_PRECISION = 12, 0.018, 0.05
FULL_RATE_WIDTH = 11
JITTER = 0.5
COMPLETIONS = 6
MOST_JUDGES = 20_000


class Chain:
    """Maps that take gradient steps. A last prototype holds the line and width that all share."""

    def __init__(
        self, rows: Floats, y: Floats, count: int, rank: int, rng: np.random.Generator
    ) -> None:
        """Start from a linear fit, with the prototypes at random rows."""
        width, self.rng, self._steps = rows.shape[1], rng, 0
        self._state = np.zeros((3, METRIC + rank, count + 1, width), np.float32)
        self.parameters = start = self._state[0]
        self._paces = np.ones_like(start)
        start[METRIC:] = rng.normal(scale=0.3 / np.sqrt(width), size=start[METRIC:].shape)
        start[LINE, -1] = np.linalg.solve(rows.T @ rows + np.eye(width), rows.T @ y)
        residuals = y - rows @ start[LINE, -1]
        start[WIDTH, -1, -1] = np.log(0.6 * residuals.std() + 0.02)
        seeds = rng.integers(len(rows), size=count)
        centres = rows[seeds, :-1].clip(-2, 2) / np.sqrt(width)
        start[SCORE, :-1] = np.column_stack([2 * centres, -(centres**2).sum(axis=1)])
        start[LINE, :-1, -1] = residuals[seeds] / 2
        # A pool of Gaussian noise, read at random offsets: much cheaper than fresh draws.
        self._noise = rng.standard_normal(2 * start.size + 2**16, np.float32)

    def load(self, rows: Floats, y: Floats, total: float) -> None:
        """Set the rows on which to step: in random order, and worth `total` labels together."""
        self._data = singles(rows), singles(y), total / BLOCK

    def advance(self, precision: Floats, rate: float, temperature: float) -> None:
        """Take one round of steps, under a Gaussian prior with a `precision` for each parameter."""
        start = int(self.rng.integers(len(self._data[0])))
        starts = self.rng.integers(len(self._noise) - self.parameters.size, size=ROUND)
        if self._steps % (8 * ROUND) == 0:
            # Lines take steps in proportion to the widths, which their jitter would else inflate.
            parts = kernels.components(self.maps(), self._data[0][: 2 * BLOCK])
            sharpness = (parts[:, SCORE] / parts[:, WIDTH]).sum(axis=1).mean()
            self._paces[LINE] = min(1, LINE_PACE / sharpness)
        pace = self._paces * np.float32(rate), temperature, self._steps
        kernels.advance(
            self._state, singles(precision), *self._data, start, self._noise, starts, *pace
        )
        self._steps += ROUND

    def maps(self) -> Singles:
        maps = self.parameters[:, :-1].copy()
        maps[:SCORE] += self.parameters[:SCORE, -1:]
        return singles(maps)


def singles(values: Floats | Singles) -> Singles:
    return np.ascontiguousarray(values, np.float32)


def learned(lesson: Lesson, space: Space, rng: np.random.Generator) -> Floats:
    """Sample the posterior, distil it, and set the widths."""
    members, trials = posterior(lesson, space, rng)
    # One guess at a missing feature would make a row's error seem larger than it is.
    whole = (lesson.folds >= 0) & ~np.isnan(lesson.X).any(axis=1)
    own = lesson.weights[whole & lesson.own]
    n_labels = min(own.sum() ** 2 / max(own @ own, 1e-300), MOST_JUDGES / 2)
    judges = np.flatnonzero(whole)
    judges = judges[rng.random(len(judges)) * len(judges) < MOST_JUDGES]
    rows = singles(space.draw(lesson.X[judges], rng))
    known = lesson.y[judges], lesson.weights[judges], lesson.folds[judges], n_labels
    return calibrated(distilled(members, lesson, space, rng), trials, rows, *known).astype(float)


def posterior(
    lesson: Lesson, space: Space, rng: np.random.Generator
) -> tuple[list[Singles], list[list[Singles]]]:
    """Return maps drawn from the posterior, and each chain's from before it saw one fold."""
    n_labels = lesson.n_labels
    count = int(np.clip(0.8 * np.sqrt(n_labels), 2, MOST_PROTOTYPES))
    rounds = int(_steps(n_labels)) // ROUND
    rate = RATE * min(1, FULL_RATE_LABELS / lesson.evidence) ** 0.5
    tried = np.linspace(BURN_IN * rounds, TRIAL_END * rounds, TRIAL_MEMBERS).astype(int)
    kept = np.linspace(FIRST_MEMBER * rounds, rounds - 1, MEMBERS).astype(int)
    coordinates, gappy = space.draw(lesson.X, rng), np.isnan(lesson.X).any(axis=1)
    ways = np.stack([space.draw(lesson.X[gappy], rng) for _ in range(COMPLETIONS)], axis=1)
    trials: list[list[Singles]] = [[] for _ in range(CHAINS)]
    members = []
    for fold in range(CHAINS):
        order = _resampled(lesson.weights * (lesson.folds != fold), rng)
        chain = Chain(coordinates[order], lesson.y[order], count, RANK, rng)
        prior = _Prior(chain, lesson.evidence)
        for done in range(rounds):
            if rejoined := done == tried[-1] + 1:
                order = _resampled(lesson.weights, rng)
            if rejoined or done == 0 or (gappy.any() and done % (rounds // 6) == 0):
                coordinates[gappy] = _imputed(chain, ways, lesson.y[gappy])
                chain.load(coordinates[order], lesson.y[order], lesson.evidence)
            pace = float(np.interp(done / rounds, [0, BURN_IN], [RATE, rate]))
            chain.advance(prior.precision(), pace, temperature=1.0)
            if done / rounds > BURN_IN / 5:
                prior.redraw()
            trials[fold] += [chain.maps()] if done in tried else []
            members += [chain.maps()] if done in kept else []
    return members, trials


def distilled(
    members: list[Singles], lesson: Lesson, space: Space, rng: np.random.Generator
) -> Singles:
    """Return maps that imitate the members' mean density, on and around the training rows."""
    n_labels = lesson.n_labels
    steps = int(2 * _steps(n_labels))
    rows = space.draw(lesson.X[_resampled(lesson.weights, rng)], rng)
    size = PROBES_PER_STEP * steps
    probes = rows[rng.integers(len(rows), size=size)]
    moved = rng.random(size) < min(1, JITTER * (100 / lesson.evidence) ** 0.25)
    probes[moved] = jittered(rows, int(moved.sum()), lesson.evidence, rng)
    count = int(np.clip(np.sqrt(n_labels), 3, MOST_KEPT))
    y = simulated(members, probes, rng)
    chain = Chain(probes, y, count, STUDENT_RANK, rng)
    chain.load(probes, y, size)
    precision = np.full(chain.parameters.shape, STUDENT_PRECISION)
    precision[:SCORE, :-1] = STRENGTHS[0] / 10
    # Steps add up over the coordinates, and long ones leave prototypes with no rows.
    fastest = STUDENT_RATE * min(1, FULL_RATE_WIDTH / probes.shape[1])
    for rate in fastest * np.linspace(1, 0, steps // ROUND, endpoint=False) ** 2:
        chain.advance(precision, rate, temperature=0.0)
    return chain.maps()


def simulated(members: list[Singles], rows: Floats, rng: np.random.Generator) -> Floats:
    """Draw a target for each row, from the members' mean density."""
    y = np.empty(len(rows))
    for maps, own in zip(
        members, np.array_split(rng.permutation(len(y)), len(members)), strict=True
    ):
        parts = kernels.components(maps, singles(rows[own]))
        chosen: Any = choose(parts[:, SCORE].astype(float), rng)
        line, width, _ = parts[np.arange(len(own)), :, chosen].T
        y[own] = line + width * rng.standard_t(6, len(own))
    return y


def _steps(n_labels: float) -> float:
    return float(np.clip(STEPS_PER_ROOT * np.sqrt(n_labels), FEWEST_STEPS, MOST_STEPS))


def _resampled(weights: Floats, rng: np.random.Generator) -> Ints:
    """Draw whole blocks of rows by systematic resampling, and shuffle them."""
    size = BLOCK * max(32, min(2 * len(weights), 500_000) // BLOCK)
    edges = np.cumsum(weights) / weights.sum()
    return rng.permutation(np.searchsorted(edges, (np.arange(size) + 0.5) / size))


def _imputed(chain: Chain, ways: Floats, y: Floats) -> Floats:
    """Choose one way to complete each row, in proportion to how well it explains the target."""
    rows = singles(ways.reshape(-1, ways.shape[2]))
    densities = kernels.likelihood(chain.maps(), rows, singles(y.repeat(COMPLETIONS)))[0]
    chosen = choose(densities.reshape(-1, COMPLETIONS).astype(float), chain.rng)
    return np.asarray(ways[np.arange(len(y)), chosen])


class _Prior:
    """A weight's precision is the strength of its kind times the irrelevance of its coordinate.

    Both factors have gamma priors, so each can be drawn exactly, given the weights.
    """

    def __init__(self, chain: Chain, n_labels: float) -> None:
        depth, count, width = chain.parameters.shape
        self.chain, self.kinds = chain, np.arange(depth).clip(max=METRIC)[:, None].repeat(count, 1)
        self.kinds[:SCORE, -1] += METRIC + 1
        self.members = self.kinds.ravel() == np.arange(len(STRENGTHS))[:, None]
        self.expected = STRENGTHS * max(1, width / 10)
        self.strengths, self.irrelevance = self.expected, np.ones(width - 1)
        # Few labels cannot tell which coordinates matter, so these stay near 1.
        self.firmness = 1 + 100 / n_labels

    def redraw(self) -> None:
        gamma, width = self.chain.rng.gamma, len(self.irrelevance)
        squares = self.members @ self.chain.parameters[:, :, :-1].reshape(-1, width) ** 2
        shapes = 1 + self.members.sum(axis=1) * width / 2
        self.strengths = gamma(shapes) / (1 / self.expected + squares @ self.irrelevance / 2)
        self.irrelevance = gamma(self.firmness + self.kinds.size / 2, size=width) / (
            self.firmness + self.strengths @ squares / 2
        )

    def precision(self) -> Floats:
        by_kind = np.column_stack([np.outer(self.strengths, self.irrelevance), OFFSET_PRECISIONS])
        return np.asarray(by_kind[self.kinds])
