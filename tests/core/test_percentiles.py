import threading
import tracemalloc

import dask
import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist

from lupi_core.pairs import pairwise_percentiles, rows, sampled_percentiles, sampling, selection

Q = [0, 0.01, 2, 3, 33.3, 50, 90, 99.99, 100]


def brute_force(points, q=Q):
    return np.percentile(pdist(points, "sqeuclidean"), q)


def normal(n, m=5):
    return np.random.default_rng(n).normal(size=(n, m))


TABLES = {
    "two rows": normal(2),
    "three rows": normal(3),
    "one column": normal(400, 1),
    "wide": normal(300, 37),
    "normal": normal(700),
    "ties": normal(700, 2).round(),
    "integers": normal(700).round().astype(np.int16),
    "float32": normal(500).astype(np.float32),
    "duplicates": np.repeat(normal(5), 140, axis=0),
    "identical": np.ones((400, 3)),
    "large offset": normal(600) + 1e12,
    "outlier": np.vstack([normal(600), np.full(5, 1e100)]),
    "tiny": normal(400) * 1e-158,
    "many scales": np.exp(20 * normal(600, 2)),
    "sorted": np.sort(normal(600), axis=0),
}


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(rows, "TILE_ROWS", 97)


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("tile_rows, kept", [(32_768, 2**22), (97, 2**22), (300, 50)])
def test_equals_numpy_over_pdist(name, tile_rows, kept, monkeypatch):
    monkeypatch.setattr(rows, "TILE_ROWS", tile_rows)
    monkeypatch.setattr(selection, "MAX_KEPT", kept)
    assert_allclose(pairwise_percentiles(TABLES[name], Q), brute_force(TABLES[name]), rtol=1e-14)


@settings(max_examples=60)
@given(
    arrays(float, st.tuples(st.integers(2, 40), st.integers(1, 6)), elements=st.floats(-1e9, 1e9)),
    st.lists(st.floats(0, 100), min_size=1, max_size=6),
)
def test_any_table_and_percentiles(points, q):
    assert_allclose(pairwise_percentiles(points, q), brute_force(points, q), rtol=1e-14)


def test_a_thousand_percentiles_keep_the_shape_of_q():
    q, points = np.linspace(100, 0, 1000).reshape(10, 100), normal(500)
    assert_allclose(pairwise_percentiles(points, q), brute_force(points, q), rtol=1e-14)
    assert isinstance(pairwise_percentiles(points, 50), float)


@pytest.mark.parametrize("factor", [1e-9, 0.9, 1e9])
def test_a_wrong_guess_does_not_change_the_answer(factor, monkeypatch):
    honest = selection.sample_distances
    monkeypatch.setattr(selection, "sample_distances", lambda *given: honest(*given) * factor)
    assert_allclose(pairwise_percentiles(normal(700), Q), brute_force(normal(700)), rtol=1e-14)


@pytest.mark.parametrize("rank", [5, 2])
def test_metric_with_a_large_offset_and_mixed_units(rank):
    units = np.array([1e-6, 1, 1e6, 1, 1])
    points, root = (normal(300) + 1e8) * units, normal(5)[:, :rank] / units[:, None]
    i, j = np.triu_indices(300, 1)
    expected = np.percentile((((points[i] - points[j]) @ root) ** 2).sum(axis=1), Q[1:])
    assert_allclose(pairwise_percentiles(points, Q[1:], metric=root @ root.T), expected, rtol=1e-9)


def test_counts_above_32_bits_in_bounded_memory():
    # Rows at whole numbers 0 to n - 1 have n - k pairs that are k apart.
    n = 93_000
    below = np.cumsum(np.arange(n - 1, 0, -1))
    assert below[-1] * 0.999 > 2**32
    expected = (1 + below.searchsorted(int((below[-1] - 1) * 0.999), "right")) ** 2
    points = np.random.default_rng(0).permutation(n)[:, None]
    pairwise_percentiles(points[:400], 50)
    tracemalloc.start()
    found = pairwise_percentiles(points, 99.9)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == expected
    assert peak < 200e6


def test_same_numbers_from_numpy_dask_and_a_cluster(client, small_tiles):
    points, metric = normal(350), np.cov(normal(20).T)
    lazy = da.from_array(points, chunks=(33, 2))
    exact = pairwise_percentiles(points, Q, metric=metric)
    sampled = sampled_percentiles(points, Q, metric=metric, pairs=500).values
    for table, where in [
        (lazy, None),
        (lazy, client),
        (points, client),
        (client.persist(lazy), client),
    ]:
        assert_array_equal(pairwise_percentiles(table, Q, metric=metric, client=where), exact)
        found = sampled_percentiles(table, Q, metric=metric, client=where, pairs=500)
        assert_array_equal(found.values, sampled)


def test_without_a_client_the_work_stays_in_this_thread():
    threads = set()

    def note_thread(block):
        threads.add(threading.get_ident())
        return block

    lazy = da.from_array(normal(50), chunks=10).map_blocks(note_thread, dtype=float)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("used the ambient scheduler")):
        assert_allclose(pairwise_percentiles(lazy, Q), brute_force(normal(50)))
    assert threads == {threading.get_ident()}


def test_the_number_of_tasks_is_bounded_and_reported(monkeypatch):
    monkeypatch.setattr(rows, "TILE_ROWS", 5)
    monkeypatch.setattr(selection, "MAX_BANDS", 4)
    calls = []
    found = pairwise_percentiles(normal(99), Q, progress=lambda *call: calls.append(call))
    assert_allclose(found, brute_force(normal(99)))
    assert calls == [("Pair distances, pass 1", done, 10) for done in range(1, 11)]


@pytest.mark.parametrize("name", ["sorted", "ties", "three rows"])
def test_sampled_values_respect_their_bound(name, small_tiles, monkeypatch):
    monkeypatch.setattr(sampling, "ROUND_PAIRS", 7_000)
    q = np.arange(1.0, 100)
    for seed in range(5):
        values, error = sampled_percentiles(TABLES[name], q, pairs=20_000, random_state=seed)
        low, high = brute_force(TABLES[name], np.clip([q - 100 * error, q + 100 * error], 0, 100))
        assert ((low - 1e-12 <= values) & (values <= high + 1e-12)).all()
        assert error < 0.015 or name == "three rows"


def test_sampling_does_not_depend_on_tiles(monkeypatch):
    whole = sampled_percentiles(normal(400), Q, pairs=3000).values
    monkeypatch.setattr(rows, "TILE_ROWS", 50)
    assert_array_equal(sampled_percentiles(normal(400), Q, pairs=3000).values, whole)


@pytest.mark.parametrize("function", [pairwise_percentiles, sampled_percentiles])
@pytest.mark.parametrize(
    "points, q, metric, message",
    [
        (normal(1), 50, None, "at least 2 rows"),
        (np.arange(5), 50, None, "must be a matrix"),
        ([["a"], ["b"]], 50, None, "real numbers"),
        ([[0.0], [np.nan]], 50, None, "NaN or infinity"),
        (np.ma.masked_less(normal(9), 0), 50, None, "masked"),
        ([[0.0], [1e200]], 50, None, "overflow"),
        (normal(9), 101, None, "from 0 to 100"),
        (normal(9), [], None, "one or more"),
        (normal(9), np.nan, None, "from 0 to 100"),
        (normal(9), 50, np.eye(2), "must be 5 x 5"),
        (normal(9), 50, -np.eye(5), "positive semidefinite"),
        (normal(9), 50, np.tri(5), "symmetric"),
    ],
)
def test_bad_input(function, points, q, metric, message):
    with pytest.raises(ValueError, match=message):
        function(points, q, metric=metric)
