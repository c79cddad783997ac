import numpy as np
import pytest

from lupi_core.suggestion import most_informative


def two_classes(p):
    return np.column_stack([p, 1 - p])


def test_prefers_doubt_and_reaches_every_doubtful_cluster():
    cluster = np.repeat(np.arange(4), [700, 50, 50, 1000])
    X = np.eye(4)[cluster]
    chosen = most_informative(X, two_classes(np.where(cluster < 3, 0.5, 0.9999)), 3, seed=0)
    assert sorted(cluster[chosen]) == [0, 1, 2]


def test_an_outlier_that_is_fairly_certain_takes_no_doubtful_rows_place():
    X = np.random.default_rng(0).normal(size=(3000, 2))
    X[1000:] *= 30
    p = np.where(np.arange(3000) < 1000, 0.5, 0.999)
    assert most_informative(X, two_classes(p), 50, seed=0).max() < 1000


@pytest.mark.parametrize(("n_rows", "count"), [(10, 50), (10, 0), (0, 5)])
def test_rows_are_distinct_even_when_alike_certain_or_missing(n_rows, count):
    X = np.tile([1.0, np.nan], (n_rows, 1))
    chosen = most_informative(X, two_classes(np.ones(n_rows)), count, seed=0)
    assert len(set(chosen)) == len(chosen) == min(n_rows, count)


@pytest.mark.parametrize(
    ("p", "count", "message"),
    [([0.5], 1, "same rows"), ([0.5, np.nan], 1, "between 0 and 1"), ([0.5, 0.5], -1, "count")],
)
def test_bad_input_is_named(p, count, message):
    with pytest.raises(ValueError, match=message):
        most_informative(np.eye(2), two_classes(np.array(p)), count, seed=0)
