"""Simulated problems whose answer is known."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq


def hidden_subspace(n, seed=0, m=12, informative=True, classes=2):
    """Classes that depend on two of m mixed directions, which Z shows unless it is noise."""
    rng = np.random.default_rng(seed)
    hidden = rng.normal(size=(n, m))
    score = hidden[:, 0] + np.sin(2 * hidden[:, 1])
    y = np.digitize(score, np.quantile(score, np.arange(1, classes) / classes))
    Z = hidden[:, :2] * informative + 0.1 * rng.normal(size=(n, 2))
    return hidden @ np.linalg.qr(rng.normal(size=(m, m)))[0], y, Z


def as_table(X, y, Z):
    names = np.array(["disc", "round", "odd"])
    columns = {f"f{at}": column for at, column in enumerate(X.T)}
    columns |= {f"s{at}": column for at, column in enumerate(Z.T)}
    return pa.table({"objid": 587727178986356823 + np.arange(len(y)), "kind": names[y], **columns})


def with_column(table, name, values):
    return table.set_column(table.column_names.index(name), name, pa.array(values))


def write_problem(path, X, y, Z):
    """Write a table, and return the study settings that name its columns."""
    pq.write_table(as_table(X, y, Z), path)
    features, privileged = (
        [f"{p}{at}" for at in range(a.shape[1])] for p, a in (("f", X), ("s", Z))
    )
    return {"label": "kind", "features": features, "privileged": privileged}
