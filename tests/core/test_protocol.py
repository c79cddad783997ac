from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from lupi_core.evaluation.scores import error_of
from lupi_core.inputs import Inputs
from lupi_core.protocol import splits
from lupi_core.protocol.controls import Thinning, under_control
from lupi_core.protocol.dataset import Dataset
from lupi_core.protocol.privileged_selection import by_relevance
from lupi_core.protocol.search import candidates, halve
from lupi_core.protocol.thresholds import pair_thresholds
from lupi_core.protocol.trainer import Trainer, Tuning
from lupi_core.protocol.trial import Split, Trials
from lupi_core.protocol.variant import Variant
from lupi_core.protocol.variants import VARIANTS
from lupi_core.storage import model_to_bytes
from tests.problems import hidden_subspace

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


@given(class_sizes, st.integers(0, 99), st.integers(1, 4))
def test_no_split_or_fold_divides_a_group(sizes, seed, size):
    codes = codes_of(sizes)
    group = np.arange(len(codes)) // size
    test = splits.held_out(codes, 0.25, seed, group)
    assert not set(group[test]) & set(group[~test & (codes >= 0)])
    numbers = splits.fold_numbers(codes, 5, seed, group)
    assert len(set(zip(group, numbers, strict=True))) == len(set(group))
    assert (numbers[codes >= 0] >= 0).all()
    if size == 1:
        assert_array_equal(test, splits.held_out(codes, 0.25, seed))


@given(class_sizes, st.integers(0, 99))
def test_shuffles_stay_in_their_group_and_smaller_samples_lie_in_larger(sizes, seed):
    codes = codes_of(sizes)
    order = splits.shuffled_within(codes, seed)
    assert sorted(order) == list(range(len(codes))) and (codes[order] == codes).all()
    few, more = (splits.with_fewer_labels(codes, count, seed) for count in (4, 20))
    assert (more[few >= 0] == few[few >= 0]).all() and (np.bincount(few[few >= 0]) >= 2).all()


def test_candidates_start_at_the_default_and_do_not_repeat():
    found = candidates({"k": 6}, [{"k": range(1, 9)}], 20, seed=0)
    assert found[0] == {"k": 6} and sorted(c["k"] for c in found) == list(range(1, 9))
    assert len(candidates({"k": 6}, [{"k": range(1, 9)}], 3, seed=0)) == 3


def test_halving_finds_the_best_within_its_budget():
    mistakes, asked = [9, 7, 8, 3, 5, 3, 6, 9, 9, 8, 7, 6], []

    def validate(candidate, fold):
        asked.append((candidate, fold))
        return np.array([[100 - mistakes[candidate], mistakes[candidate]], [0, 0]])

    assert halve(12, 5, validate, error_of) == 3
    assert len(asked) == len(set(asked)) == 12 + 6 + 3 * 3
    assert halve(1, 5, None, error_of) == 0


def test_relevance_ranks_the_informative_columns_first():
    values = np.random.default_rng(0).normal(size=(500, 8)) * np.logspace(-3, 3, 8)
    codes = (values[:, 1] / values[:, 1].std() + values[:, 5] / values[:, 5].std() > 0).astype(int)
    values[::7, 2], values[:, 0] = np.nan, 4
    assert set(by_relevance(values, codes, 0)[:2]) == {1, 5}


def test_knn_and_the_thresholds_equal_plain_scikit_learn_and_scipy():
    X, y, Z = hidden_subspace(200, m=3)
    data, split = Dataset(Inputs(X), y, Z), Split(0)
    test = split.test_rows(data)
    assert np.bincount(y[~test]).tolist() == [75, 75]
    plain = make_pipeline(StandardScaler(), KNeighborsClassifier(6)).fit(X[~test], y[~test])
    assert_array_equal(
        Trials(data, split, test).run(VARIANTS["knn"])["judged"].labels, plain.predict(X[test])
    )
    found = pair_thresholds(data, [50], 1000, 10)
    for space, values in ((X, found.features), (Z, found.privileged)):
        expected = np.percentile(pdist(space, "mahalanobis") ** 2, list(values))
        assert_allclose(list(values.values()), expected, rtol=1e-9)
    assert found.rank_error == 0 < pair_thresholds(data, [], 100, 10_000).rank_error


def test_controls_shuffle_only_what_they_say():
    X, y, Z = hidden_subspace(300)
    y[:100], Z[::5], Z[1::5, 0] = -1, np.nan, np.nan
    for control, groups in (("shuffled", y >= 0), ("shuffled-in-class", y)):
        moved = under_control(Dataset(Inputs(X), y, Z), control, 0)
        assert_array_equal(np.isnan(moved.Z), np.isnan(Z))
        assert np.mean(moved.Z == Z) < 0.1 and moved.X is X and moved.codes is y
        for group in np.unique(groups):
            assert_array_equal(np.sort(moved.Z[groups == group], 0), np.sort(Z[groups == group], 0))


def test_variants_share_one_metric_and_unlabelled_rows_teach_fusion():
    X, y, Z = hidden_subspace(400, m=4)
    y[40:] = -1

    def metric(trainer, name):
        return trainer.fit(VARIANTS[name])[0].classifier.metric_.estimator

    data = Dataset(Inputs(X), y, Z)
    everything, few = Trainer(data, Tuning(), 0), Trainer(data[y >= 0], Tuning(), 0)
    shared = [metric(everything, name) for name in ("it-tb", "it-ext", "knn-it-tb")]
    assert shared[0] is shared[1] is shared[2]
    assert_allclose(shared[0].metric_, metric(few, "it-tb").metric_)
    assert not np.allclose(metric(everything, "mf-tb").metric_, metric(few, "mf-tb").metric_)


def test_a_balanced_goal_weights_a_variant_as_it_does_its_baseline():
    X, y, Z = hidden_subspace(40, m=2)
    trainer = Trainer(Dataset(Inputs(X), y, Z), Tuning(goal="balanced_error"), 0)
    for name, variant in VARIANTS.items():
        if "knn" not in name and name != "majority" and variant.scaler is not None:
            parameters = trainer.fit(variant)[0].classifier.get_params()
            assert "balanced" in [v for k, v in parameters.items() if k.endswith("class_weight")]


class TestLeakage:
    """What a fit must not see can be changed at will, and the model keeps every byte."""

    SAVABLE = tuple(variant for variant in VARIANTS.values() if variant.savable)
    SPLIT = Split(0, select=2, tuning=Tuning(budget=3, folds=2))

    @pytest.fixture
    def data(self):
        X, y, Z = hidden_subspace(160, m=3, classes=3)
        y[::8] = -1
        return Dataset(Inputs(X), y, np.column_stack([Z, X[::-1, 0]]))

    def learned(self, data, test, split=SPLIT, variants=SAVABLE):
        trials = Trials(data, split, test)
        fits = [trials.estimator(variant) for variant in variants]
        return [(model_to_bytes(model), record["privileged"]) for model, record in fits]

    def spoiled(self, data, rows):
        X, Z, codes = data.X.copy(), data.Z.copy(), data.codes.copy()
        X[rows], Z[rows], codes[rows] = 50 * X[rows][::-1] + 7, -Z[rows], codes[rows][::-1]
        return replace(data, inputs=Inputs(X), Z=Z, codes=codes)

    def test_test_rows_and_their_spectra(self, data):
        test = self.SPLIT.test_rows(data)
        variants = [*self.SAVABLE, *VARIANTS["knn-it-tb"].controls(), *VARIANTS["best"].controls()]
        before = self.learned(data, test, variants=variants)
        assert self.learned(self.spoiled(data, test), test, variants=variants) == before
        data.X[np.flatnonzero(~test & data.labelled)[0]] += 1
        again = self.learned(data, test)
        assert all(now != then for now, then in zip(again, before, strict=False))

    def test_unlabelled_rows_of_a_test_rows_group(self, data):
        data = replace(data, group=np.arange(len(data)) // 2)
        test = self.SPLIT.test_rows(data)
        mates = np.isin(data.group, data.group[test])
        assert (mates & ~data.labelled).any()
        taught = [VARIANTS[name] for name in ("mf-tb", "kt-gmlvq", "best")]
        before = self.learned(data, test, variants=taught)
        assert self.learned(self.spoiled(data, mates), test, variants=taught) == before
        ungrouped = self.learned(replace(data, group=None), test, variants=taught)
        assert all(a != b for a, b in zip(ungrouped, before, strict=True))

    def test_reserved_rows_whether_labelled_or_not(self, data):
        data = replace(data, reserved=np.arange(len(data)) < 40)
        test, variants = self.SPLIT.test_rows(data), [VARIANTS["mf-tb"]]
        assert_array_equal(test, data.reserved & data.labelled)
        before = self.learned(data, test, variants=variants)
        assert self.learned(self.spoiled(data, data.reserved), test, variants=variants) == before

    def test_a_curve_selects_columns_by_the_labels_that_it_keeps(self):
        """Two columns reveal the class: one in the rows that keep their labels, one in the rest."""
        X, y, Z = hidden_subspace(400, m=3)
        split = Split(0, select=1, point=Thinning("labels", 30))
        data, seen = Dataset(Inputs(X), y, Z), []

        class Spy(KNeighborsClassifier):
            def fit(self, X, y, privileged=None):
                seen.append(privileged)
                return super().fit(X, y)

        test = split.test_rows(data)
        numbered = replace(data, Z=np.arange(400.0)[:, None])
        kept = Trials(numbered, split, test)._training
        kept = np.isin(np.arange(400), kept.Z[kept.labelled])
        noise = np.random.default_rng(0).normal(size=(2, 400))
        data = replace(data, Z=np.column_stack([~kept * y * 9.0, kept * y * 9.0]) + noise.T)
        spy = Variant.of(Spy())
        assert Trials(data, split, test).run(spy)["fit"]["privileged"] == [1]
        assert Trials(data, replace(split, point=None), test).run(spy)["fit"]["privileged"] == [0]
        assert [values.shape for values in seen] == [(30, 1), (300, 1)]

    def test_spectra_that_a_curve_hides(self, data):
        split = replace(self.SPLIT, point=Thinning("spectra", 0.5))
        test, variants = split.test_rows(data), [VARIANTS["knn-it-tb"], VARIANTS["best"]]
        kept = Trials(data, split, test)._training.Z[:, 0]
        Z = np.where(np.isin(data.Z[:, :1], kept), data.Z, 99 * data.Z)
        assert 60 < (Z != data.Z).any(axis=1).sum() < 120
        before = self.learned(data, test, split, variants)
        assert self.learned(replace(data, Z=Z), test, split, variants) == before
