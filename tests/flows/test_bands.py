"""Bands and their errors, from a table's columns to its labels. All rows are simulated."""

import numpy as np
import pandas as pd
import pytest
from astropy.table import Table

import lupi
from lupi import LupiError

BANDS = {band: f"{band}_err" for band in "ugri"}
SPECTRA = np.array([[0.5, 0.8, 1.0, 1.1], [0.05, 0.65, 1.0, 1.25]])
POGSON = 2.5 / np.log(10)


def fluxes(n, noise, seed):
    rng = np.random.default_rng(seed)
    kind, errors = rng.integers(2, size=n), noise * rng.uniform(0.8, 1.25, (n, 4))
    measured = rng.normal(SPECTRA[kind] * rng.uniform(1, 4, (n, 1)), errors)
    columns = [*BANDS, *BANDS.values()]
    return pd.DataFrame(np.hstack([measured, errors]), columns=columns).assign(kind=kind)


def magnitudes(table):
    """As RAIL writes them: 99 for an undetected band, with its limit in the error's column."""
    table = table.copy()
    for band, error in BANDS.items():
        flux, sigma = table[band].abs(), table[error]
        seen = table[band] > sigma
        table[error] = np.where(seen, POGSON * sigma / flux, 23.9 - 2.5 * np.log10(sigma))
        table[band] = np.where(seen, 23.9 - 2.5 * np.log10(flux), 99)
    return table


def with_units(table, **units):
    return Table.from_pandas(table, units=units)


def p_of(model, table, **options):
    return np.asarray(lupi.predict(model, table, **options)["p_1"])


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    table = magnitudes(fluxes(400, 0.1, 0))
    table = table.assign(stored=(table.g - table.r).round(3), snr=POGSON / table.i_err)
    table["radius"] = np.random.default_rng(0).normal(size=400)
    options = {"features": ["stored", "made", "r", "snr", "radius"], "define": {"made": "r - i"}}
    out = tmp_path_factory.mktemp("bands")
    return lupi.train(table, label="kind", mags=BANDS, folds=2, out=out, **options)


@pytest.fixture(scope="module")
def of_fluxes():
    table = with_units(fluxes(400, 0.1, 0), **dict.fromkeys(BANDS, "uJy"))
    return lupi.train(table, label="kind", fluxes=BANDS, folds=2).model


def test_features_that_repeat_the_bands_are_left_out(trained):
    assert trained.model.features == [*BANDS, *BANDS.values(), "radius"]


def test_a_model_is_shown_in_magnitudes_and_colours(trained):
    names, portrait = trained.model.recipe.input_names, trained.model.portrait
    assert names == ["r", "u - g", "g - r", "r - i", "radius"]
    assert names[np.argmax(portrait.relevances)] == "u - g"
    largest = max((each for each in portrait.prototypes if each.code == 0), key=lambda p: p.rows)
    assert largest.typical[1] == pytest.approx(2.5 * np.log10(0.8 / 0.5), abs=0.15)
    assert 22 < largest.typical[0] < 24


@pytest.mark.parametrize("noise", [0.1, 0.4, 0.8])
def test_the_probabilities_imply_the_true_error_at_any_depth(trained, noise):
    table = magnitudes(fluxes(4000, noise, 1)).assign(radius=0.0)
    p = p_of(trained.model, table)
    error = np.mean((p > 0.5) != table.kind)
    assert np.minimum(p, 1 - p).mean() == pytest.approx(error, abs=0.06)  # from 400 labels
    np.testing.assert_allclose(trained.model.predict_proba(table)[:, 1], p, rtol=1e-6)


def test_an_undetected_band_is_a_limit_and_an_unobserved_one_is_unknown(trained):
    row = {"g": 23.0, "r": 22.7, "i": 22.53, "g_err": 0.1, "r_err": 0.1, "i_err": 0.1, "radius": 0}
    u = [(99, 26.4), (np.inf, 26.4), (np.nan, 26.4), (-99, -99), (-99, 26.4), (99, 99), (99, 22)]
    table = pd.DataFrame(u, columns=["u", "u_err"]).assign(**row)
    found = lupi.predict(trained.model, table)
    assert found.missing.tolist() == [0, 0, 0, 1, 1, 1, 0]
    assert found.p_1[:3].min() > 0.97
    assert found.p_1[3:].between(0.1, 0.9).all()  # a shallow limit says little
    raw = table.rename(columns={"u": "u_raw"}).assign(u_raw=lambda t: t.u_raw + 0.0)
    dereddened = p_of(trained.model, raw, define={"u": "u_raw - 0.1"})
    np.testing.assert_allclose(dereddened[:4], found.p_1[:4])


def test_a_row_with_too_few_bands_is_unusable(of_fluxes):
    table = fluxes(2, 0.1, 1).assign(g=[-99, -0.2], r=[-99, -0.1], i=[np.nan, 0.0])
    found = lupi.predict(of_fluxes, table)
    assert found.reason.tolist() == ["no valid g", ""] and found.missing.tolist() == [3, 0]


def test_an_error_can_come_from_an_inverse_variance(of_fluxes):
    table = fluxes(50, 0.3, 1)
    weighted = table.assign(ivar=np.where(table.index < 5, 0, table.u_err**-2))
    found = p_of(of_fluxes, weighted.drop(columns="u_err"), define={"u_err": "1 / sqrt(ivar)"})
    table.loc[:4, "u"] = np.nan
    np.testing.assert_allclose(found, p_of(of_fluxes, table), rtol=1e-5)


@pytest.mark.parametrize("stated", [[*BANDS], [*BANDS, *BANDS.values()]])
def test_fluxes_and_their_errors_follow_a_change_of_unit(of_fluxes, stated):
    table = fluxes(50, 0.3, 1)
    table.loc[0, "u"] = -99
    nano = table.where(table == -99, table * 1000)
    in_training_units = with_units(nano, **dict.fromkeys(stated, "nJy"))
    np.testing.assert_allclose(
        p_of(of_fluxes, in_training_units), p_of(of_fluxes, table), rtol=1e-5
    )


def test_missing_errors_are_refused_unless_the_user_says_that_there_are_none(of_fluxes):
    table = fluxes(500, 0.1, 1)
    with pytest.raises(LupiError, match=r"needs u_err.*u_err=NULL"):
        lupi.predict(of_fluxes, table.drop(columns="u_err"))
    found = p_of(of_fluxes, table.drop(columns="u_err"), define={"u_err": "NULL"})
    assert np.abs(found - p_of(of_fluxes, table)).mean() < 0.01


def test_bands_need_no_errors_and_an_empty_one_is_left_out():
    table = magnitudes(fluxes(300, 0.1, 0)).assign(z=np.nan)
    model = lupi.train(table, label="kind", mags=[*BANDS, "z"], folds=2).model
    new = magnitudes(fluxes(500, 0.1, 1))
    found = lupi.predict(model, new[[*BANDS]])
    assert not found.missing.any() and np.mean(found.label != new.kind) < 0.06


def test_a_method_of_the_papers_takes_bands():
    table = magnitudes(fluxes(300, 0.1, 0))
    result = lupi.train(table, label="kind", mags=BANDS, model="knn", tune=False, folds=2)
    assert len(result.heldout) == 300 and np.mean(result.heldout.label != table.kind) < 0.12


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({"mags": BANDS, "fluxes": BANDS}, "not both"),
        ({"mags": {"u": "g", "g": None}}, "both a band and an error"),
        ({"mags": {"u": "u_error"}}, "did you mean u_err"),
        ({"mags": BANDS, "privileged": ["u"]}, "cannot be both"),
        ({}, "--mags, --fluxes or --features"),
    ],
)
def test_mistaken_bands_are_refused(roles, message):
    with pytest.raises(LupiError, match=message):
        lupi.train(fluxes(30, 0.1, 0), label="kind", **roles)
