import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, balanced_accuracy_score, confusion_matrix

from lupi_core.evaluation import scores, splits
from lupi_core.evaluation.comparison import Estimate, estimate, verdict
from lupi_core.evaluation.relevance import by_relevance
from lupi_core.evaluation.search import candidates, halve

class_sizes = st.lists(st.integers(3, 60), min_size=2, max_size=5)


def codes_of(sizes):
    return np.random.default_rng(0).permutation(np.repeat(np.arange(-1, len(sizes)), [7, *sizes]))


@given(class_sizes, st.floats(0.01, 0.99), st.integers(0, 99), st.integers(2, 10))
def test_every_class_is_tested_and_survives_every_fold(sizes, share, seed, folds):
    codes = codes_of(sizes)
    test = splits.held_out(codes, share, seed)
    tested = np.bincount(codes[test])
    assert (tested >= 1).all() and (np.abs(tested - share * np.array(sizes)) <= 2).all()
    train = codes[~test]
    numbers = splits.fold_numbers(train, folds, seed)
    assert ((numbers < 0) == (train < 0)).all()
    for fold in range(folds):
        assert set(train[numbers != fold]) == set(codes)


@given(class_sizes, st.integers(0, 99))
def test_shuffles_stay_in_their_group_and_smaller_samples_lie_in_larger(sizes, seed):
    codes = codes_of(sizes)
    order = splits.shuffled_within(codes, seed)
    assert sorted(order) == list(range(len(codes))) and (codes[order] == codes).all()
    few, more = (splits.with_fewer_labels(codes, count, seed) for count in (4, 20))
    assert (more[few >= 0] == few[few >= 0]).all() and (np.bincount(few[few >= 0]) >= 2).all()


def test_scores_match_scikit_learn():
    truth, said = np.random.default_rng(0).choice(3, (2, 500), p=[0.7, 0.25, 0.05])
    counts = scores.confusion(truth, said, 3)
    assert (counts == confusion_matrix(truth, said)).all()
    assert scores.error(counts) == pytest.approx(1 - accuracy_score(truth, said))
    assert scores.balanced_error(counts) == pytest.approx(1 - balanced_accuracy_score(truth, said))


def test_calibration_error_by_hand():
    binned = scores.reliability(np.array([0.95, 0.95, 1.0, 0.25]), np.array([1, 0, 1, 0]))
    assert scores.calibration_error(binned) == pytest.approx((abs(2.9 - 2) + 0.25) / 4)


def test_the_interval_is_nadeau_and_bengios():
    gains = np.array([0.01, 0.03] * 5)
    error = gains.std(ddof=1) * np.sqrt(1 / 10 + 1 / 3)
    found = estimate(gains, 3000, 1000)
    # Student's t for nine degrees of freedom at 97.5%, 80% and 99.5%, from tables.
    assert found.low == pytest.approx(0.02 - 2.2622 * error, rel=1e-3)
    assert found.detectable == pytest.approx((2.2622 + 0.8834) * error, rel=1e-3)
    assert estimate(gains, 3000, 1000, 5).high == pytest.approx(0.02 + 3.2498 * error, rel=1e-3)


def test_one_row_of_luck_in_every_split_is_no_gain():
    assert estimate([1 / 40] * 3, 120, 40).low < 0


def test_helping_takes_both_wins():
    wins, unclear, loses = Estimate(2, 1, 3), Estimate(1, -1, 3), Estimate(-2, -3, -1)
    assert verdict(wins, wins) == "helped"
    assert verdict(wins, unclear) == verdict(unclear, wins) == "no measurable gain"
    assert verdict(Estimate(5), Estimate(5)) == "no measurable gain"
    assert verdict(loses, wins) == "hurt"


def test_candidates_start_at_the_default_and_do_not_repeat():
    found = candidates({"k": 6}, [{"k": range(1, 9)}], 20, seed=0)
    assert found[0] == {"k": 6} and sorted(c["k"] for c in found) == list(range(1, 9))
    assert len(candidates({"k": 6}, [{"k": range(1, 9)}], 3, seed=0)) == 3


def test_halving_finds_the_best_within_its_budget():
    mistakes, asked = [9, 7, 8, 3, 5, 3, 6, 9, 9, 8, 7, 6], []

    def validate(candidate, fold):
        asked.append((candidate, fold))
        return np.array([[100 - mistakes[candidate], mistakes[candidate]], [0, 0]])

    assert halve(12, 5, validate, scores.error) == 3
    assert len(asked) == len(set(asked)) == 12 + 6 + 3 * 3
    assert halve(1, 5, None, scores.error) == 0


def test_relevance_ranks_the_informative_columns_first():
    values = np.random.default_rng(0).normal(size=(500, 8)) * np.logspace(-3, 3, 8)
    codes = (values[:, 1] / values[:, 1].std() + values[:, 5] / values[:, 5].std() > 0).astype(int)
    values[::7, 2], values[:, 0] = np.nan, 4
    assert set(by_relevance(values, codes, 0)[:2]) == {1, 5}
