"""A fixed number of ITML sweeps in metric-learn, which visits the similar pairs first."""

import sys
import time

import numpy as np
from metric_learn import ITML

given = dict(np.load(sys.argv[1]))
model = ITML(
    gamma=float(given["slack"]), max_iter=int(given["sweeps"]), tol=0, prior=given["prior"]
)
start = time.process_time()
# The public fit goes on to calibrate a threshold, which is no part of ITML.
model._fit(given["pairs"], np.where(given["similar"], 1, -1), bounds=given["bounds"])
seconds = time.process_time() - start
np.savez(sys.argv[2], metric=model.get_mahalanobis_matrix(), seconds=seconds)
