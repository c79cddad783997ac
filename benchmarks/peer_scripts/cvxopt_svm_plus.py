"""The SVM+ dual with RBF kernels, as a general quadratic programme for cvxopt."""

import sys
import time

import numpy as np
from cvxopt import matrix, solvers, spdiag
from sklearn.metrics.pairwise import rbf_kernel

given = np.load(sys.argv[1])
y, C, rho = given["y"].astype(float), float(given["C"]), float(given["rho"])
n = len(y)

started = time.process_time()
K = rbf_kernel(given["X"], gamma=float(given["gamma"]))
K_star = rbf_kernel(given["Z"], gamma=float(given["gamma_star"])) / rho
P = np.block([[K * np.outer(y, y) + K_star, K_star], [K_star, K_star]])
pull = C * K_star.sum(axis=1)
answer = solvers.qp(
    matrix(P),
    matrix(np.concatenate([-1 - pull, -pull])),
    spdiag([-1.0] * (2 * n)),
    matrix(np.zeros(2 * n)),
    matrix(np.vstack([np.concatenate([y, np.zeros(n)]), np.ones(2 * n)])),
    matrix([0.0, n * C]),
    options={"show_progress": False, "reltol": float(given["reltol"])},
)
seconds = time.process_time() - started

alpha, beta = np.reshape(answer["x"], (2, n))
tau, margins = alpha + beta - C, K @ (y * alpha)
np.savez(
    sys.argv[2],
    seconds=seconds,
    objective=alpha.sum() - (y * alpha) @ margins / 2 - tau @ K_star @ tau / 2,
    decisions=margins + answer["y"][0],
)
