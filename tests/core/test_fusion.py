import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist

from benchmarks.data import simulated_rows
from lupi_core.metrics import MetricFusion, MetricWarning, pair_sums
from lupi_core.pairs import rows

pytestmark = pytest.mark.filterwarnings("error")


def gradient_by_pairs(C, X, Z, gamma):
    """Half the gradient of the paper's cost, and alpha."""
    has = ~np.isnan(Z).any(axis=1)
    prior = np.linalg.inv(np.atleast_2d(np.cov(X.T)))
    teacher = pdist(Z[has], "mahalanobis") ** 2
    alpha = (pdist(X[has], "mahalanobis", VI=prior) ** 2).sum() / teacher.sum()

    def term(points, targets):
        i, j = np.triu_indices(len(points), 1)
        e = points[i] - points[j]
        return (e.T * ((e @ C * e).sum(axis=1) - targets)) @ e / len(e)

    near_prior = term(X, pdist(X, "mahalanobis", VI=prior) ** 2)
    return gamma * term(X[has], alpha * teacher) + (1 - gamma) * near_prior, alpha


def assert_optimal(model, X, Z):
    """The cost is convex in C, so these conditions make C the global minimum over the cone."""
    gradient, alpha = gradient_by_pairs(model.metric_, X, Z, model.gamma)
    assert model.converged_
    assert_allclose(model.alpha_, alpha)
    assert np.linalg.eigvalsh(model.metric_)[0] > 0
    assert np.linalg.eigvalsh(gradient)[0] > -1e-4
    assert_allclose(model.metric_ @ gradient, 0, atol=1e-4)
    return gradient


@settings(max_examples=40)
@given(
    st.integers(0, 999), st.integers(1, 7), st.integers(16, 60), st.sampled_from([0, 0.2, 0.8, 1])
)
def test_the_papers_cost_is_minimised(seed, m, n_taught, gamma):
    X, _, Z = simulated_rows(60, seed)
    X, Z = X[:, :m] + 5, Z[:, :3]
    Z[np.argsort(X[:, 0])[n_taught:]] = np.nan
    assert_optimal(MetricFusion(gamma, tol=1e-15).fit(X, privileged=Z), X, Z)


@pytest.mark.parametrize("stored_rank", [32, 0], ids=["moments stored", "rows reread"])
def test_a_minimum_on_the_edge_of_the_cone(stored_rank, monkeypatch):
    monkeypatch.setattr(pair_sums, "MAX_STORED_RANK", stored_rank)
    X, _, Z = simulated_rows(120)
    Z[100:] = np.nan
    gradient = assert_optimal(MetricFusion(0.99, tol=1e-15).fit(X, privileged=Z), X, Z)
    assert np.linalg.eigvalsh(gradient)[-1] > 0.01


def test_a_teacher_that_agrees_with_the_prior_changes_nothing():
    X, _, _ = simulated_rows(100)
    model = MetricFusion(1).fit(X, privileged=X @ np.random.default_rng(0).normal(size=(13, 13)))
    assert_allclose(model.metric_, np.linalg.inv(np.cov(X.T)), atol=1e-7)


def test_what_two_taught_rows_leave_open_stays_at_the_prior():
    X, _, Z = simulated_rows(100)
    Z[2:] = np.nan
    model = MetricFusion(1).fit(X, privileged=Z[:, 0])
    assert_allclose(model.metric_, np.linalg.inv(np.cov(X.T)), atol=1e-7)


def test_streaming_gives_the_same_metric(client, monkeypatch):
    X, _, Z = simulated_rows(300)
    Z[:130] = np.nan
    whole = MetricFusion().fit(X, privileged=Z).metric_
    monkeypatch.setattr(rows, "TILE_ROWS", 64)
    streamed = MetricFusion().fit(X, privileged=Z).metric_
    assert_allclose(streamed, whole, atol=1e-8)
    lazy_X, lazy_Z = da.from_array(X, chunks=(70, 5)), da.from_array(Z, chunks=41)
    assert_array_equal(MetricFusion().fit(lazy_X, privileged=Z).metric_, streamed)
    on_cluster = MetricFusion().fit(lazy_X, privileged=lazy_Z, client=client)
    assert_allclose(on_cluster.metric_, streamed, atol=1e-12)
    with pytest.raises(ValueError, match="X contains NaN"):
        MetricFusion().fit(lazy_Z, privileged=lazy_X)


def test_stopping_early_is_reported():
    X, _, Z = simulated_rows(100)
    with pytest.warns(MetricWarning, match="did not converge"):
        assert not MetricFusion(1, max_iter=2).fit(X, privileged=Z).converged_


@pytest.mark.parametrize(
    "name, value", [("gamma", 1.1), ("gamma", "1"), ("max_iter", 0), ("tol", -1)]
)
def test_bad_options(name, value):
    with pytest.raises(ValueError, match=name):
        MetricFusion(**{name: value}).fit(*simulated_rows(30))


def test_masked_chunks_of_a_dask_array_count_as_missing():
    X, _, Z = simulated_rows(100)
    lazy = MetricFusion().fit(X, privileged=da.ma.masked_greater(da.from_array(Z, 30), 5))
    expected = MetricFusion().fit(X, privileged=np.where(Z > 5, np.nan, Z))
    assert (Z > 5).any()
    assert_allclose(lazy.metric_, expected.metric_)
