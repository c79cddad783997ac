"""The regressor and its densities. All rows are simulated."""

import numpy as np
import pytest
from scipy import stats
from scipy.integrate import cumulative_trapezoid, trapezoid
from scipy.special import softmax
from sklearn.utils.estimator_checks import parametrize_with_checks

from lupi_core import Densities, GMLVQRegressor, ModelFileError, load_model, save_model
from lupi_core.evaluation.estimates import Estimates
from lupi_core.evaluation.intervals import over_rows
from lupi_core.inputs import Inputs
from lupi_core.protocol.dataset import Dataset
from lupi_core.regression import kernels, training


def curved(n, seed):
    """Rows, their values, and the true median and width."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n, 3))
    centre, width = np.sin(1.5 * X[:, 0]) + X[:, 1], 0.1 * np.exp(X[:, 0] / 2)
    return X, rng.normal(centre, width), centre, width


def covered(densities, y, level):
    return np.mean(np.abs(2 * densities.cdf(y[:, None]) - 1) < level)


@pytest.fixture(scope="module")
def model():
    return GMLVQRegressor(0).fit(*curved(1500, 0)[:2])


@parametrize_with_checks([GMLVQRegressor(random_state=0)])
def test_scikit_learn_checks(estimator, check, monkeypatch):
    monkeypatch.setattr(training, "FEWEST_STEPS", 400)
    monkeypatch.setattr(training, "MOST_STEPS", 400)
    check(estimator)


def test_the_kernel_matches_the_formula_and_its_finite_differences():
    rng = np.random.default_rng(0)
    maps, rows, y = rng.normal(0, 0.15, (5, 3, 4)), rng.normal(size=(150, 4)), rng.normal(size=150)

    def density(maps):
        line, width, score, *metric = np.einsum("pjk,ik->pij", maps, rows)
        shares = softmax(score - np.square(metric).sum(axis=0) / 2, axis=1)
        width = kernels.NARROWEST + np.exp(np.minimum(width, kernels.WIDEST_LOG))
        return (shares * stats.t.pdf(y[:, None], 6, line, width)).sum(axis=1)

    found, slopes = kernels.likelihood(*map(training.singles, (maps, rows, y)))
    assert found == pytest.approx(density(maps), rel=1e-3)
    step = 1e-5 * rng.normal(size=maps.shape)
    change = np.log(density(maps - step) / density(maps + step)).sum() / 2
    assert (slopes.T @ rows).ravel() @ step.ravel() == pytest.approx(change, rel=0.02)


def test_quantiles_modes_and_scores_match_integration_on_a_grid():
    rng = np.random.default_rng(1)
    parts = rng.uniform(-0.8, 1, (30, 4)), rng.uniform(0.05, 0.3, (30, 4))
    table = np.hstack([np.tile([1, 1, 0, 30], (30, 1)), *parts, rng.dirichlet([2] * 4, 30)])
    densities, grid, truth = Densities(table), np.linspace(0, 30, 30_001), rng.uniform(0.5, 2, 30)
    pdf = densities.pdf(grid)
    cdf = cumulative_trapezoid(pdf, grid, initial=0)
    assert cdf == pytest.approx(densities.cdf(grid), abs=1e-3)
    assert cdf[:, -1] == pytest.approx(1, abs=1e-3)
    levels = [0.025, 0.5, 0.84]
    expected = np.array([np.interp(levels, row, grid) for row in cdf])
    assert densities.quantiles(levels) == pytest.approx(expected, abs=3e-3)
    assert (densities.pdf(densities.peaks()[0][:, None])[:, 0] > 0.98 * pdf.max(axis=1)).all()
    assert trapezoid(densities.on_grid(grid[::1000]), grid[::1000]) == pytest.approx(1, 1e-4)
    held = Estimates(truth, expected[:, 1], table, scale=np.ones(30))
    crps = trapezoid((cdf - (grid >= truth[:, None])) ** 2, grid)
    assert held.score("crps") == pytest.approx(crps.mean(), rel=0.01)
    cde = trapezoid(pdf**2, grid) - 2 * densities.pdf(truth[:, None])[:, 0]
    assert held.score("cde_loss") == pytest.approx(cde.mean(), abs=0.01)


def test_the_scatter_is_the_usual_one_and_its_interval_covers():
    rng, hits = np.random.default_rng(0), 0
    for _ in range(200):
        errors = rng.normal(0.3, 2, 300)
        found = over_rows(Estimates(np.zeros(300), errors, scale=np.ones(300)), "scatter")
        assert found.mean == pytest.approx(stats.median_abs_deviation(errors, scale="normal"), 1e-3)
        hits += found.low < 2 < found.high
    assert 180 <= hits <= 198


def test_densities_are_near_the_true_ones(model):
    X, y, centre, width = curved(4000, 1)
    densities = model.predict_densities(X)
    best = stats.norm.logpdf(y, centre, width).mean()
    assert np.log(densities.pdf(y[:, None])).mean() > best - 0.25
    assert covered(densities, y, 0.68) == pytest.approx(0.68, abs=0.04)
    assert covered(densities, y, 0.95) == pytest.approx(0.95, abs=0.03)
    assert densities.peaks()[1].mean() < 0.05


def test_a_gap_widens_the_density_enough(model):
    X, y, *_ = curved(2000, 2)
    X[:, 1] = np.nan
    assert covered(model.predict_densities(X), y, 0.95) > 0.9
    assert covered(model.predict_densities(X), y, 0.68) == pytest.approx(0.68, abs=0.13)


def test_rival_peaks_are_flagged_and_zero_is_a_bound():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 800)
    y = np.abs(rng.normal(0, 0.1, 800)) + 2 * ((x > 0) & (rng.random(800) < 0.4))
    densities = GMLVQRegressor(0).fit(x[:, None], y).predict_densities([[-0.6], [0.6]])
    modes, rivals = densities.peaks()
    assert rivals.tolist() == [False, True]
    assert (modes < 0.2).all()
    assert densities.cdf([0, 1]) == pytest.approx(np.array([[0, 1], [0, 0.6]]), abs=0.12)
    assert densities.quantiles(1e-4).min() >= 0


def test_a_quantity_over_many_decades_is_learned():
    X, y, centre, _ = curved(1400, 3)
    found = GMLVQRegressor(0).fit(X[:400], 1e42 * 10 ** (y[:400] / 1.5)).predict(X[400:])
    assert np.median(np.abs(1.5 * (np.log10(found) - 42) - centre[400:])) < 0.08


def test_spectra_teach_a_few_labels_and_shuffled_ones_change_nothing():
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (1500, 4))
    Z = np.sin(2 * X[:, :1]) + X[:, 1:2] ** 2 + rng.normal(0, 0.3, (1500, 1))
    y = Z[:, 0] + rng.normal(0, 0.1, 1500)
    few = np.where(np.arange(500) < 30, y[:500], np.nan)
    taught, placebo = (
        GMLVQRegressor(0).fit(X[:500], few, privileged=z) for z in (Z[:500], Z[1000:])
    )
    alone = GMLVQRegressor(0).fit(X[:30], y[:30])
    assert taught.score(X[500:], y[500:]) > alone.score(X[500:], y[500:]) + 0.15
    assert covered(taught.predict_densities(X[500:]), y[500:], 0.68) == pytest.approx(0.68, abs=0.1)
    assert np.array_equal(placebo.predict(X), alone.predict(X))


def test_refining_on_more_rows_lowers_the_loss():
    X, y, *_ = curved(22_000, 4)
    small = GMLVQRegressor(0).fit(X[:200], y[:200])
    rows = Dataset(Inputs(X), np.zeros(len(y), int), X[:, :0], quantity=y)[2000:]
    refined = small.refined(lambda parameters: small.block_cost(parameters, rows), len(rows))
    before, after = (
        np.log(each.predict_densities(X[200:2000]).pdf(y[200:2000, None])).mean()
        for each in (small, refined)
    )
    assert after > before + 0.03


def test_a_saved_model_is_the_same_and_a_damaged_one_is_refused(model, tmp_path):
    X = curved(50, 5)[0]
    save_model(model, tmp_path / "a.lupi")
    damaged = load_model(tmp_path / "a.lupi")
    assert np.array_equal(damaged.predict(X), model.predict(X))
    damaged.maps_ = damaged.maps_[:2]
    with pytest.raises(ModelFileError, match="no metric"):
        save_model(damaged, tmp_path / "b.lupi")
        load_model(tmp_path / "b.lupi")
