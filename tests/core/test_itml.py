import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from scipy.stats import chisquare

from benchmarks.data import simulated_rows
from lupi_core.metrics import MetricWarning, PrivilegedITML, constraints, itml, privileged_itml

pytestmark = pytest.mark.filterwarnings("error")


def plain_itml(differences, similar, lower, upper, nu, C, sweeps):
    multipliers, xi = np.zeros(len(similar)), np.where(similar, lower, upper).astype(float)
    for _ in range(sweeps):
        for k, (e, s) in enumerate(zip(differences, np.where(similar, 1, -1), strict=True)):
            if (r := e @ C @ e) > 0:
                a = min(multipliers[k], s * nu / (nu + 1) * (1 / r - 1 / xi[k]))
                multipliers[k] -= a
                xi[k] = nu * xi[k] / (nu + s * a * xi[k])
                C = C + s * a / (1 - s * a * r) * np.outer(C @ e, C @ e)
    return C


def assert_optimal(C, prior, differences, similar, lower, upper, nu):
    """At the optimum each pair's slack is its bound or its distance, and the gradient is zero."""
    r, bound = (differences @ C * differences).sum(axis=1), np.where(similar, lower, upper)
    xi = np.where(similar, np.maximum(r, bound), np.minimum(r, bound))
    expected = np.linalg.inv(prior) + nu * (differences.T * (1 / bound - 1 / xi)) @ differences
    assert_allclose(C @ expected, np.eye(len(C)), atol=1e-5)


def mahalanobis(points):
    return pdist(points, "mahalanobis") ** 2


@settings(max_examples=30)
@given(st.integers(0, 999), st.sampled_from([1, 2, 13, 16, 17, 40]), st.sampled_from([0.01, 1, 10]))
def test_the_update_written_plainly(seed, m, slack):
    rng = np.random.default_rng(seed)
    n_pairs = rng.integers(1, 40)
    differences, similar = rng.normal(size=(n_pairs, m)), rng.random(n_pairs) < 0.5
    differences[2::7] = 0
    prior = np.atleast_2d(np.cov(rng.normal(size=(m, 3 * m + 2))))
    found = itml(differences, similar, m / 2, 2 * m, slack=slack, prior=prior, max_sweeps=4, tol=0)
    assert_allclose(
        found, plain_itml(differences, similar, m / 2, 2 * m, slack, prior, 4), atol=1e-9
    )
    assert np.linalg.eigvalsh(found)[0] > 0


def test_projections_reach_the_optimum():
    rng = np.random.default_rng(0)
    differences, similar = rng.normal(size=(60, 4)), rng.random(60) < 0.5
    C = itml(differences, similar, 2, 6, slack=0.5, max_sweeps=100_000, tol=1e-12)
    assert_optimal(C, np.eye(4), differences, similar, 2, 6, 0.5)
    with pytest.warns(MetricWarning, match="did not converge"):
        itml(differences, similar, 2, 6, slack=0.5, max_sweeps=2)


def test_no_pairs_give_the_prior():
    assert_allclose(itml(np.empty((0, 2)), [], 1, 2, slack=1, prior=2 * np.eye(2)), 2 * np.eye(2))


@pytest.mark.parametrize(
    "change, message",
    [
        ({"similar": [True]}, "one bool for each"),
        ({"similar": [1, -1]}, "one bool for each"),
        ({"differences": [[1, 0], [np.nan, 1]]}, "NaN"),
        ({"lower": 0}, "positive"),
        ({"slack": 0}, "slack"),
        ({"max_sweeps": 0}, "max_sweeps"),
        ({"prior": -np.eye(2)}, "prior must be symmetric"),
    ],
)
def test_itml_refuses(change, message):
    good = {"differences": np.eye(2), "similar": [True, False], "lower": 1, "upper": 2, "slack": 1}
    with pytest.raises(ValueError, match=message):
        itml(**good | change)


@pytest.mark.parametrize("rule", ["prose", "printed", "labels"])
@pytest.mark.parametrize(
    "solver, slack, extra_columns",
    [("newton", 0.1, 0), ("newton", 1000, 0), ("newton", 0.1, 25), ("projections", 0.02, 0)],
)
def test_fit_is_optimal_for_the_sets_listed_by_brute_force(rule, solver, slack, extra_columns):
    X, y, Z = simulated_rows(90)
    X = np.c_[X, np.random.default_rng(0).normal(size=(90, extra_columns))]
    Z[70:] = np.nan
    options = {
        "rule": rule,
        "solver": solver,
        "max_pairs": "all",
        "tol": 1e-10,
        "max_sweeps": 10**5,
    }
    model = PrivilegedITML((10, 80, 5, 90), slack, **options).fit(X, y, Z)

    lower, upper = np.percentile(mahalanobis(X), [5, 90])
    i, j = np.triu_indices(90 if rule == "labels" else 70, 1)
    similar, dissimilar = y[i] == y[j], y[i] != y[j]
    if rule != "labels":
        d = mahalanobis(Z[:70])
        thresholds = np.percentile(d, [10, 80])
        assert_allclose(model.thresholds_, [*thresholds, lower, upper])
        near, far = thresholds if rule == "prose" else thresholds[::-1]
        similar, dissimilar = similar & (d <= near), dissimilar & (d >= far)
    assert (model.n_similar_, model.n_dissimilar_) == (similar.sum(), dissimilar.sum())
    assert model.converged_
    used, prior = similar | dissimilar, np.linalg.inv(np.cov(X.T))
    assert_optimal(model.metric_, prior, (X[i] - X[j])[used], similar[used], lower, upper, slack)


@given(st.integers(2, 70), st.integers(0, 999))
def test_the_walk_meets_every_pair_once(n, seed):
    keys = np.random.default_rng(seed).integers(2**64, size=(3, 2), dtype=np.uint64)
    stop = n * (n // 2)
    halves = [
        constraints.shuffled_pairs(n, *ends, keys) for ends in [(0, stop // 3), (stop // 3, stop)]
    ]
    pairs = np.sort(np.concatenate(halves), axis=1)
    assert sorted(pairs.tolist()) == np.column_stack(np.triu_indices(n, 1)).tolist()


def test_pairs_are_drawn_uniformly_without_replacement():
    _, y, Z = simulated_rows(30)
    i, j = np.triu_indices(30, 1)
    d = pdist(Z, "sqeuclidean")
    near, far = np.percentile(d, [30, 60])
    counts, rng = np.zeros((30, 30)), np.random.RandomState(0)
    for _ in range(2000):
        pairs, similar = constraints.sample_constraints(Z, y, near, far, 20, 20, rng)
        assert similar.sum() == 10
        counts[pairs.min(axis=1), pairs.max(axis=1)] += 1
    for members in ((y[i] == y[j]) & (d <= near), (y[i] != y[j]) & (d >= far)):
        assert counts[i, j][members].sum() == 20_000
        assert chisquare(counts[i, j][members]).pvalue > 0.001


def test_many_rows_with_an_empty_or_a_rare_set():
    X, y, Z = simulated_rows(70_000)
    with pytest.warns(MetricWarning, match="no dissimilar pairs"):
        model = PrivilegedITML(max_pairs=1000).fit(X, np.zeros_like(y), Z)
    assert (model.n_similar_, model.n_dissimilar_) == (500, 0)
    with pytest.warns(MetricWarning, match="similar pairs are rare"):
        model = PrivilegedITML((0.005, 90, 5, 90), max_pairs=1000).fit(X, y, Z)
    assert 0 < model.n_similar_ < model.n_dissimilar_ == 500


def test_given_thresholds_and_the_seed_decide_the_fit():
    X, y, Z = simulated_rows(600)
    model = PrivilegedITML(max_pairs=500).fit(X, y, Z)
    again = PrivilegedITML((1, 2, 1, 2), max_pairs=500, thresholds=tuple(model.thresholds_))
    assert_array_equal(again.fit(X, y, Z).metric_, model.metric_)
    assert not np.allclose(again.set_params(random_state=1).fit(X, y, Z).metric_, model.metric_)


@pytest.mark.parametrize("solver", ["newton", "projections"])
def test_coinciding_rows(solver):
    X, y, Z = simulated_rows(150)
    with pytest.warns(MetricWarning, match="a bound is zero"):
        model = PrivilegedITML(solver=solver).fit(np.sign(X[:, :3]), y, Z)
    assert np.linalg.eigvalsh(model.metric_)[0] > 0


def test_all_pairs_are_refused_if_they_do_not_fit(monkeypatch):
    monkeypatch.setattr(privileged_itml, "MAX_VALUES", 1000)
    with pytest.raises(ValueError, match="give a number"):
        PrivilegedITML(max_pairs="all").fit(*simulated_rows(200))


def test_stopping_early_is_reported():
    with pytest.warns(MetricWarning, match="did not converge"):
        model = PrivilegedITML(max_sweeps=2).fit(*simulated_rows(200))
    assert (model.n_iter_, model.converged_) == (2, False)


@pytest.mark.parametrize(
    "name, value",
    [
        ("percentiles", (90, 3, 5, 90)),
        ("percentiles", (3, 90)),
        ("thresholds", (1, 2, 4, 3)),
        ("max_pairs", "many"),
        ("max_pairs", 1),
        ("rule", "other"),
        ("solver", "other"),
        ("slack", -1),
    ],
)
def test_bad_options(name, value):
    with pytest.raises(ValueError, match=name):
        PrivilegedITML(**{name: value}).fit(*simulated_rows(30))
