from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from scipy.special import expit
from scipy.stats import binomtest
from sklearn import metrics

from lupi_core.evaluation import scores
from lupi_core.evaluation.heldout import HeldOut
from lupi_core.evaluation.intervals import (
    Design,
    Interval,
    labels_needed,
    over_rows,
    over_splits,
    verdict,
)
from lupi_core.evaluation.purity import PurityCurves
from lupi_core.evaluation.recalibration import composed, fit_correction
from lupi_core.model.calibration import calibrated
from lupi_core.model.familiarity import Familiarity


def simulated(n, seed, share=0.5, separation=2.0, shift=0.0):
    """Two Gaussian classes, with the probabilities that would be right for equal shares."""
    rng = np.random.default_rng(seed)
    truth = (rng.random(n) < share).astype(int)
    p = expit(separation * (rng.normal(separation * (truth - 0.5)) + shift))
    return HeldOut(truth, (p > 0.5).astype(int), np.column_stack([1 - p, p]))


def with_mistakes(truth, wrong):
    labels = truth.copy()
    labels[wrong] = 1 - labels[wrong]
    return HeldOut(truth, labels)


def test_scores_match_scikit_learn():
    rng = np.random.default_rng(0)
    truth, said = rng.choice(3, (2, 500), p=[0.7, 0.25, 0.05])
    p, weight = rng.dirichlet([1, 1, 1], 500), rng.random(500)
    held = HeldOut(truth, said, p, weight=weight)
    for goal, expected in {
        "error": 1 - metrics.accuracy_score(truth, said, sample_weight=weight),
        "balanced_error": 1 - metrics.balanced_accuracy_score(truth, said, sample_weight=weight),
        "log_loss": metrics.log_loss(truth, p, sample_weight=weight),
    }.items():
        assert held.score(goal) == pytest.approx(expected)
    counts = scores.confusion(truth, said.astype(np.int8), 3, weight)
    assert_allclose(counts, metrics.confusion_matrix(truth, said, sample_weight=weight))
    assert scores.error_of(counts, True) == pytest.approx(held.score("balanced_error"))


def test_calibration_and_vote_errors_by_hand():
    p = np.array([[0.95, 0.05], [0.95, 0.05], [1, 0], [0.25, 0.75]])
    held = HeldOut(np.array([0, 1, 0, 0]), p.argmax(axis=1), p)
    assert scores.calibration_error(held) == pytest.approx((abs(2.9 - 2) + 0.75) / 4)
    voted = replace(held, shares=np.full((4, 2), 0.5))[np.array([0, 3])]
    assert scores.share_error(voted) == pytest.approx(np.sqrt((0.45**2 + 0.25**2) / 2))
    assert voted.score("log_loss") == pytest.approx(-np.log([0.95, 0.05, 0.25, 0.75]).mean())


def test_the_interval_is_nadeau_and_bengios():
    truth = np.zeros(1000, int)
    splits = [with_mistakes(truth, slice(n)) for n in [10, 30] * 5]
    error = np.std([0.01, 0.03] * 5, ddof=1) * np.sqrt(1 / 10 + 1 / 3)
    design = Design(3000, 1000, 3800)
    found = over_splits(splits, "error", design)
    # Student's t for nine degrees of freedom at 97.5%, 80% and 99.5%, from tables.
    assert found.low == pytest.approx(0.02 - 2.2622 * error, rel=1e-3)
    assert found.detectable == pytest.approx((2.2622 + 0.8834) * error, rel=1e-3)
    high = over_splits(splits, "error", design, comparisons=5).high
    assert high == pytest.approx(0.02 + 3.2498 * error, rel=1e-3)


def test_an_interval_is_never_narrower_than_counting_noise():
    agreeing = [with_mistakes(np.zeros(2500, int), slice(137))] * 10
    found = over_splits(agreeing, "error", Design(7500, 2500, 9400))
    binomial = binomtest(548, 10_000).proportion_ci()
    assert found.high - found.low > binomial.high - binomial.low
    one = over_rows(agreeing[0], "error")
    assert_allclose([one.low, one.high], binomtest(137, 2500).proportion_ci())


def test_repeats_of_a_galaxy_do_not_narrow_an_interval():
    once = simulated(400, 0)
    thrice = replace(once[np.repeat(np.arange(400), 3)], group=np.repeat(np.arange(400), 3))
    for goal in ("error", "log_loss"):
        expected = over_rows(once, goal).model_dump()
        assert over_rows(thrice, goal).model_dump() == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize(("goal", "n_rare"), [("error", 20), ("balanced_error", 4)])
def test_one_row_of_luck_in_every_split_is_no_gain(goal, n_rare):
    truth = (np.arange(1000) < n_rare).astype(int)
    worse, better = [with_mistakes(truth, [0])] * 10, [with_mistakes(truth, [])] * 10
    gain = over_splits(worse, goal, Design(3000, 1000, 3800), better)
    assert gain.low < 0 < gain.mean


def test_the_label_curves_test_keeps_its_level_where_a_test_over_rows_does_not():
    """Two equal learners, whose fits on few labels scatter far more than the test rows do."""
    rng, alarms = np.random.default_rng(0), []
    truth = np.zeros(2000, int)
    for _ in range(300):
        first, second = (
            [with_mistakes(truth, rng.random(2000) < rng.uniform(0.2, 0.4)) for _ in range(10)]
            for _ in range(2)
        )
        gain = over_splits(first, "error", Design(6000, 2000, 7500, 30 / 8000), second)
        alarms.append(gain.low > 0)
    assert np.mean(alarms) < 0.045


def test_helping_takes_both_wins():
    wins, unclear, loses = (Interval(mean=m, low=m - 1, high=m + 1) for m in (2, 0.5, -2))
    assert verdict(wins, wins) == "helped"
    assert verdict(wins, unclear) == verdict(unclear, wins) == "no measurable gain"
    assert verdict(Interval(mean=5), Interval(mean=5)) is None
    assert verdict(loses, wins) == "hurt"


def test_labels_are_read_off_a_curve_in_their_logarithm():
    labels, curve = [10, 100, 1000, 5000], [0.4, 0.3, 0.2, 0.21]
    assert labels_needed(0.25, labels, curve) == pytest.approx(np.sqrt(100 * 1000))
    assert labels_needed(0.5, labels, curve) == pytest.approx(10)
    assert labels_needed(0.19, labels, curve) is None


def test_a_pure_sample_is_as_pure_as_promised_in_the_population():
    population, reached = simulated(200_000, 99), []
    for seed in range(40):
        held = simulated(1500, seed)
        cut = next(c for c in PurityCurves.of(held).cuts(1) if c.least_purity >= 0.9)
        flagged = held.p[:, 1] >= cut.threshold
        assert cut.purity == pytest.approx(metrics.precision_score(held.truth, flagged))
        assert cut.completeness == pytest.approx(metrics.recall_score(held.truth, flagged))
        reached.append(population.truth[population.p[:, 1] >= cut.threshold].mean())
    assert np.sum(np.array(reached) >= 0.9) >= 38 and np.median(reached) < 0.95
    few = PurityCurves.of(simulated(30, 0))
    assert 0.3 < max(cut.least_purity for cut in few.cuts(1)) < 0.9


def test_a_correction_undoes_a_known_shift_and_few_labels_change_little():
    shifted = simulated(20_000, 0, shift=0.6)
    correction = fit_correction(shifted)
    assert_allclose([correction[0, 0], correction[2, 1] - correction[2, 0]], [1, -1.2], atol=0.08)
    assert abs(np.log(fit_correction(simulated(10, 3, separation=6))[0, 0])) < 0.5
    own, values = np.random.default_rng(0).normal(size=(2, 3, 2))
    in_turn = calibrated(np.log(calibrated(values, own)), correction)
    assert_allclose(calibrated(values, composed(own, correction)), in_turn)


def test_familiarity_is_mahalanobis_over_the_features_that_a_row_has():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 4)) @ rng.normal(size=(4, 4))
    region, gappy = Familiarity.of(X), X[:6].copy()
    gappy[:2, 1], gappy[2:4, [0, 3]] = np.nan, np.nan
    for row, distance in zip(gappy, region.distances(gappy), strict=True):
        has = ~np.isnan(row)
        precision = np.linalg.inv(np.cov(X[:, has].T, bias=True))
        expected = cdist([row[has]], [X.mean(axis=0)[has]], "mahalanobis", VI=precision) ** 2
        assert distance == pytest.approx(expected.item())
    X[0, 0] = 1e9
    assert_allclose(Familiarity.of(X).spread, region.spread, rtol=0.01)
    few = Familiarity.of(X[1:31])
    assert np.mean(few.distances(X[31:]) > few.limit) < 0.1


def test_repeated_rows_of_a_group_vouch_for_no_more_than_one_does():
    rng = np.random.default_rng(0)
    p = rng.beta(0.3, 0.3, 120)
    truth, labels = (rng.random(120) < p).astype(int), (p > 0.5).astype(int)
    once = HeldOut(truth, labels, np.column_stack([1 - p, p]), group=np.arange(120))
    repeated = once[np.repeat(np.arange(120), 5)]
    curves = PurityCurves.of(repeated)
    spotless = np.flatnonzero(np.isclose(curves.purity[1], 1))[0]
    galaxies = (p >= curves.thresholds[spotless]).sum()
    # With no mistake in n trials, the Clopper-Pearson bound is the n-th root of the tail.
    tail = 0.05 / len(curves.thresholds)
    assert curves.least_purity[1, spotless] == pytest.approx(tail ** (1 / galaxies))
    assert curves.least_purity == pytest.approx(PurityCurves.of(once).least_purity)


def test_rows_of_a_single_group_keep_their_counting_noise():
    held = replace(simulated(400, 0), group=np.zeros(400, dtype=np.int64))
    surprise = -np.log(held.p[np.arange(400), held.truth])
    found = over_rows(held, "log_loss")
    assert found.mean - found.low == pytest.approx(1.96 * surprise.std() / 20, rel=0.01)
    assert over_rows(held, "balanced_error") == over_rows(
        replace(held, group=None), "balanced_error"
    )
