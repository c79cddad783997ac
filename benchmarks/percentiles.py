"""Nine exact percentiles of all pair distances, against `pdist` and an in-place `percentile`."""

import tracemalloc
from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import pdist

from benchmarks.data import simulated_rows
from benchmarks.peak import cpu_seconds, share_of_peak, vector_share
from lupi_core.pairs import pairwise_percentiles, tiles

Q = [2, 3, 5, 7, 10, 80, 85, 90, 95]


def allocated_mib(work: Callable[[], object]) -> float:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


def compare(points: np.ndarray) -> None:
    # SciPy and NumPy are dependencies, so this peer runs here, at its newest and fastest.
    def peer() -> np.ndarray:
        return np.percentile(pdist(points, "sqeuclidean"), Q, overwrite_input=True)

    def ours() -> np.ndarray:
        return pairwise_percentiles(points, Q)

    ours()
    seconds, values = cpu_seconds(ours, 5)
    peer_seconds, expected = cpu_seconds(peer, 2)
    np.testing.assert_allclose(values, expected, rtol=1e-14)
    memory, peer_memory = allocated_mib(ours), allocated_mib(peer)
    n, m = points.shape
    pairs = n * (n - 1) / 2
    print(f"Nine exact percentiles, {n:,} x {m} simulated rows (answers agree to 1e-14)")
    print(f"  pdist + percentile  {peer_seconds:6.2f} s  {peer_memory:5.0f} MiB")
    print(f"  lupi                {seconds:6.2f} s  {memory:5.0f} MiB")
    print(f"  {peer_seconds / seconds:.1f}x as fast, in 1/{peer_memory / memory:.0f} of the memory")
    print(f"  {seconds / pairs * 1e9:.2f} ns a pair; {share_of_peak(3 * m * pairs, seconds)}")


def main() -> None:
    X, _, Z = simulated_rows(15_000)
    compare(Z)
    compare(X)
    print(f"Vector share of the inner loops' arithmetic: {vector_share(tiles._scan):.0%}")


if __name__ == "__main__":
    main()
