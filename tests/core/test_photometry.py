"""The default model on simulated photometry, and on gaps that tell of the class."""

import copy
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import norm
from sklearn.metrics import log_loss

from lupi_core import SoftGMLVQ, TaughtGMLVQ, load_model, save_model
from lupi_core.inputs import Inputs
from lupi_core.soft.encoder import Encoder

# Each class has one spectrum, at one of 40 brightnesses, so the true probabilities are a sum.
SPECTRA = np.array([[0.5, 0.8, 1.0, 1.1], [0.35, 0.65, 1.0, 1.25]])
TRUE_FLUXES = SPECTRA[:, None] * np.geomspace(1, 4, 40)[:, None]


def observed(n, noise, seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n)
    errors = noise * rng.uniform(0.8, 1.25, (n, 4))
    fluxes = rng.normal(TRUE_FLUXES[y, rng.integers(40, size=n)], errors)
    return Inputs.of_bands(fluxes, errors), y


def best_loss(rows, y):
    logs = norm.logpdf(rows.fluxes[:, None, None], TRUE_FLUXES, rows.errors[:, None, None])
    return log_loss(y, softmax(np.nansum(logs, axis=3), axis=(1, 2)).sum(axis=2).clip(0, 1))


@pytest.fixture(scope="module")
def model():
    return SoftGMLVQ(0).fit(*observed(3000, 0.1, 0))


@pytest.mark.parametrize("noise", [0.1, 0.25, 0.6])
def test_one_model_is_near_the_best_possible_at_every_depth(model, noise):
    rows, y = observed(8000, noise, 1)
    p = model.predict_proba(rows)
    assert log_loss(y, p) < best_loss(rows, y) + 0.025
    assert np.mean(1 - p.max(axis=1)) == pytest.approx(np.mean(p.argmax(axis=1) != y), abs=0.02)


@pytest.mark.parametrize("band", range(4))
def test_an_unobserved_band_costs_only_what_it_knew(model, band):
    rows, y = observed(4000, 0.1, 1)
    rows = Inputs.of_bands(np.where(np.arange(4) == band, np.nan, rows.fluxes), rows.errors)
    assert rows.gaps.sum(axis=1).max() == 1
    assert log_loss(y, model.predict_proba(rows)) < best_loss(rows, y) + 0.04


def test_zero_points_and_the_order_of_rows_do_not_matter():
    (rows, y), (new, _) = observed(800, 0.1, 0), observed(500, 0.3, 1)
    plain = SoftGMLVQ(0).fit(rows, y).predict_proba(new)
    assert np.array_equal(SoftGMLVQ(0).fit(rows[::-1], y[::-1]).predict_proba(new), plain)

    def rescaled(some):
        units = np.array([1e-29, 1e-3, 1, 1e9])
        return Inputs.of_bands(some.fluxes * units, some.errors * units)

    other = SoftGMLVQ(0).fit(rescaled(rows), y).predict_proba(rescaled(new))
    assert np.abs(other - plain).mean() < 0.03


def test_bands_need_no_errors():
    (rows, y), (new, truth) = observed(1500, 0.25, 0), observed(4000, 0.25, 1)
    assert (rows.fluxes < 0).any()
    bare, later = (Inputs.of_bands(some.fluxes, some.errors * np.nan) for some in (rows, new))
    p = SoftGMLVQ(0).fit(bare, y).predict_proba(later)
    assert log_loss(truth, p) < best_loss(new, truth) + 0.025


def test_a_row_is_judged_alone_and_alike_after_saving(model, tmp_path):
    rows = observed(50, 0.5, 1)[0]
    save_model(model, tmp_path / "model")
    alone = load_model(tmp_path / "model").predict_proba(rows[7:8])
    np.testing.assert_allclose(alone, model.predict_proba(rows)[7:8], rtol=1e-5)
    with pytest.raises(ValueError, match="fluxes of 4 bands, but X has 0"):
        model.predict_proba(rows.values)


def test_a_damaged_encoder_is_refused(model):
    photometry, damaged = model.encoder_.photometry, copy.copy(model)
    for name, values in vars(photometry).items():
        for bad in None, values[1:], values * np.nan:
            with pytest.raises(ValueError, match="Photometry: "):
                replace(photometry, **{name: bad}).check_fitted_arrays()
    for damaged.encoder_ in None, Encoder(), Encoder(photometry, np.array([4])):
        with pytest.raises(ValueError, match=r"SoftGMLVQ: |Encoder: "):
            damaged.check_fitted_arrays()


def test_moving_the_shown_values_moves_the_fluxes():
    rows, step = observed(20, 0.01, 0)[0], np.array([0.3, -0.1, 0.2, 0.05])
    moved = rows.moved(step)
    np.testing.assert_allclose(Inputs.of_bands(moved.fluxes, rows.errors), rows.values + step)


def test_refining_keeps_the_model_right_for_shallow_rows(model):
    (rows, y), (new, truth) = observed(20_000, 0.1, 2), observed(8000, 0.5, 1)
    refined = copy.copy(model).refine(lambda at: model.block_cost(at, rows, np.eye(2)[y]), len(y))
    assert not np.array_equal(refined.maps_, model.maps_)
    assert log_loss(truth, refined.predict_proba(new)) < best_loss(new, truth) + 0.02
    assert model.block_cost(model.maps_.ravel(), rows[:0], np.empty((0, 2)))[0] == 0


def test_a_taught_model_takes_bands():
    (rows, y), (new, truth) = observed(600, 0.1, 0), observed(2000, 0.3, 1)
    spectra = np.random.default_rng(0).normal(y, 0.2)
    taught = TaughtGMLVQ(-1, 0).fit(rows, np.where(np.arange(600) < 20, y, -1), privileged=spectra)
    assert taught.teaching_ != "none"
    assert log_loss(truth, taught.predict_proba(new)) < best_loss(new, truth) + 0.06


def dropouts(n, seed):
    """Classes that differ only in that the first feature drops out for one of them."""
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(n, 3)), rng.integers(2, size=n)
    X[rng.random(n) < np.where(y, 0.985, 0.015), 0] = np.nan
    return X, y


@pytest.mark.parametrize("n_labels", [40, 2000])
def test_a_gap_that_tells_is_learned(n_labels):
    fitted, (X, y) = SoftGMLVQ(0).fit(*dropouts(n_labels, 0)), dropouts(4000, 1)
    assert np.mean(fitted.predict(X) != y) < 0.03


def test_an_unobserved_band_can_tell_too():
    def rows(seed):
        X, y = dropouts(1000, seed)
        return Inputs.of_bands(10 + X, np.ones_like(X)), y

    X, y = rows(1)
    assert np.mean(SoftGMLVQ(0).fit(*rows(0)).predict(X) != y) < 0.03


@pytest.mark.parametrize("n_rows", [30, 1500])
def test_gaps_that_are_random_or_follow_another_feature_are_not_flagged(n_rows):
    flagged = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(n_rows, 4))
        y = X[:, 0] + X[:, 1] ** 2 + X[:, 2] + rng.normal(size=n_rows) > 1
        X[rng.random(n_rows) < 0.3, 1] = np.nan
        X[rng.random(n_rows) < norm.cdf(X[:, 0] - 1), 2] = np.nan
        flagged += len(Encoder.of(Inputs(X), np.eye(2)[y.astype(int)]).flagged)
    assert flagged <= 1
