import copy
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime
from scipy.special import expit, logsumexp, softmax
from scipy.stats import multivariate_normal
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks

from lupi_core import SoftGMLVQ, TaughtGMLVQ, load_model, save_model
from lupi_core.soft import kernels
from lupi_core.soft.chain import Chain
from lupi_core.soft.committee import deal_folds
from lupi_core.soft.gaps import Mixture
from lupi_core.soft.screening import related_columns


def curved(n, seed):
    """Simulated rows with a curved boundary, and their true probability of class 1."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    X[:, 2] = 0.8 * X[:, 0] + 0.6 * X[:, 2]
    truth = expit(2 * X[:, 0] + 1.5 * X[:, 1] ** 2 - 1.5)
    return X, (rng.random(n) < truth).astype(int), truth


def rms(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


@pytest.fixture(scope="module")
def model():
    return SoftGMLVQ(random_state=0).fit(*curved(3000, 0)[:2])


# TaughtGMLVQ goes through all of SoftGMLVQ's code but the few lines of its fit.
@parametrize_with_checks([TaughtGMLVQ(random_state=0)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_kernel_matches_the_formula_and_its_finite_differences():
    rng = np.random.default_rng(0)
    owners = np.array([0, 0, 1, 2, 2])
    maps, rows = rng.normal(size=(15, 4)).astype("f") / 2, rng.normal(size=(300, 4)).astype("f")
    evidence = (rng.random((300, 3)) * (rng.random((300, 3)) < 0.6)).astype("f")

    def formula(flat):
        along = np.einsum("jkd,id->ijk", flat.reshape(5, 3, 4), rows)
        score = along[:, :, 0] - (along[:, :, 1:] ** 2).sum(axis=2) / 2
        by_class = np.column_stack([logsumexp(score[:, owners == c], axis=1) for c in range(3)])
        return -np.sum(evidence * (by_class - logsumexp(score, axis=1, keepdims=True)))

    cost, gradient = kernels.cost_and_gradient(maps, owners, rows, evidence)
    flat = maps.ravel().astype(float)
    assert cost == pytest.approx(formula(flat), rel=1e-5)
    np.testing.assert_allclose(gradient.ravel(), approx_fprime(flat, formula, 1e-7), atol=2e-3)


def test_chain_samples_a_posterior_that_quadrature_can_check():
    rng = np.random.default_rng(0)
    x = rng.normal(size=40)
    y = (rng.random(40) < expit(x)).astype(int)
    chain = Chain(np.arange(2), 0, 1, rng)
    chain.load(x[:, None], np.eye(2)[y])
    slopes = []
    for _ in range(3000):
        chain.advance(np.full((4, 1), 4.0), 0.03, temperature=1.0)
        slopes.append(np.diff(chain.codebook().maps.ravel())[0])
    # The slope sums four parameters of variance 1/4.
    grid = np.linspace(-4, 5, 901)
    density = np.exp(-(grid**2) / 2) * expit(np.outer(grid, x * (2 * y - 1))).prod(axis=1)
    mean = np.average(grid, weights=density)
    assert np.mean(slopes) == pytest.approx(mean, abs=0.04)
    assert np.var(slopes) == pytest.approx(np.average((grid - mean) ** 2, weights=density), rel=0.2)


def test_finds_the_true_probabilities_with_few_prototypes(model):
    X, _, truth = curved(5000, 1)
    p, nearest = model.probabilities_and_nearest(X)
    assert rms(p[:, 1], truth) < 0.035
    assert len(model.prototype_labels_) < 16, "it starts with 16, and drops the idle ones"
    sure = p.max(axis=1) > 0.9
    assert np.array_equal(model.prototype_labels_[nearest[sure]], p[sure].argmax(axis=1))


def test_shares_teach_more_than_labels():
    (X, y, truth), (new, _, wanted) = curved(300, 0), curved(2000, 1)
    shares = np.column_stack([1 - truth, truth])
    by_shares = SoftGMLVQ(0).fit(X, y, np.full(300, 3), shares=shares).predict_proba(new)
    by_labels = SoftGMLVQ(0).fit(X, y).predict_proba(new)
    assert rms(by_shares[:, 1], wanted) < 0.7 * rms(by_labels[:, 1], wanted)


def test_wild_values_units_and_useless_columns_do_no_harm():
    (X, y, _), (new, _, truth) = curved(3000, 0), curved(2000, 1)
    X[:10, 0], X[10:20, 1] = -9999, 1e200

    def spoil(rows):
        idle = np.tile([7.0, np.nan], (len(rows), 1))
        return np.column_stack([rows * [1e-30, 1e30, 1] + [0, 0, 1e9], idle])

    fitted = SoftGMLVQ(0).fit(spoil(X), y)
    assert rms(fitted.predict_proba(spoil(new))[:, 1], truth) < 0.06
    assert np.isfinite(fitted.predict_proba(np.full((2, 5), [[1e308], [np.nan]]))).all()
    fitted.check_fitted_arrays()


def test_many_classes_of_two_rows():
    rng = np.random.default_rng(0)
    centres, y = 3 * rng.normal(size=(40, 12)), np.repeat(np.arange(40), 2)
    fitted = SoftGMLVQ(0).fit(centres[y] + rng.normal(size=(80, 12)) / 2, y)
    assert np.mean(fitted.predict(centres) == np.arange(40)) > 0.9


def test_three_features_are_found_among_hundreds_of_noise():
    X, y, truth = curved(4000, 0)
    X = np.hstack([np.random.default_rng(0).normal(size=(4000, 300)), X])
    fitted = SoftGMLVQ(0).fit(X[:2000], y[:2000])
    assert rms(fitted.predict_proba(X[2000:])[:, 1], truth[2000:]) < 0.07
    fitted.check_fitted_arrays()


def test_a_missing_feature_is_averaged_over(model):
    X = curved(400, 1)[0]
    first = 0.8 * X[:, 2:] + 0.6 * np.random.default_rng(0).normal(size=4000)
    truth = expit(2 * first + 1.5 * X[:, 1:2] ** 2 - 1.5).mean(axis=1)
    X[:, 0] = np.nan
    assert rms(model.predict_proba(X)[:, 1], truth) < 0.045


def test_rows_with_gaps_train():
    (X, y, _), (new, _, truth) = curved(3000, 0), curved(2000, 1)
    X[np.arange(3000), np.arange(3000) % 3] = np.nan
    assert rms(SoftGMLVQ(0).fit(X, y).predict_proba(new)[:, 1], truth) < 0.1


def test_conditional_means_match_the_covariance_formula():
    rng = np.random.default_rng(0)
    roots, means, shares = rng.normal(size=(2, 4, 4)), rng.normal(size=(2, 4)), np.array([0.3, 0.7])
    covariances = roots @ roots.mT + np.eye(4)
    row = np.array([[np.nan, 0.5, np.nan, -1.0]])
    weights, parts = [], []
    for share, mean, covariance in zip(shares, means, covariances, strict=True):
        known = covariance[1::2, 1::2]
        weights.append(share * multivariate_normal(mean[1::2], known).pdf(row[0, 1::2]))
        shift = np.linalg.solve(known, row[0, 1::2] - mean[1::2])
        parts.append(mean[::2] + covariance[::2, 1::2] @ shift)
    found = Mixture(shares, means, np.linalg.inv(covariances)).fill(row)
    np.testing.assert_allclose(found[0, ::2], np.average(parts, axis=0, weights=weights), 1e-6)


def test_groups_stay_in_one_fold():
    groups = np.arange(60) // 3
    folds = deal_folds(np.eye(2)[groups % 2], groups, np.random.default_rng(0))
    assert np.ptp(folds.reshape(20, 3), axis=1).max() == 0
    assert np.bincount(2 * folds + groups % 2).tolist() == [6] * 10


def test_block_cost_is_the_loss_of_the_predictions_with_its_gradient(model):
    X, y, _ = curved(200, 2)
    X[::3, 0], X[::5, 1] = np.nan, np.nan
    weights, start = np.linspace(1, 3, 200), model.maps_.ravel()

    def loss(parameters):
        moved = copy.copy(model)
        moved.maps_ = parameters.reshape(model.maps_.shape)
        return log_loss(y, moved.predict_proba(X), sample_weight=weights, normalize=False)

    cost, gradient = model.block_cost(start, X, np.eye(2)[y], weights)
    assert cost == pytest.approx(loss(start), rel=1e-5)
    for step in 1e-3 * np.random.default_rng(0).normal(size=(5, len(start))):
        change = (loss(start + step) - loss(start - step)) / 2
        assert gradient @ step == pytest.approx(change, rel=0.01, abs=1e-4)
    assert model.block_cost(start, X[:0], np.empty((0, 2)))[0] == 0


def test_refining_comes_closer_to_the_truth_in_few_passes(model):
    (X, y, _), (new, _, truth) = curved(60_000, 3), curved(5000, 1)
    passes = []

    def evaluate(parameters):
        passes.append(parameters)
        return model.block_cost(parameters, X, np.eye(2)[y])

    refined = copy.copy(model).refine(evaluate, len(y))
    assert len(passes) <= 12
    before, after = (rms(m.predict_proba(new)[:, 1], truth) for m in (model, refined))
    assert after < 0.6 * before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shares": np.full((4, 2), 50)}, "sum to 1, but row 0"),
        ({"shares": np.full((4, 2), np.nan)}, "sum to 1"),
        ({"shares": np.full((3, 2), 0.5)}, "shares has shape"),
        ({"sample_weight": [1, 1, 1, -1]}, "every sample_weight"),
        ({"groups": [1]}, "groups has shape"),
        ({"privileged": np.ones((3, 1))}, "privileged has 3 rows"),
        ({"privileged": np.full((4, 1), np.inf)}, "privileged contains infinity"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        TaughtGMLVQ().fit(np.eye(4), [0, 1, 0, 1], **options)


def test_a_gap_is_averaged_over_the_weighted_rows():
    """Knowing nothing but noise, the model must give the classes' weighted shares."""
    rng = np.random.default_rng(0)
    y = np.arange(2000) % 2
    X = np.column_stack([rng.normal(4 * y), rng.normal(size=len(y))])
    fitted = SoftGMLVQ(random_state=0).fit(X, y, sample_weight=0.5 + y)
    gappy = np.column_stack([np.full(100, np.nan), X[:100, 1]])
    assert fitted.predict_proba(gappy)[:, 1].mean() == pytest.approx(0.75, abs=0.05)


def test_a_masked_value_is_missing():
    X, y, _ = curved(60, 0)
    hidden = np.random.default_rng(0).random(X.shape) < 0.1
    masked, gappy = np.ma.array(np.where(hidden, 99, X), mask=hidden), np.where(hidden, np.nan, X)

    def probabilities(rows):
        model = TaughtGMLVQ(random_state=0).fit(rows[:, 1:], y, privileged=rows[:, :1])
        assert model.teaching_ != "none"
        return model.predict_proba(rows[:, 1:])

    np.testing.assert_array_equal(probabilities(masked), probabilities(gappy))
    with pytest.raises(ValueError, match="y has masked labels"):
        SoftGMLVQ().fit(X, np.ma.array(y, mask=hidden[:, 0]))
    with pytest.raises(ValueError, match="every sample_weight"):
        SoftGMLVQ().fit(X, y, np.ma.array(np.ones(60), mask=hidden[:, 0]))


def test_every_damaged_array_is_refused(model):
    model.check_fitted_arrays()
    arrays = {name: a for name, a in vars(model).items() if isinstance(a, np.ndarray)}
    del arrays["classes_"]
    damage = [("owners_", model.owners_ + 1), ("owners_", model.owners_[::-1])]
    damage += [("mixture_precisions_", -model.mixture_precisions_), ("classes_", np.arange(3))]
    for name, a in arrays.items():
        damage += [(name, bad) for bad in (None, a[1:], a[None], a * np.nan, a.astype("f"))]
    for name, value in damage:
        damaged = copy.copy(model)
        setattr(damaged, name, value)
        with pytest.raises(ValueError, match="SoftGMLVQ: "):
            damaged.check_fitted_arrays()


def test_a_saved_model_predicts_the_same(model, tmp_path):
    X = curved(100, 1)[0]
    X[::2, 1] = np.nan
    save_model(model, tmp_path / "model")
    assert np.array_equal(load_model(tmp_path / "model").predict_proba(X), model.predict_proba(X))


def test_a_row_gets_the_same_probabilities_alone_as_among_others(model):
    X = curved(300, 1)[0]
    X[np.random.default_rng(0).random(X.shape) < 0.3] = np.nan
    alone = np.vstack([model.predict_proba(row[None]) for row in X])
    assert np.array_equal(alone, model.predict_proba(X))


def test_prediction_matches_the_formula_averaged_over_the_completions(model):
    X = curved(200, 1)[0]
    X[np.random.default_rng(0).random(X.shape) < 0.3] = np.nan
    centre, width, gain, shift = model.scaling_
    scaled = gain * np.arcsinh((X - centre) / width) + shift

    def formula(rows):
        z = rows @ model.projection_[:-1] + model.projection_[-1]
        along = np.einsum("jkd,...d->...jk", model.maps_, z)
        masses = softmax(along[..., 0] - (along[..., 1:] ** 2).sum(axis=-1) / 2, axis=-1)
        return masses[..., model.owners_ == 1].sum(axis=-1)

    expected = formula(scaled)
    mixture = Mixture(model.mixture_shares_, model.mixture_means_, model.mixture_precisions_)
    for rows, completed, weights in mixture.completions(scaled):
        expected[rows] = (formula(completed) * weights).sum(axis=1)
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], expected, atol=1e-5)


def test_draws_for_gaps_have_the_mixtures_own_moments():
    rng = np.random.default_rng(0)
    roots = rng.normal(size=(3, 4, 4))
    mixture = Mixture(
        np.array([0.2, 0.3, 0.5]), rng.normal(size=(3, 4)), roots @ roots.mT + np.eye(4)
    )
    whole = mixture.sample(100_000, rng)
    filled = mixture.fill(np.where(rng.random(whole.shape) < 0.5, np.nan, whole), rng)
    np.testing.assert_allclose(np.cov(filled.T), np.cov(whole.T), atol=0.02)


def test_a_saved_model_predicts_without_importing_numba(model, tmp_path):
    save_model(model, tmp_path / "model")
    model.predict(rows := [[0, np.nan, 1]])  # which compiles, if nothing has yet
    code = (
        "import sys, lupi_core, lupi_core.suggestion; from numpy import nan; "
        f"lupi_core.load_model('model').predict({rows}); sys.exit('numba' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=tmp_path)


def test_without_useful_spectra_the_taught_model_is_the_plain_one():
    X, y, _ = curved(1000, 0)
    plain = SoftGMLVQ(0).fit(X[:40], y[:40])
    y[40:] = -1
    for privileged in None, np.random.default_rng(5).normal(size=(1000, 4)), X * np.nan:
        fitted = TaughtGMLVQ(-1, 0).fit(X, y, privileged=privileged)
        assert fitted.teaching_ == "none"
        assert np.array_equal(fitted.maps_, plain.maps_)


def test_only_columns_that_depend_on_the_features_are_related():
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(2, 500, 3))
    privileged = np.column_stack([noise + X**2 * [1, 0, 0] + X * [0, 1, 0], np.ones(500)])
    assert related_columns(X, privileged).tolist() == [True, True, False, False]


def test_incomplete_spectra_teach_real_active_galaxies(shared):
    table = pd.read_parquet(shared / "data/others/agn_eboss.parquet").sample(6000, random_state=0)
    X, y = table[["u_g", "g_r", "r_i", "i_z"]].to_numpy(), (table.label == "AGN").to_numpy(int)
    spectra = table[["redshift", "O3_Hb", "O2_Hb", "sigma_o3"]].to_numpy(copy=True)[:3000]
    spectra[np.arange(3000), np.arange(3000) % 4] = np.nan
    few = np.where(np.arange(3000) < 30, y[:3000], -1)
    fits = [TaughtGMLVQ(-1, 0).fit(X[:3000], few, privileged=given) for given in (None, spectra)]
    without, taught = (log_loss(y[3000:], fitted.predict_proba(X[3000:])) for fitted in fits)
    assert fits[1].teaching_ == "distillation"
    assert taught < 0.95 * without


def test_with_ample_labels_a_teacher_that_knows_no_more_is_ignored(model):
    X, y, _ = curved(3000, 0)
    fitted = TaughtGMLVQ(random_state=0).fit(X, y, privileged=X[:, :1] + X[::-1, 1:2])
    assert fitted.teaching_ == "none"
    assert np.array_equal(fitted.maps_, model.maps_)
