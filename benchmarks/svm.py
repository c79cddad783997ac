"""SVM+ against cvxopt, plain against conjugate steps, warm starts, and 15,000 rows."""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from benchmarks.data import simulated_rows
from benchmarks.peers import run_peer
from lupi_core.svm import DSVMPlus, SMOClassifier, SVMPlus


def timed(work, repeats=1):
    """Return the result of `work` and its least CPU time."""
    times = []
    for _ in range(repeats):
        started = time.process_time()
        result = work()
        times.append(time.process_time() - started)
    return result, min(times)


def rows(n):
    X, y, Z = simulated_rows(n)
    return X, y, (Z - Z.mean(axis=0)) / Z.std(axis=0)


def two_class_rows(n):
    X, y, Z = rows(n)
    return X, np.where(y == 0, 1, -1), Z


def compile_solvers():
    for solver in ("asmo", "casmo"):
        SVMPlus(solver=solver).fit(*rows(100))


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_head(title, *columns):
    print(f"\n{title}\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))


def against_cvxopt():
    X, y, Z = two_class_rows(2000)
    fits = {
        solver: timed(partial(SVMPlus(solver=solver).fit, X, y, Z), repeats=3)
        for solver in ("auto", "asmo", "casmo")
    }
    default, _ = fits["auto"]
    gammas = {"gamma": default.gamma_, "gamma_star": default.gamma_star_}
    # Timed at its default tolerance; the answers are compared at a tight one.
    peer, exact = (
        run_peer("cvxopt_svm_plus", X=X, y=y, Z=Z, C=1, rho=1, reltol=reltol, **gammas)
        for reltol in (1e-6, 1e-11)
    )

    def print_solver(name, seconds, objective, decisions):
        gap = abs(objective / exact["objective"] - 1)
        worst = np.abs(decisions - exact["decisions"]).max()
        print_row(
            name,
            f"{seconds:.2f}",
            f"{peer['seconds'] / seconds:.0f}x",
            f"{gap:.0e}",
            f"{worst:.0e}",
        )
        return gap < 1e-5 and worst < 1e-2

    print_head(
        "SVM+ on 2,000 simulated rows, C = rho = 1",
        *("solver", "seconds", "speed", "relative error of objective", "largest error of f(x)"),
    )
    print_solver("cvxopt", **peer)
    for solver, (model, seconds) in fits.items():
        if not print_solver(solver, seconds, model.objective_[0], model.decision_function(X)):
            raise RuntimeError(f"{solver} and cvxopt disagree")


def as_c_grows(machine, plain, conjugate, n, costs):
    X, y, Z = two_class_rows(n)
    settings = {
        plain: {"solver": plain},
        f"{conjugate}, k = 3": {"solver": conjugate, "n_conjugate": 3},
        f"{conjugate}, k = 30": {"solver": conjugate, "n_conjugate": 30},
        conjugate: {"solver": conjugate},
        "auto": {},
    }
    print_head(f"{machine.__name__} on {n:,} simulated rows: steps and time", "C", *settings)
    for C in costs:
        fits = [timed(partial(machine(C, **each).fit, X, y, Z)) for each in settings.values()]
        objectives = [model.objective_[0] for model, _ in fits]
        if np.ptp(objectives) > 1e-3 * max(objectives):
            raise RuntimeError(f"the solvers disagree at C = {C}: {objectives}")
        print_row(
            f"{C:,}", *(f"{model.n_iter_[0]:,} in {seconds:.2f} s" for model, seconds in fits)
        )


def warm_starts():
    X, y, Z = two_class_rows(2000)

    def follow(path, warm):
        model = SVMPlus(warm_start=warm)
        for C, rho in path:
            model.set_params(C=C, rho=rho).fit(X, y, Z)

    paths = {
        "C = 0.1, 1, 10": [(C, 10) for C in (0.1, 1, 10)],
        "C = 1, 2, 4, 8": [(C, 10) for C in (1, 2, 4, 8)],
        "rho = 100, 10, 1": [(1, rho) for rho in (100, 10, 1)],
    }
    print_head("A grid on 2,000 simulated rows: seconds", "grid", "cold", "warm")
    for name, path in paths.items():
        times = (timed(partial(follow, path, warm), repeats=2)[1] for warm in (False, True))
        print_row(name, *(f"{seconds:.2f}" for seconds in times))


def fit_at_scale(model):
    """Return seconds to fit, error on other rows, and this process's peak memory in MiB."""
    threadpool_limits(1)
    compile_solvers()
    X, y, Z = rows(20_000)
    taught = {} if isinstance(model, SVC) else {"privileged": Z[:15_000]}
    _, seconds = timed(partial(model.fit, X[:15_000], y[:15_000], **taught))
    error = 1 - model.score(X[15_000:], y[15_000:])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, error, peak / (2**20 if sys.platform == "darwin" else 2**10)


def at_scale():
    print_head(
        "15,000 simulated rows of three classes, and 5,000 more to test",
        *("model", "seconds", "peak MiB of the process", "error"),
    )
    for model in (SVC(), SMOClassifier(), SVMPlus(), SVMPlus(rho=100), DSVMPlus()):
        # A child of the small fork server does not inherit this process's peak.
        with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
            seconds, error, peak = pool.submit(fit_at_scale, model).result()
        print_row(f"`{model}`", f"{seconds:.1f}", f"{peak:.0f}", f"{error:.1%}")


def main():
    with threadpool_limits(1):
        compile_solvers()
        against_cvxopt()
        as_c_grows(SMOClassifier, "smo", "csmo", 2000, [1, 100, 10_000])
        as_c_grows(SVMPlus, "asmo", "casmo", 500, [1, 10, 100, 1000])
        warm_starts()
    at_scale()


if __name__ == "__main__":
    main()
