"""Metric fusion against the paper's sums over pairs, and its growth with the number of rows."""

import dask
import dask.array as da
import numpy as np

from benchmarks.data import simulated_rows
from benchmarks.peak import cpu_seconds, share_of_peak, vector_share
from lupi_core.metrics import MetricFusion, quartic
from lupi_core.pairs.rows import TILE_ROWS

GAMMA = 0.8


def by_pairs(X: np.ndarray, Z: np.ndarray) -> np.ndarray:
    """Solve the paper's equation 10 in one vectorised pass over the pairs, with no descent."""
    n, m = X.shape
    prior, teacher = np.linalg.inv(np.cov(X.T)), np.linalg.inv(np.cov(Z.T))
    a, b = np.triu_indices(m)
    system, pulls, totals = np.zeros((len(a), len(a))), np.zeros((len(a), 2)), np.zeros(2)
    for i in range(n - 1):
        e, f = X[i + 1 :] - X[i], Z[i + 1 :] - Z[i]
        products = e[:, a] * e[:, b]
        distances = np.column_stack([(e @ prior * e).sum(axis=1), (f @ teacher * f).sum(axis=1)])
        system += products.T @ products
        pulls += products.T @ distances
        totals += distances.sum(axis=0)
    metric = np.zeros((m, m))
    metric[a, b] = np.linalg.solve(system, pulls @ [1 - GAMMA, GAMMA * totals[0] / totals[1]])
    return (metric + metric.T) / 2


def streamed_rows(n: int) -> tuple[da.Array, da.Array]:
    """Repeat one block of simulated rows lazily, so that the time is the fit's alone."""
    X, _, Z = simulated_rows(TILE_ROWS)
    Z[::2] = np.nan

    def repeat(block: np.ndarray) -> da.Array:
        lazy = da.from_delayed(dask.delayed(block), block.shape, block.dtype)
        return da.concatenate([lazy] * -(-n // TILE_ROWS))[:n]

    return repeat(X), repeat(Z)


def main(sizes: tuple[int, ...] = (100_000, 1_000_000, 10_000_000)) -> None:
    X, _, Z = simulated_rows(2_000)
    model = MetricFusion(GAMMA).fit(X, privileged=Z)
    seconds, _ = cpu_seconds(lambda: model.fit(X, privileged=Z), 20)
    peer_seconds, expected = cpu_seconds(lambda: by_pairs(X, Z), 2)
    gap = np.abs(model.metric_ - expected).max() / np.abs(expected).max()
    assert gap < 1e-7, gap
    print(f"Metric fusion, 2,000 x 13 simulated rows, 8 privileged (answers agree to {gap:.0e})")
    print(f"  sums over pairs in NumPy  {peer_seconds * 1e3:7.1f} ms")
    print(f"  lupi, the whole fit       {seconds * 1e3:7.1f} ms")
    print(f"  {peer_seconds / seconds:.0f}x as fast")
    print(f"  vector share of the inner loops' arithmetic: {vector_share(quartic._products):.0%}")

    print("Streamed from Dask arrays, half the rows with privileged data")
    entries = 13 * 14 // 2
    for n in sizes:
        X, Z = streamed_rows(n)
        seconds, _ = cpu_seconds(lambda X=X, Z=Z: model.fit(X, privileged=Z))
        print(
            f"  {n:>10,} rows  {seconds:6.2f} s  {seconds / n * 1e6:.2f} microseconds a row; "
            f"fourth moments alone: {share_of_peak(1.5 * n * entries * (entries + 1), seconds)}"
        )


if __name__ == "__main__":
    main()
