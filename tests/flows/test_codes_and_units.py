"""Codes for "not measured", and units, from training to prediction. All rows are simulated."""

import logging

import numpy as np
import pandas as pd
import pytest
from astropy.table import Table

import lupi
from lupi import LupiError
from lupi_catalogs.recipe.codes import standing_apart
from lupi_catalogs.recipe.units import factor_between

QUICK = {"model": "knn", "tune": False, "folds": 2}
RNG = np.random.default_rng(0)


def galaxies(n=200, seed=0):
    rng = np.random.default_rng(seed)
    kind, r = rng.integers(2, size=n), rng.uniform(17, 21, n)
    colour, flux = rng.normal(0.5 + 0.4 * kind, 0.1), rng.normal(20 + 20 * kind, 4)
    visits = rng.integers(60, 140, n)
    return pd.DataFrame({"g": r + colour, "r": r, "flux": flux, "visits": visits, "kind": kind})


@pytest.fixture(scope="module")
def model():
    table = Table.from_pandas(galaxies(), units={"flux": "uJy"})
    define = {"g_r": "g - r", "depth": "log10(visits)", "log_flux": "log10(flux)"}
    return lupi.train(table, "kind", [*define, "flux"], define=define, folds=2).model


@pytest.mark.parametrize(
    ("real", "code", "count", "is_code"),
    [
        (RNG.normal(22, 2, 2000), 99, 1, True),
        (RNG.normal(22, 2, 200), -99.99, 5000, True),
        (RNG.normal(22, 2, 200).astype("f4"), np.float32(99.999), 5, True),
        (np.append(RNG.normal(22, 2, 2000), [-9000, 85, 9000]), 99, 9, True),
        (RNG.lognormal(5, 1, 2000), -99, 1, True),
        (RNG.uniform(0, 3, 2000), -1, 20, True),
        (RNG.integers(0, 50, 2000), 99, 200, True),
        (RNG.integers(0, 2, 50), -99, 1, True),
        (RNG.integers(0, 2, 50), -1, 25, False),
        (RNG.normal(0.3, 0.4, 2000).round(1), -1, 3, False),
        (RNG.integers(0, 60, 200), 99, 1, False),
        (RNG.lognormal(2, 1, 5000).round(), 99, 2, False),
        (RNG.integers(90, 99, 200), 99, 30, False),
        (RNG.normal(0, 300, 2000).round(), -99, 4, False),
        (RNG.normal(-10.5, 0.7, 2000).round(2), -9.99, 12, False),
        (np.array([6, 15, 16, 42, 52, 62, 88, 90, 92, 95] * 20), 99, 20, False),
        (np.zeros(50), 99, 50, False),
    ],
)
def test_a_code_is_a_value_that_stands_apart(real, code, count, is_code):
    codes = standing_apart(np.append(real, [code] * count).astype(float))
    assert np.isclose(codes, code, rtol=1e-7).any() == is_code


def test_codes_are_said_once_and_kept_in_the_recipe(caplog):
    table = galaxies().astype({"kind": str})
    table.loc[:9, "g"], table.loc[10:14, "kind"], table.loc[20:22, "visits"] = 99, "-99", 99
    with caplog.at_level(logging.INFO):
        found = lupi.train(table, "kind", ["g_r", "visits"], define={"g_r": "g - r"}, **QUICK)
    assert found.model.classes == [0, 1] and len(found.heldout) == 185
    (said,) = [message for message in caplog.messages if "99" in message]
    assert "g is 99 in 10 rows" in said and "kind is -99 in 5 rows" in said and "visits" not in said
    assert found.model.recipe.cleaning.columns["g"].found == {"99": 10}


def test_a_range_says_that_a_value_is_real():
    table = galaxies().assign(g=lambda t: t.g.where(t.index > 9, 99))
    assert len(lupi.train(table, "kind", ["g"], ranges={"g": (0, 100)}, **QUICK).heldout) == 200


@pytest.mark.parametrize("test", ["g > 90", "g = 99", "G IN (-99, 99)"])
def test_an_expression_that_tests_for_a_code_sees_it(test):
    table = galaxies().assign(g=lambda t: t.g.where(t.index > 9, 99))
    define = {"limited": f"CASE WHEN {test} THEN 22 ELSE g END"}
    assert len(lupi.train(table, "kind", ["limited"], define=define, **QUICK).heldout) == 200


@pytest.mark.parametrize(
    "define",
    [{}, {"g": "G2", "r": "R2", "visits": "N"}, {"g_r": "G2 - R2", "depth": "log10(N)"}],
)
def test_a_code_that_training_never_met_is_missing_and_a_count_is_not(model, define):
    table = galaxies(4, 1).assign(g=[99, 19, -999, 19.0], r=[99, 18, 18, 18.0], visits=99.0)
    if define:
        table = table.rename(columns={"g": "G2", "r": "R2", "visits": "N"})
    assert lupi.predict(model, table, define=define).missing.tolist() == [1, 0, 1, 0]
    assert lupi.predict(model, table[:1], define=define).missing.tolist() == [1]


def in_unit(table, unit, factor, name="flux"):
    scaled = table.drop(columns="flux").assign(**{name: table.flux * factor})
    return Table.from_pandas(scaled, units={name: unit})


@pytest.mark.parametrize(
    ("unit", "factor", "name", "define"),
    [
        ("mJy", 1e-3, "flux", {}),
        ("mJy", 1e-3, "F", {"flux": "F"}),
        ("mJy", 1e-3, "flux", {"flux": "flux * 1000"}),
        ("mJy", 1e-3, "flux", {"log_flux": "log10(flux * 1000)"}),
        ("mJy", 1e-3, "flux", {"log_flux": "log10(flux)"}),
        ("count", 2, "flux", {"flux": "flux / 2"}),
    ],
)
def test_a_unit_is_converted_exactly_once(model, unit, factor, name, define):
    table = galaxies(30, 1)
    found = lupi.predict(model, in_unit(table, unit, factor, name), define=define)
    np.testing.assert_allclose(found["p_1"], lupi.predict(model, table).p_1, rtol=1e-5)


def test_the_filter_and_the_kept_columns_are_in_the_tables_own_unit(model):
    table = in_unit(galaxies(30, 1), "mJy", 1e-3)
    found = lupi.predict(model, table, keep=["flux"], where="flux > 0.03")
    assert list(found["flux"]) == list(table["flux"][table["flux"] > 0.03])
    assert found["flux"].unit == "mJy"


def test_a_unit_that_cannot_be_converted_is_refused_by_name(model):
    with pytest.raises(LupiError, match=r"flux is in km / s, but .* flux in uJy"):
        lupi.predict(model, in_unit(galaxies(5), "km/s", 1))


@pytest.mark.parametrize(
    ("unit", "wanted", "factor"),
    [
        ("nanomaggies", "uJy", 3.631),
        ("MJy", "mJy", 1e9),
        ("Degrees", "arcsec", 3600),
        ("10-3W/m2", "erg / (s cm2)", 1),
        ("mmag", "mag", 1e-3),
        ("mag(AB)", "uJy", None),
        ("dex(Msun)", "Msun", None),
        ("furlongs", "m", None),
    ],
)
def test_units_as_tables_spell_them(unit, wanted, factor):
    assert factor_between(unit, wanted) == (factor and pytest.approx(factor))


def test_no_range_of_sdss_applies_to_another_table():
    table = galaxies().assign(v_disp=lambda t: 30 * t.flux + 400)
    assert len(lupi.train(table, "kind", ["v_disp"], **QUICK).heldout) == 200


@pytest.mark.parametrize(("options", "warns"), [({"folds": 2}, False), (QUICK, True)])
def test_wild_values_draw_a_warning_only_for_a_method_that_minds(options, warns, caplog):
    table = galaxies(60).assign(flux=lambda t: t.flux.where(t.index > 1, 5000 + t.flux))
    lupi.train(table, "kind", ["flux", "r"], **options)
    assert ("far from the rest" in caplog.text) == warns
