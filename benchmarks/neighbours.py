"""Exact k-NN against scikit-learn's brute force and k-d tree, on rows resampled with jitter.

The rows are real galaxies if LUPI_TEST_DATA names a folder that has them, and simulated otherwise.
"""

import os
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.data import simulated_rows
from benchmarks.peak import cpu_seconds
from lupi_core import NearestNeighbours

FEATURES = "u_g,g_r,r_i,i_z,axis_ratio,sersic_g,sersic_r,mu_g,mag_r,concentration"
JITTER = 0.1  # of each column's standard deviation
K = 6


def galaxies() -> tuple[np.ndarray, np.ndarray, str]:
    path = Path(os.environ.get("LUPI_TEST_DATA", "../shared"), "data/galaxies/sdss_clean.parquet")
    if not path.exists():
        return *simulated_rows(10_000)[:2], "simulated rows"
    table = pq.read_table(path, columns=[*FEATURES.split(","), "hubble_class"]).drop_null()
    X = np.column_stack(table.columns[:-1])
    codes = np.unique(table["hubble_class"], return_inverse=True)[1]
    return (X - X.mean(axis=0)) / X.std(axis=0), codes, "real galaxies"


def compare(X: np.ndarray, y: np.ndarray, n: int) -> None:
    rng = np.random.default_rng(0)
    # Queries come from other galaxies than the rows, so that none has near copies among them.
    trained, asked = np.split(rng.permutation(len(X)), [3 * len(X) // 4])
    trained, asked = rng.choice(trained, n), rng.choice(asked, n // 10)
    rows, queries = (rng.normal(X[chosen], JITTER) for chosen in (trained, asked))

    def timed(model: NearestNeighbours | KNeighborsClassifier) -> tuple[float, np.ndarray]:
        repeats = 1 if n > 50_000 else 7
        return cpu_seconds(lambda: model.fit(rows, y[trained]).predict_proba(queries), repeats)

    seconds, found = timed(NearestNeighbours(K))
    print(f"  {n:,} rows, {len(queries):,} queries")
    print(f"    lupi                  {seconds:7.3f} s")
    for algorithm in ("brute", "kd_tree"):
        peer_seconds, expected = timed(KNeighborsClassifier(K, algorithm=algorithm))
        assert np.array_equal(found, expected)
        print(
            f"    scikit-learn {algorithm:8} {peer_seconds:7.3f} s  {peer_seconds / seconds:.1f}x"
        )


def main() -> None:
    X, y, source = galaxies()
    NearestNeighbours(K).fit(X, y).predict(X[:9])
    print(f"{K}-NN on {source}, resampled with jitter: a fit and its answers, which are identical")
    for n in (5_000, 200_000):
        compare(X, y, n)


if __name__ == "__main__":
    main()
