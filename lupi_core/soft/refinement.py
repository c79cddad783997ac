"""Continue a fit on more rows than memory holds, in a few passes over them."""

import contextlib
from collections.abc import Callable

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import minimize

from lupi_core.arrays import Floats, Ints
from lupi_core.soft import kernels
from lupi_core.soft.codebook import Codebook
from lupi_core.soft.gaps import choose
from lupi_core.soft.space import Space

Evaluate = Callable[[Floats], tuple[float, Floats]]
# Draws a target for each row from the model, and gives the cost's slope along each projection.
Slopes = Callable[[Floats, np.random.Generator], Floats]

MOST_PASSES = 12
BLOCK = 2048  # rows at a time, so that the work stays in the cache
# The curvature is measured on this many simulated rows, in blocks of at most this many parameters.
CURVATURE_ROWS = 16_000
CURVATURE_BLOCK = 1500
# Added to one row's curvature, which is zero in the directions that change no probability.
DAMPING = 1e-4
# The prior around the sample's fit has the sample's own curvature, plus this precision.
RIDGE = 10.0


def data_cost(
    space: Space, codebook: Codebook, X: Floats, evidence: Floats
) -> tuple[float, Floats]:
    """Return the summed cross-entropy of the codebook's predictions, and its flat gradient."""
    maps = codebook.maps.reshape(-1, codebook.maps.shape[2]).astype(np.float32)
    cost, gradient = 0.0, np.zeros(maps.shape)
    for start in range(0, len(X), BLOCK):
        # Column-major, so that NumPy's inner loops run along the rows and are long.
        scaled = space.scaling(np.asfortranarray(X[start : start + BLOCK]))
        seen, gaps = evidence[start : start + BLOCK], np.isnan(scaled).any(axis=1)
        whole = ~gaps if gaps.any() else slice(None)
        rows = _singles(space.project(scaled[whole]))
        part, slope = kernels.cost_and_gradient(maps, codebook.owners, rows, _singles(seen[whole]))
        cost, gradient = cost + part, gradient + slope
        if not gaps.any():
            continue
        for gappy, completed, weights in space.mixture.completions(scaled):
            rows = space.project(completed.reshape(-1, X.shape[1])).astype(np.float32)
            given = kernels.probabilities(maps, codebook.owners, rows).T
            joint = given.reshape(*weights.shape, -1) * weights[:, :, None]
            marginal = joint.sum(axis=1)
            cost -= float(np.vdot(seen[gappy], np.log(marginal)))
            # As in EM, each completion is weighted by its responsibility.
            parts = (joint * (seen[gappy] / marginal)[:, None]).reshape(len(rows), -1)
            gradient += kernels.cost_and_gradient(maps, codebook.owners, rows, _singles(parts))[1]
    return cost, gradient.ravel()


def _singles(values: Floats) -> kernels.Singles:
    return np.ascontiguousarray(values, np.float32)


def refine(
    maps: Floats,
    space: Space,
    slopes: Slopes,
    evaluate: Evaluate,
    fitted_weight: float,
    total_weight: float,
) -> Floats:
    """Minimise the whole table's cost by L-BFGS, under a Gaussian prior around `maps`.

    The search runs in coordinates in which the expected curvature is the identity.
    """
    start = maps.ravel()
    blocks = np.array_split(np.arange(len(start)), -(-len(start) // CURVATURE_BLOCK))
    fishers = _fisher_blocks(space, slopes, blocks)
    priors = [fitted_weight * f + RIDGE * np.eye(len(f)) for f in fishers]
    roots = [
        cholesky(total_weight * (fisher + DAMPING * np.eye(len(fisher))) + prior)
        for fisher, prior in zip(fishers, priors, strict=True)
    ]

    def through_roots(vector: Floats, transposed: bool) -> Floats:
        pairs = zip(roots, blocks, strict=True)
        return np.concatenate([solve_triangular(r, vector[b], int(transposed)) for r, b in pairs])

    tried: list[tuple[float, Floats]] = []

    def objective(position: Floats) -> tuple[float, Floats]:
        # SciPy's own limit lets a line search run past it.
        if len(tried) == MOST_PASSES:
            raise StopIteration
        move = through_roots(position, transposed=False)
        cost, gradient = evaluate(start + move)
        pull = np.concatenate([prior @ move[b] for prior, b in zip(priors, blocks, strict=True)])
        tried.append((cost + float(move @ pull) / 2, start + move))
        return tried[-1][0], through_roots(gradient + pull, transposed=True)

    with contextlib.suppress(StopIteration):
        options = {"maxcor": MOST_PASSES, "ftol": 1e-6}
        minimize(objective, np.zeros_like(start), jac=True, method="L-BFGS-B", options=options)
    if not np.isfinite(tried[0][0]):
        raise ValueError(f"the table's cost is {tried[0][0]}, so the model cannot be refined")
    return min(tried, key=lambda trial: trial[0])[1].reshape(maps.shape)


def class_slopes(codebook: Codebook, rows: Floats, rng: np.random.Generator) -> Floats:
    """The `Slopes` of the cross-entropy."""
    masses = codebook.masses(rows).T
    own = masses * (codebook.owners == codebook.owners[choose(masses, rng), None])
    slopes = masses / masses.sum(axis=1, keepdims=True) - own / own.sum(axis=1, keepdims=True)
    factors = -np.einsum("jkd,id->ijk", codebook.maps, rows)
    factors[:, :, 0] = 1
    return np.asarray(factors * slopes[:, :, None]).reshape(len(rows), -1)


def _fisher_blocks(space: Space, slopes: Slopes, blocks: list[Ints]) -> list[Floats]:
    """Return diagonal blocks of one row's Fisher information, on rows that the model simulates."""
    rng = np.random.default_rng(0)
    fishers = [np.zeros((len(block), len(block))) for block in blocks]
    for _ in range(CURVATURE_ROWS // 1000):
        rows = space.project(space.mixture.sample(1000, rng))
        factors, width = slopes(rows, rng), rows.shape[1]
        for fisher, block in zip(fishers, blocks, strict=True):
            gradients = factors[:, block // width] * rows[:, block % width]
            fisher += gradients.T @ gradients / CURVATURE_ROWS
    return fishers
