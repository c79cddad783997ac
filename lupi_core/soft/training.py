"""Fit a codebook to the evidence."""

import numpy as np

from lupi_core.soft import kernels
from lupi_core.soft.codebook import Codebook, Floats

RANK = 3


def train(coordinates: Floats, evidence: Floats, rng: np.random.Generator) -> Codebook:
    """Return the codebook of highest posterior density."""
    n_classes = evidence.shape[1]
    counts = np.clip(evidence.sum(axis=0) // 40, 1, max(1, min(8, 24 // n_classes))).astype(int)
    owners = np.repeat(np.arange(n_classes), counts)
    maps = 0.1 * rng.standard_normal((len(owners), 1 + RANK, coordinates.shape[1]))
    precision = np.full(maps.shape, 10.0)
    precision[:, 0] = 1
    precision[:, 0, -1] = 0.1
    order = rng.permutation(len(coordinates))
    order = np.concatenate([order, order[: kernels.BLOCK * (len(order) > kernels.BLOCK)]])
    steps = int(np.clip(len(order), 500, 10_000))
    starts = rng.integers(max(1, len(order) - kernels.BLOCK), size=steps)
    flat, precision = (a.reshape(-1, maps.shape[2]).astype(np.float32) for a in (maps, precision))
    rows, seen = coordinates[order].astype(np.float32), evidence[order].astype(np.float32)
    rates = np.linspace(0.03, 0, steps, dtype=np.float32)
    kernels.descend(flat, owners, precision, rows, seen, starts, rates)
    return Codebook(flat.astype(float).reshape(maps.shape), owners)
