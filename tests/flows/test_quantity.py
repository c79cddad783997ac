"""A quantity, from a table's column to its densities and reports. All rows are simulated."""

import h5py
import numpy as np
import pandas as pd
import pytest
from astropy.table import Table
from scipy.integrate import cumulative_trapezoid
from scipy.stats import median_abs_deviation
from sklearn.linear_model import LinearRegression

import lupi
from lupi import LupiError

BANDS = {band: f"{band}_err" for band in "gri"}
QUANTILES = [f"redshift_{name}" for name in ("p2p5", "p16", "p50", "p84", "p97p5")]


def galaxies(n, seed):
    rng = np.random.default_rng(seed)
    redshift = rng.gamma(4, 0.15, n)
    i = 21.5 + redshift + rng.normal(0, 0.7, n)
    mags = np.column_stack([i + 0.9 * redshift + np.sin(2 * redshift), i + 0.9 * redshift, i])
    errors = 0.02 * 10 ** (0.2 * (mags - 22))
    mags += rng.normal(0, np.hypot(errors, 0.05))
    table = pd.DataFrame(np.hstack([mags, errors]), columns=[*BANDS, *BANDS.values()])
    return table.assign(redshift=redshift, mass=10 + redshift + rng.normal(0, 0.1, n))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    out = tmp_path_factory.mktemp("quantity")
    return lupi.train(galaxies(600, 0), quantity="redshift", mags=BANDS, folds=2, out=out)


def test_the_scores_are_those_of_the_held_out_file(trained):
    held, scores = trained.heldout, trained.summary.model
    errors = (held.redshift_p50 - held.truth) / (1 + held.truth)
    assert scores.scatter == pytest.approx(median_abs_deviation(errors, scale="normal"), 1e-3)
    assert scores.outliers == pytest.approx((errors.abs() > 0.15).mean())
    inside = held.truth.between(held.redshift_p16, held.redshift_p84)
    assert scores.coverage_68 == pytest.approx(inside.mean(), abs=0.004)
    assert scores.scatter < 0.04
    page = trained.report.read_text()
    assert all(text in page for text in ("dz / (1 + z)", "CDE loss", "PIT", "bins of r"))
    assert "urity" not in page


def test_the_command_and_python_give_the_same_honest_quantiles(trained, cli, tmp_path):
    table = galaxies(2000, 1)
    table.loc[0, list(BANDS)] = np.nan
    table.to_parquet(tmp_path / "new.parquet")
    cli("predict", trained.folder, tmp_path / "new.parquet", "--out", tmp_path / "z.fits")
    found, written = lupi.predict(trained.model, table), Table.read(tmp_path / "z.fits")
    assert found.unusable.tolist() == [True] + [False] * 1999
    assert found.loc[0, QUANTILES].isna().all()
    found, truth = found[1:], table.redshift[1:]
    assert np.array_equal(written["redshift_mode"][1:], found.redshift_mode)
    assert (np.diff(found[QUANTILES].assign(zero=0)[["zero", *QUANTILES]]) > 0).all()
    inside = truth.between(found.redshift_p16, found.redshift_p84)
    assert inside.mean() == pytest.approx(0.68, abs=0.06)
    assert np.array_equal(trained.model.predict(table[1:]), found.redshift_p50)
    assert "scatter" in cli("inspect", trained.folder).stdout


def test_densities_agree_with_the_quantiles_and_the_file_with_the_array(trained, cli, tmp_path):
    table = galaxies(300, 1).assign(objid=2**60 + np.arange(300))
    table.loc[0, list(BANDS)] = np.nan
    table.to_parquet(source := tmp_path / "new.parquet")
    out = ("--out", tmp_path / "z.parquet", "--densities", tmp_path / "pz.hdf5")
    cli("predict", trained.folder, source, *out, "--where", "objid % 2 = 0")
    found = pd.read_parquet(out[1])
    with h5py.File(out[3]) as file:
        (grid,), heights = file["meta/xvals"][:], file["data/yvals"][:]
        assert file["meta/pdf_name"][0] == b"interp"
        assert file["ancil/object_id"][:].tolist() == table.objid[::2].tolist()
        assert np.array_equal(file["ancil/zmode"], found.redshift_mode, equal_nan=True)
    array = lupi.densities(trained.model, table, grid)[::2]
    assert heights == pytest.approx(array, nan_ok=True)
    assert grid[0] == 0 and np.isnan(array[0]).all() and (array[1:] > 0).all()
    below = cumulative_trapezoid(array[1:], grid, initial=0)
    ends = [np.interp(0.84, row, grid) for row in below]
    assert ends == pytest.approx(found.redshift_p84[1:], abs=0.002)


def test_figures_are_true_of_a_table_that_is_fainter_than_the_labels(tmp_path):
    table, edges = galaxies(5000, 4), [0.4, 0.6, 0.9]
    table[[*BANDS]] += np.random.default_rng(0).normal(0, 2 * table[[*BANDS.values()]])
    chance = 0.04 + 0.5 / (1 + np.exp((table.r.rank(pct=True) - 0.25) / 0.08))
    known = np.random.default_rng(1).random(len(table)) < chance
    result = lupi.train(table[known], quantity="redshift", features=[*BANDS], folds=3)
    table, truth = table[~known], table.redshift[~known]
    found = lupi.predict(result.model, table, out=tmp_path / "z.parquet")
    errors = (pd.read_parquet(tmp_path / "z.parquet").redshift_p50 - truth.values) / (
        1 + truth.values
    )
    scatter = median_abs_deviation(errors, scale="normal")
    assert result.summary.model.scatter < min(found.scatter.low, scatter)
    assert found.scatter.value == pytest.approx(scatter, rel=0.25)
    assert found.outliers.low <= (errors.abs() > 0.15).mean() <= found.outliers.high

    shares = lupi.class_shares(result.model, table, bins=edges)
    assert shares["class"].tolist() == ["below_0.4", "0.4_to_0.6", "0.6_to_0.9", "above_0.9"]
    real = np.bincount(np.digitize(truth, edges)) / len(truth)
    assert ((shares.low < real) & (real < shares.high)).sum() >= 3
    assert (shares.high - shares.low).max() < 0.15
    labels = lupi.predict(result.model, table, bins=[0.7], pure={"above_0.7": 0.85})
    assert (truth[labels["pure_above_0.7"]] >= 0.7).mean() > 0.85


def test_suggestions_find_a_range_and_their_answers_teach(trained, tmp_path):
    table = galaxies(400, 5)
    blank = table.assign(redshift=table.redshift.where(table.index < 30))
    listed = lupi.suggest(trained.model, blank, count=20, find="0.9:")
    expected, members = listed.attrs["expected"], (table.redshift[listed.row] >= 0.9).sum()
    assert members >= 17 and expected["low"] <= members <= expected["high"]
    sheet = lupi.suggest(trained.model, blank, count=15)
    sheet.assign(answer=table.redshift[sheet.row]).to_csv(tmp_path / "next.csv", index=False)
    again = lupi.train(
        blank, quantity="redshift", mags=BANDS, folds=2, answers=[tmp_path / "next.csv"]
    )
    assert np.sort(again.heldout.truth) == pytest.approx(
        np.sort(table.redshift[[*range(30), *sheet.row]])
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bins": [0.8, 0.5]}, "each above the one before"),
        ({"pure": {"x": 0.9}}, "give the ranges with --bins"),
        ({"densities": "pz.fits"}, "ends in .hdf5"),
        ({"densities": "pz.hdf5", "grid": "0:3"}, "LOW:HIGH:POINTS"),
    ],
)
def test_mistakes_in_predicting_are_named(trained, options, message):
    with pytest.raises(LupiError, match=message):
        lupi.predict(trained.model, galaxies(10, 0), **options)


def test_a_mass_keeps_its_unit_and_its_own_scale():
    table = galaxies(60, 2).assign(w=np.arange(1, 61), field=np.arange(60) % 4)
    table = Table.from_pandas(table, units={"mass": "solMass"})
    options = {"weight": "w", "group": "field", "folds": 2}
    result = lupi.train(table, quantity="mass", features=list(BANDS), **options)
    assert lupi.predict(result.model, table)["mass_p16"].unit == "solMass"
    assert "in mass (solMass)" in repr(result)
    held = result.heldout
    wrong = abs(held["mass_p50"] - held["truth"]) > result.summary.model.quantity.outlier
    assert result.summary.model.outliers == pytest.approx(np.average(wrong, weights=table["w"]))


def test_workers_give_the_same_model_and_a_hats_catalogue_keeps_its_form(client, tmp_path):
    table, roles = galaxies(80, 6), {"quantity": "redshift", "mags": BANDS, "folds": 2}
    inline, shared = (lupi.train(table, **roles, client=each) for each in (None, client))
    assert inline.heldout.equals(shared.heldout)
    partition = tmp_path / "sky/dataset/Norder=0/Dir=0/Npix=5.parquet"
    partition.parent.mkdir(parents=True)
    table.assign(ra=90.0, dec=0.0).to_parquet(partition)
    properties = "obs_collection=sky\ndataproduct_type=object\nhats_col_ra=ra\nhats_col_dec=dec\n"
    (tmp_path / "sky/hats.properties").write_text(properties)
    lupi.predict(shared.model, tmp_path / "sky", out=tmp_path / "z.hats", client=client)
    written = lupi.read_table(tmp_path / "z.hats")
    assert np.array_equal(written["redshift_p50"], inline.model.predict(table))


def test_recalibration_mends_an_offset(trained):
    other, later = (galaxies(n, n).eval("r = r + 0.1").eval("g = g + 0.15") for n in (150, 1000))
    adapted = lupi.evaluate(trained.model, other, recalibrate=True).model
    before, after = (lupi.evaluate(m, later).summary.model for m in (trained.model, adapted))
    assert abs(after.bias) < abs(before.bias) / 3
    assert after.coverage_68 == pytest.approx(0.68, abs=0.09)


def test_a_study_compares_regressors_with_placebos(tmp_path):
    table = galaxies(150, 3)
    table.loc[40:, "redshift"] = np.nan
    options = {"features": list(BANDS), "privileged": ["mass"], "splits": 2, "folds": 2}
    variants = ["best", LinearRegression()]
    result = lupi.study(table, quantity="redshift", variants=variants, out=tmp_path, **options)
    scores = result.summary.variants | result.summary.controls
    assert {"soft-gmlvq", "best (shuffled)"} < set(scores)
    assert scores["best"].crps.mean < scores["median"].crps.mean / 2
    assert scores["LinearRegression"].log_loss is None
    assert "best" in result.summary.verdicts
    assert pd.read_parquet(tmp_path / "results.parquet").scatter.notna().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quantity": "redshift", "model": "it-tb"}, "it-tb cannot learn from --quantity"),
        ({"quantity": "redshift", "balanced": True}, "the goal is one of crps"),
        ({"quantity": "redshift", "label": "mass"}, "not both"),
        ({"quantity": "c", "define": {"c": "3"}}, "3 in every row"),
        ({"quantity": "redshift", "where": "redshift > 1.5"}, "needs 10 usable rows"),
        ({"label": "redshift"}, "--quantity"),
        ({"label": "z", "define": {"z": "round(redshift, 1)"}}, "--quantity"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(LupiError, match=message):
        lupi.train(galaxies(300, 0), features=list(BANDS), **options)
