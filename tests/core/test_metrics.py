"""The precision matrix, and what every learned metric promises."""

import pickle

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn.base import clone
from sklearn.covariance import shrunk_covariance
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from benchmarks.data import simulated_rows
from lupi_core.metrics import (
    MetricFusion,
    MetricWarning,
    PrivilegedITML,
    Whitening,
    precision_matrix,
)
from lupi_core.pairs import rows

TAUGHT = [MetricFusion(), MetricFusion(gamma=1), PrivilegedITML(tol=1e-8)]
METRICS = [Whitening(), *TAUGHT]
X, y, Z = simulated_rows(200)


def distances(model, X, y=y, Z=Z):
    return pdist(clone(model).fit(X, y, privileged=Z).transform(X), "sqeuclidean")


def test_precision_is_the_inverse_covariance_however_it_is_read(client, monkeypatch):
    monkeypatch.setattr(rows, "TILE_ROWS", 37)
    expected, lazy = np.linalg.inv(np.cov(X.T)), da.from_array(X, chunks=(50, 4))
    assert_allclose(precision_matrix(X), expected, atol=1e-11)
    assert_allclose(precision_matrix(X + 1e8), expected, atol=1e-5)
    assert_array_equal(precision_matrix(lazy), precision_matrix(X))
    assert_allclose(precision_matrix(lazy, client=client), expected, atol=1e-11)


@pytest.mark.parametrize(
    "points, message",
    [(np.ones((9, 2)), "every column"), ([[1.0], [np.inf]], "NaN or inf"), (X[:1], "2 rows")],
)
def test_precision_refuses(points, message):
    with pytest.raises(ValueError, match=message):
        precision_matrix(points)


def test_few_rows_are_shrunk_so_that_new_rows_stay_near():
    points = np.random.default_rng(0).normal(size=(300, 60))
    with pytest.warns(MetricWarning, match="shrunk"):
        model = Whitening().fit(points[:58])
    lengths = (model.transform(points) ** 2).sum(axis=1)
    assert lengths[58:].mean() < 1.5 * lengths[:58].mean()


@pytest.mark.parametrize("model", METRICS, ids=repr)
class TestEveryMetric:
    @pytest.mark.filterwarnings("error")
    def test_fitted_state(self, model):
        fitted = clone(model).fit(X, y, privileged=Z)
        assert_allclose(fitted.components_.T @ fitted.components_, fitted.metric_)
        assert np.linalg.eigvalsh(fitted.metric_)[0] > 0
        assert_array_equal(
            pickle.loads(pickle.dumps(fitted)).transform(X), X @ fitted.components_.T
        )
        assert_allclose(fitted.transform(da.from_array(X)).compute(), fitted.transform(X))
        assert all(
            isinstance(v, np.ndarray | float | int | str | tuple | None)
            for v in vars(fitted).values()
        )

    @pytest.mark.filterwarnings("ignore::lupi_core.metrics.MetricWarning")
    @pytest.mark.parametrize("n", [200, 12])
    def test_units_do_not_matter(self, model, n):
        x, z = (X[:n] + 100) * np.logspace(-9, 9, 13), (Z[:n] - 7) * np.logspace(8, -8, 8)
        expected = distances(model, X[:n], y[:n], Z[:n])
        assert_allclose(distances(model, x, y[:n], z), expected, rtol=1e-3)

    @pytest.mark.parametrize(
        "extra, message", [(np.full(200, 0.1), "constant"), (X[:, 0] - 3 * X[:, 1], "dependent")]
    )
    def test_an_empty_column_changes_nothing(self, model, extra, message):
        with pytest.warns(MetricWarning, match=message):
            found = distances(
                model, np.c_[X, extra], y, np.c_[Z, Z[:, 0]] if "dep" in message else Z
            )
        assert_allclose(found, distances(model, X), rtol=1e-3)

    @pytest.mark.filterwarnings("ignore::lupi_core.metrics.MetricWarning")
    def test_real_digits_with_more_columns_than_rows(self, model, shared):
        def read(name):
            return np.loadtxt(shared / "data/digits" / name, delimiter=",", skiprows=1)

        train, poetic, test = (
            read(f"mnist58_{n}") for n in ("train.csv", "train_poetic.csv", "val.csv.gz")
        )
        some = np.random.default_rng(0).permutation(100)[:40]
        fitted = clone(model).fit(train[some, 1:], train[some, 0], privileged=poetic[some, 1:])
        seen, unseen = (pdist(fitted.transform(part[:, 1:])) for part in (train[some], test[:300]))
        assert np.median(unseen) < 4 * np.median(seen)


@pytest.mark.parametrize("model", TAUGHT, ids=repr)
class TestEveryTaughtMetric:
    @pytest.mark.parametrize(
        "privileged",
        [None, Z * np.nan, np.where(np.arange(200)[:, None], np.nan, Z), np.ones(200)],
        ids=["none", "all missing", "one row", "constant"],
    )
    def test_without_a_teacher_it_is_the_prior(self, model, privileged):
        with pytest.warns(MetricWarning, match="the metric is the prior"):
            fitted = clone(model).fit(X, y, privileged=privileged)
        assert_allclose(fitted.metric_, np.linalg.inv(np.cov(X.T)), atol=1e-11)

    def test_one_nan_removes_the_whole_privileged_row(self, model):
        holed, blank = Z.copy(), Z.copy()
        holed[::3, 2] = blank[::3] = np.nan
        assert_array_equal(distances(model, X, y, holed), distances(model, X, y, blank))

    @pytest.mark.parametrize("privileged, message", [(Z[1:], "199 rows"), (Z + np.inf, "infinity")])
    def test_bad_privileged_data(self, model, privileged, message):
        with pytest.raises(ValueError, match=message):
            clone(model).fit(X, y, privileged=privileged)


@pytest.mark.parametrize("model, name", [(MetricFusion(), "gamma"), (PrivilegedITML(), "slack")])
def test_grid_search_slices_privileged_rows(model, name):
    pipeline = Pipeline([("metric", model), ("knn", KNeighborsClassifier())])
    even, odd = np.arange(0, 200, 2), np.arange(1, 200, 2)
    search = GridSearchCV(pipeline, {f"metric__{name}": [0.5]}, cv=[(even, odd)])
    search.fit(X, y, metric__privileged=Z)
    direct = clone(search.best_estimator_).fit(X[even], y[even], metric__privileged=Z[even])
    assert search.best_score_ == direct.score(X[odd], y[odd])


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [Whitening(), MetricFusion(), PrivilegedITML(), PrivilegedITML(rule="labels")]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("shrinkage", [0.3, 1])
def test_the_shrunk_prior_inverts_scikit_learns_shrunk_covariance(shrinkage):
    points = X * np.arange(1, 14)
    expected = np.linalg.inv(shrunk_covariance(np.cov(points.T), shrinkage))
    for model in (Whitening(), MetricFusion(gamma=0), PrivilegedITML(slack=1e-15)):
        model.set_params(shrinkage=shrinkage).fit(points, y, privileged=Z)
        assert_allclose(model.metric_, expected, atol=1e-8)


@pytest.mark.parametrize("model", TAUGHT)
def test_shrinkage_leaves_the_privileged_units_without_effect(model):
    shrunk = clone(model).set_params(shrinkage=0.5)
    assert_allclose(distances(shrunk, X, Z=Z * 10.0 ** np.arange(8)), distances(shrunk, X), 1e-6)
    with pytest.raises(ValueError, match="shrinkage must be a number from 0 to 1"):
        shrunk.set_params(shrinkage=1.5).fit(X, y, privileged=Z)


@pytest.mark.filterwarnings("ignore::lupi_core.metrics.MetricWarning")
@pytest.mark.parametrize("model", [MetricFusion(0.5), PrivilegedITML((5, 80, 5, 95), 0.01)])
def test_shrinkage_keeps_a_metric_on_a_hundred_digits_from_collapsing(model, shared):
    train, poetic, held = (
        np.loadtxt(shared / f"data/digits/mnist58_{name}", delimiter=",", skiprows=1)
        for name in ("train.csv", "train_poetic.csv", "val.csv.gz")
    )

    def accuracy(metric):
        classifier = KNeighborsClassifier(4).fit(metric(train[:, 1:]), train[:, 0])
        return classifier.score(metric(held[:, 1:]), held[:, 0])

    shrunk = clone(model).set_params(shrinkage=0.9)
    shrunk.fit(train[:, 1:], train[:, 0], privileged=poetic[:, 1:])
    assert accuracy(shrunk.transform) > accuracy(np.asarray) - 0.02
