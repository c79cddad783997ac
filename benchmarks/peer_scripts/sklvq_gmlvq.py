"""sklvq's online rule and L-BFGS, and sklearn-lvq's L-BFGS."""

import sys
import time

import numpy as np
import scipy.optimize
import sklearn_lvq.gmlvq
import sklvq

given = np.load(sys.argv[1])
X, y, counts, start, rates = (given[key] for key in ("X", "y", "counts", "start", "rates"))
iterations = []


def counting(*arguments, minimize=scipy.optimize.minimize, **options):
    result = minimize(*arguments, **options)
    iterations.append(result.nit)
    return result


scipy.optimize.minimize = sklearn_lvq.gmlvq.minimize = counting


class Started(sklvq.GMLVQ):
    def _init_prototypes(self, X, y):
        super()._init_prototypes(X, y)
        self.random_state_.seed(0)
        self.set_prototypes(start)


def timed(model, rows=slice(None)):
    begun = time.process_time()
    model.fit(X[rows], y[rows])
    return time.process_time() - begun, model


def sklvq_with(solver, **options):
    return Started(
        activation_type="identity",
        solver_type=solver,
        solver_params=options,
        prototype_n_per_class=counts,
        random_state=0,
    )


def online(epochs):
    return sklvq_with("steepest-gradient-descent", max_runs=epochs, batch_size=1, step_size=rates)


few = int(given["few"])
_, short = timed(online(1), slice(few))
online_seconds, whole = timed(online(int(given["epochs"])))
batch_seconds, batch = timed(sklvq_with("lbfgs", options={"maxiter": int(given["iterations"])}))
batch_iterations = sum(iterations)
iterations.clear()
rival_seconds, _ = timed(
    sklearn_lvq.GmlvqModel(counts.tolist(), max_iter=int(given["iterations"]), random_state=0)
)
np.savez(
    sys.argv[2],
    order=np.random.RandomState(0).permutation(few),
    short_prototypes=short.prototypes_,
    short_lambda=short.lambda_,
    online_seconds=online_seconds,
    online_labels=whole.predict(X),
    batch_labels=batch.predict(X),
    sklvq_iteration=batch_seconds / batch_iterations,
    sklearn_lvq_iteration=rival_seconds / max(1, sum(iterations)),
)
