"""Figures that are true of the table that is labelled, as a user meets them."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.metrics import log_loss

import lupi
from lupi_flows.intake import sampling

FEATURES = ["i", "g_r", "size"]


def sky(n, seed, thinned=False):
    """Simulated: quasars are commoner among faint rows, and harder to tell there."""
    rng = np.random.default_rng(seed)
    i = rng.uniform(18, 22, n)
    quasar = rng.random(n) < expit(0.6 * (i - 20.5))
    noise = 0.5 + 0.2 * (i - 18)
    table = pd.DataFrame(
        {
            "i": i,
            "g_r": rng.normal(1 - 2.0 * quasar, noise),
            "size": rng.normal(0.5 * quasar, 1),
            "kind": np.where(quasar, "QSO", "star"),
        }
    )
    return table[~(quasar & thinned) | (rng.random(n) < 0.25)].reset_index(drop=True)


def with_bright_labels(table):
    chance = 0.04 + 0.7 * expit(3 * (19 - table["i"]))
    return table.assign(
        kind=table["kind"].where(np.random.default_rng(9).random(len(table)) < chance)
    )


@pytest.fixture(scope="module")
def trained():
    return lupi.train(with_bright_labels(sky(8000, 0)), "kind", FEATURES, magnitude="i", folds=3)


@pytest.fixture
def predict(trained, tmp_path):
    def run(table, model=trained.model, **settings):
        found = lupi.predict(model, table, out=tmp_path / "labels.parquet", **settings)
        return found, pd.read_parquet(tmp_path / "labels.parquet")

    return run


@pytest.mark.parametrize(("thinned", "where"), [(False, None), (True, None), (False, "i > 20.5")])
def test_figures_hold_for_the_table_and_for_its_faint_end(trained, predict, thinned, where):
    table = sky(6000, 1, thinned)
    found, labels = predict(table, pure={"star": 0.7}, where=where)
    truth = table["kind"].to_numpy()[labels["row"]]
    assert found.error.low < np.mean(labels["label"] != truth) < found.error.high < 0.35
    assert found.shares["QSO"].low < np.mean(truth == "QSO") < found.shares["QSO"].high
    assert np.mean(truth[labels["pure_star"]] == "star") > 0.7
    assert found.pure["star"].rows == labels["pure_star"].sum() > 500
    assert not (labels["pure_star"] & labels["unfamiliar"]).any()
    assert found.warnings == [found.difference] and "labels favour bright i" in found.difference
    assert 30 < found.worth < trained.summary.model.rows / 2
    assert_allclose(labels["p_QSO"], trained.model.predict_proba(table)[labels["row"], 0])


def test_a_table_like_the_labelled_rows_draws_no_warning_and_is_not_adapted(predict, caplog):
    table = with_bright_labels(sky(8000, 2)).dropna()
    with caplog.at_level(logging.WARNING):
        (found, plain), (_, adapted) = predict(table), predict(table, adapt=True)
    assert not (found.warnings or caplog.text or found.differs) and plain.equals(adapted)


def test_adapting_lowers_the_log_loss_and_its_figures_are_of_the_adapted_labels(predict):
    table = sky(9000, 3, thinned=True)
    (_, plain), (found, adapted) = predict(table), predict(table, adapt=True)
    before, after = (log_loss(table["kind"], each["p_star"]) for each in (plain, adapted))
    errors = [np.mean(each["label"] != table["kind"]) for each in (plain, adapted)]
    assert after < 0.9 * before and found.error.low < errors[1] < found.error.high
    assert errors[1] < errors[0]


def test_rows_without_labels_nearby_widen_the_intervals_or_leave_no_figure(trained, predict):
    table = sky(4000, 4)
    deeper = table.assign(i=table["i"] + 0.6)
    found, labels = predict(deeper, pure={"star": 0.8})
    assert labels["unfamiliar"][deeper["i"] > 22.1].all() and 0.1 < found.uncovered < 0.2
    assert not labels["pure_star"][deeper["i"] > 22.1].any()
    assert found.error.high - found.error.low > found.uncovered
    found, labels = predict(table.assign(i=table["i"] + 5))
    assert found.error is None and not found.shares and labels["unfamiliar"].all()
    assert "label some with i above 22" in found.warnings[0]
    found, adapted = predict(table.assign(i=table["i"] + 5), adapt=True)
    assert adapted.equals(labels) and "nothing was adapted" in found.difference
    with pytest.raises(lupi.LupiError, match="label some with i above 22"):
        predict(table.assign(i=table["i"] + 5), pure={"star": 0.8})


@pytest.mark.parametrize("count", [0, 1, 3])
def test_a_tiny_table_is_labelled(predict, count):
    found, labels = predict(sky(50, 5)[:count], adapt=True)
    assert len(labels) == count and (found.error is None or found.error.high > 0.1)


def test_a_sample_gives_the_same_figures_however_the_table_is_cut(
    predict, tmp_path, client, monkeypatch
):
    table = sky(6000, 6)
    whole = predict(table, where="i > 19")[0]
    monkeypatch.setattr(sampling, "SAMPLE_ROWS", 1500)
    (tmp_path / "parts").mkdir()
    for number, part in enumerate(np.split(np.arange(6000), [7, 2500, 2500, 4100])):
        table.iloc[part].to_parquet(tmp_path / f"parts/{number}.parquet", index=False)
    settings = {"where": "i > 19", "pure": {"star": 0.8}, "adapt": True}
    (one, labels), (many, again) = (
        predict(table, **settings),
        predict(tmp_path / "parts", client=client, **settings),
    )
    assert one == many and one.error != whole.error and whole.error.low < one.error.value
    assert_array_equal(labels, again)


def test_a_hats_catalogue_has_the_figures_of_the_same_rows_in_one_frame(predict, tmp_path):
    table = sky(3000, 6).assign(ra=90.0, dec=0.0)
    (folder := tmp_path / "hats/dataset/Norder=0/Dir=0").mkdir(parents=True)
    table[:1100].to_parquet(folder / "Npix=5.parquet", index=False)
    table[1100:].to_parquet(folder / "Npix=6.parquet", index=False)
    (tmp_path / "hats/hats.properties").write_text("hats_col_ra=ra\nhats_col_dec=dec\n")
    found = predict(tmp_path / "hats", pure={"star": 0.8})[0]
    assert found.error and found == predict(table, pure={"star": 0.8})[0]


def photometry(n, noise, seed):
    """Simulated fluxes, whose colours tell a redshift."""
    rng = np.random.default_rng(seed)
    z = rng.uniform(0.1, 1, n)
    slopes = np.outer(z - 0.5, [-1, 0, 1]) + rng.normal(0, 0.03, (n, 3))
    fluxes = 10 ** rng.uniform(0.7, 1.5, (n, 1)) * np.exp(slopes) + rng.normal(0, noise, (n, 3))
    table = pd.DataFrame(fluxes, columns=[*"gri"]).assign(g_err=noise, r_err=noise, i_err=noise)
    return table.assign(z=z, kind=np.where(z > 0.6, "far", "near"))


def test_a_model_of_a_deep_field_has_true_figures_for_a_shallow_one(predict):
    deep, wide = photometry(600, 0.1, 0), photometry(3000, 2.0, 1)
    bands = {band: f"{band}_err" for band in "gri"}
    trained = lupi.train(deep, "kind", fluxes=bands, folds=2)
    found, labels = predict(wide, model=trained.model)
    assert 2 * trained.summary.model.error < found.error.low
    assert found.error.low < np.mean(labels["label"] != wide["kind"]) < found.error.high < 0.2
    assert "photometry is noisier" in found.difference
    assert not predict(photometry(3000, 0.1, 2), model=trained.model)[0].warnings

    model = lupi.train(deep, quantity="z", fluxes=bands, folds=2).model
    found, labels = predict(wide, model=model)
    inside = np.mean((labels["z_p16"] < wide["z"]) & (wide["z"] < labels["z_p84"]))
    assert found.coverage_68.low < inside < found.coverage_68.high
    assert found.scatter.low > 2 * predict(deep, model=model)[0].scatter.high


def test_the_command_states_what_python_does(trained, predict, cli, tmp_path):
    sky(3000, 7).to_parquet(tmp_path / "t.parquet")
    found = predict(tmp_path / "t.parquet", adapt=True)[0]
    arguments = (trained.folder, tmp_path / "t.parquet", "--out", tmp_path / "p.csv", "--adapt")
    said = " ".join(cli("predict", *arguments).stdout.split())
    assert f"error to expect on this table is {found.error}" in said
    assert said.count("These figures assume") == 1


def test_the_report_is_of_the_unlabelled_rows(trained):
    table, summary = sky(8000, 0), trained.summary
    others = table[with_bright_labels(table)["kind"].isna()]
    error = np.mean(trained.model.predict(others) != others["kind"])
    assert summary.model.intervals["error"].high < summary.forecast.error.low < error
    assert error < summary.forecast.error.high
    assert np.histogram(others["i"], summary.rows.magnitude_edges)[0].max() < 0.18 * len(others)
    page, methods = trained.report.read_text(), (trained.folder / "paper/methods.txt").read_text()
    assert f"<h1>The error to expect on the {len(others):,} unlabelled rows" in page
    assert (trained.folder / "figures/selection.png").exists() and " votes" not in methods
    assert (trained.folder / "tables/forecast.csv").exists()
    assert "splines" in methods and "-9999" in methods and "(here i)" in methods


def test_a_model_keeps_no_exact_value_of_its_rows(trained):
    record, labelled = trained.model.record, with_bright_labels(sky(8000, 0)).dropna()
    assert record.levels.dtype == np.uint8 and len(record) == len(labelled)
    assert not np.isin(record.grid.edges, labelled[FEATURES]).any()
    assert len(np.unique(record.values["p"][:, 0])) < len(record) / 4


def test_a_model_of_only_the_easy_rows_gives_no_figure(trained, predict):
    easy = replace(trained.model, origin=trained.model.origin | {"caution": "all agreed"})
    found = predict(sky(500, 8), model=easy)[0]
    assert found.error is None and not found.shares and "all agreed" in found.warnings[0]


def test_a_model_of_format_2_gives_figures_only_under_a_change_of_mix(predict):
    fixtures = Path(__file__).parents[1] / "fixtures"
    model = fixtures / "study-folder-format-2/study"
    table = pd.read_parquet(fixtures / "study-folder-format-1/table.parquet").dropna(subset="kind")
    first = table["kind"] == min(table["kind"])
    thinned = pd.concat([table[first], *[table[~first]] * 3])
    found = predict(thinned, model=model)[0]
    share = found.shares[min(table["kind"])]
    assert share.low < first.sum() / len(thinned) < share.high and found.error is None
    moved = table.assign(colour=table["colour"] + 1.5 * table["colour"].std())
    found = predict(moved, model=model)[0]
    assert not found.shares and "train it again" in found.warnings[0]
    with pytest.raises(lupi.LupiError, match="train it again"):
        predict(moved, model=model, pure={min(table["kind"]): 0.5})
