import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from lupi_core import NearestNeighbours, load_model, save_model
from lupi_core.neighbours.tree import Tree
from tests.problems import hidden_subspace


@parametrize_with_checks([NearestNeighbours()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


SHAPES = {
    "correlated": lambda rng, n, m: rng.normal(size=(n, m)) @ rng.normal(size=(m, m)) ** 3,
    "tied": lambda rng, n, m: rng.integers(3, size=(n, m)).astype(float),
    "far from the origin": lambda rng, n, m: 1e9 + rng.integers(50, size=(n, m)),
    "heavy tails": lambda rng, n, m: rng.standard_cauchy(size=(n, m)) ** 5,
    "all alike": lambda rng, n, m: np.ones((n, m)),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("n", "m", "k"), [(1, 1, 1), (32, 2, 32), (33, 3, 4), (257, 1, 70), (2049, 4, 6), (5000, 11, 1)]
)
def test_the_tree_finds_what_sorting_all_distances_does(shape, n, m, k):
    points = SHAPES[shape](np.random.default_rng(0), n + 70, m)
    rows, queries = points[:n], np.vstack([points[n:], points[:5], 1e6 * points[-5:]])
    expected = cdist(queries, rows, "sqeuclidean").argsort(axis=1, kind="stable")[:, :k]
    assert_array_equal(Tree.of(rows).nearest(queries, k), expected)


@pytest.mark.parametrize("k", [1, 6])
def test_it_answers_as_scikit_learn_does_and_is_saved(k, tmp_path):
    X, codes, _ = hidden_subspace(6000, m=6, classes=3)
    y = np.array(["c", "a", "b"])[codes]
    peer = KNeighborsClassifier(k).fit(X[:1000], y[:1000])
    model = NearestNeighbours(k).fit(X[:1000], y[:1000])
    save_model(model, tmp_path / "m.lupi")
    for ours in (model, load_model(tmp_path / "m.lupi")):
        assert_array_equal(ours.predict_proba(X[1000:]), peer.predict_proba(X[1000:]))
        assert_array_equal(ours.predict(X[1000:]), peer.predict(X[1000:]))


def test_too_few_rows_and_overflowing_values_are_refused():
    with pytest.raises(ValueError, match="n_neighbors is 3"):
        NearestNeighbours(3).fit([[0], [1]], [0, 1])
    with pytest.raises(ValueError, match="beyond 1e"):
        NearestNeighbours(1).fit([[0], [1]], [0, 1]).predict([[1e200]])
