"""GMLVQ against sklvq and sklearn-lvq. sklvq's 40 epochs take about five minutes."""

import numpy as np

from benchmarks.data import simulated_rows
from benchmarks.peak import cpu_seconds, share_of_peak, vector_share
from benchmarks.peers import run_peer
from lupi_core import GMLVQ
from lupi_core.lvq import codebook, online_shared

COUNTS, EPOCHS, ITERATIONS, RATES, FEW = [20, 10, 5], 40, 30, (0.01, 0.001), 500


def main(epochs: int = EPOCHS) -> None:
    X, y, _ = simulated_rows(15_000)
    (n, m), n_prototypes = X.shape, sum(COUNTS)
    start = GMLVQ(COUNTS, max_iter=1, tol=0, learning_rate=0, random_state=0).fit(X, y).prototypes_
    shared = {"prototypes_per_class": COUNTS, "initial_prototypes": start, "tol": 0}
    # sklvq's schedule is step / (1 + epoch / epochs).
    online = GMLVQ(max_iter=epochs, decay=1 / epochs, random_state=0, **shared)
    batch = GMLVQ(solver="lbfgs", max_iter=ITERATIONS, **shared)
    problem = {"X": X, "y": y, "counts": COUNTS, "start": start, "rates": RATES, "few": FEW}
    peer = run_peer("sklvq_gmlvq", **problem, epochs=epochs, iterations=ITERATIONS)
    online_seconds, _ = cpu_seconds(lambda: online.fit(X, y), 5)
    batch_seconds, _ = cpu_seconds(lambda: batch.fit(X, y), 10)

    rate = RATES[0] / X[:FEW].var(axis=0).mean()
    short = GMLVQ(max_iter=1, shuffle=False, learning_rate=rate, **shared)
    short.fit(X[peer["order"]], y[peer["order"]])
    gap = max(
        np.abs(short.prototypes_ - peer["short_prototypes"]).max(),
        np.abs(short.lambda_ - peer["short_lambda"]).max(),
    )
    assert gap < 1e-9, gap
    errors = {
        solver: (np.mean(model.predict(X) != y), np.mean(peer[f"{solver}_labels"] != y))
        for solver, model in (("online", online), ("batch", batch))
    }
    assert all(abs(ours - theirs) < 0.01 for ours, theirs in errors.values()), errors

    print(f"GMLVQ online, {n:,} x {m} simulated, {epochs} epochs ({FEW} steps agree to {gap:.0e})")
    print(f"  sklvq  {peer['online_seconds']:8.1f} s, training error {errors['online'][1]:.2%}")
    print(f"  lupi   {online_seconds:8.3f} s, training error {errors['online'][0]:.2%}")
    print(f"  {peer['online_seconds'] / online_seconds:,.0f}x as fast")
    print(f"  {share_of_peak(n * epochs * (18 * m * m + 10 * n_prototypes * m), online_seconds)}")
    print(f"  vector share of the inner loops: {vector_share(online_shared._steps):.0%}")

    iteration = batch_seconds / batch.n_iter_
    rivals = {"sklvq": peer["sklvq_iteration"], "sklearn-lvq": peer["sklearn_lvq_iteration"]}
    print("GMLVQ by L-BFGS, a whole fit over its iterations")
    for name, seconds in (rivals | {"lupi": iteration}).items():
        print(f"  {name:<12} {1e3 * seconds:7.1f} ms")
    print(f"  training error {errors['batch'][0]:.2%}, and sklvq's {errors['batch'][1]:.2%}")
    print(f"  {min(rivals.values()) / iteration:.0f}x as fast as the faster")
    print(f"  {share_of_peak(n * (4 * m * m + 3 * n_prototypes * m), iteration)}")
    print(f"  vector share of the distance loops: {vector_share(codebook._distances):.0%}")


if __name__ == "__main__":
    main()
