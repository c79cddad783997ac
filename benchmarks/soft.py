"""The speed of `SoftGMLVQ` on simulated rows: its kernel against the peak, and whole calls."""

import numpy as np

from benchmarks.data import simulated_rows
from benchmarks.peak import cpu_seconds, share_of_peak
from lupi_core import SoftGMLVQ, TaughtGMLVQ
from lupi_core.soft.kernels import cost_and_gradient
from lupi_core.suggestion import most_informative


def main() -> None:
    X, y, privileged = simulated_rows(100_000)
    rng = np.random.default_rng(0)
    rows = np.column_stack([X, np.ones(len(X))]).astype(np.float32)
    maps = rng.normal(scale=0.1, size=(24 * 4, rows.shape[1])).astype(np.float32)
    arrays = maps, np.repeat(np.arange(3), 8), rows, np.eye(3, dtype=np.float32)[y]
    seconds, _ = cpu_seconds(lambda: cost_and_gradient(*arrays), 20)
    # Only the two matrix products count. They are float32, whose peak is twice float64's.
    flops = 4 * maps.size * len(rows)
    print(f"Cost and gradient, 24 prototypes: {seconds / len(rows) * 1e9:.0f} ns a row")
    print(f"  {flops / seconds / 1e9:.1f} GFLOP/s in float32")
    print(f"  counted as half as many in float64: {share_of_peak(flops / 2, seconds)}")

    seconds, model = cpu_seconds(lambda: SoftGMLVQ(0).fit(X[:10_000], y[:10_000]), 2)
    print(f"SoftGMLVQ.fit, 10,000 rows: {seconds:.1f} s")
    some = X[:13_500], np.where(np.arange(13_500) < 10_000, y[:13_500], -1)
    seconds, _ = cpu_seconds(lambda: TaughtGMLVQ(-1, 0).fit(*some, privileged=privileged[:13_500]))
    print(f"TaughtGMLVQ.fit, with 3,500 more rows that have no label: {seconds:.1f} s")
    seconds, p = cpu_seconds(lambda: model.predict_proba(X), 5)
    print(f"Prediction, {len(model.maps_)} prototypes: {seconds / len(X) * 1e6:.2f} µs a row")
    gappy = np.where(np.arange(X.shape[1]) < 2, np.nan, X[:10_000])
    seconds, _ = cpu_seconds(lambda: model.predict_proba(gappy), 5)
    print(f"  with two features missing: {seconds / len(gappy) * 1e6:.2f} µs a row")
    seconds, _ = cpu_seconds(lambda: most_informative(X, p, 300, 0))
    print(f"300 suggestions from 100,000 rows: {seconds:.2f} s")


if __name__ == "__main__":
    main()
