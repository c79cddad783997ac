"""ITML on 10,000 pairs against metric-learn, and the two solvers of `PrivilegedITML`."""

import numpy as np
from scipy.linalg import eigvalsh

from benchmarks.data import simulated_rows
from benchmarks.peak import cpu_seconds, share_of_peak, vector_share
from benchmarks.peers import run_peer
from lupi_core.metrics import PrivilegedITML, Whitening, bregman, itml, precision_matrix
from lupi_core.metrics.constraints import sample_constraints

PAIRS, SWEEPS, SLACK = 10_000, 100, 0.1


def against_peer(X: np.ndarray, y: np.ndarray, Z: np.ndarray, thresholds: np.ndarray) -> None:
    near, far, lower, upper = thresholds
    teacher, rng = Whitening().fit_transform(Z), np.random.RandomState(0)
    pairs, similar = sample_constraints(teacher, y, near, far, PAIRS, PAIRS, rng)
    order = np.argsort(~similar, kind="stable")
    ends, similar, prior = X[pairs[order]], similar[order], precision_matrix(X)

    def ours() -> np.ndarray:
        options = {"slack": SLACK, "prior": prior, "max_sweeps": SWEEPS, "tol": 0}
        return itml(ends[:, 0] - ends[:, 1], similar, lower, upper, **options)

    ours()
    seconds, metric = cpu_seconds(ours, 20)
    problem = {"pairs": ends, "similar": similar, "bounds": [lower, upper], "prior": prior}
    peer = run_peer("metric_learn_itml", **problem, slack=SLACK, sweeps=SWEEPS)
    gap = np.abs(metric - peer["metric"]).max() / np.abs(metric).max()
    assert gap < 1e-9, gap
    m, steps = X.shape[1], len(pairs) * SWEEPS
    print(
        f"ITML, {len(pairs):,} simulated pairs x {m}, {SWEEPS} sweeps (answers agree to {gap:.0e})"
    )
    print(f"  metric-learn  {peer['seconds'] / steps * 1e9:7.0f} ns a projection")
    print(f"  lupi          {seconds / steps * 1e9:7.1f} ns a projection")
    print(f"  {peer['seconds'] / seconds:.0f}x as fast")
    print(f"  counting a product and an update a pair: {share_of_peak(4 * m * m * steps, seconds)}")
    print(f"  vector share of the inner loops' arithmetic: {vector_share(bregman._sweep):.0%}")


def whole_fits(X: np.ndarray, y: np.ndarray, Z: np.ndarray, thresholds: np.ndarray) -> None:
    best = PrivilegedITML(thresholds=thresholds, tol=1e-10).fit(X, y, Z).metric_
    print(f"PrivilegedITML.fit, {len(X):,} simulated rows, thresholds given")
    for options in ({"solver": "newton"}, {"solver": "projections", "tol": 0}):
        model = PrivilegedITML(thresholds=thresholds, **options)
        seconds, _ = cpu_seconds(lambda model=model: model.fit(X, y, Z), 5)
        error = np.abs(eigvalsh(model.metric_, best) - 1).max()
        print(
            f"  {model.solver:<12} {seconds * 1e3:5.0f} ms, {model.n_iter_:4} sweeps, "
            f"distances within {error:.0e} of the optimum's"
        )


def main() -> None:
    X, y, Z = simulated_rows(15_000)
    thresholds = PrivilegedITML().fit(X, y, Z).thresholds_
    against_peer(X, y, Z, thresholds)
    whole_fits(X, y, Z, thresholds)


if __name__ == "__main__":
    main()
