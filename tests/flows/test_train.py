import logging
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.table import Table
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn import metrics

import lupi
from lupi_core.protocol.variants import VARIANTS
from lupi_flows.fitting import folds
from lupi_flows.intake import prepare, rows_file, scan
from tests.problems import as_table, hidden_subspace

pytestmark = pytest.mark.usefixtures("blank_figures")

FEATURES = ["u_g", "size"]
RECIPE = {"label": "kind", "features": FEATURES, "define": {"u_g": "mag_u - mag_g"}}


def galaxies(n, seed=0, red_share=0.5, offset=0.0):
    """Simulated: red galaxies have larger u - g and smaller sizes. `chance` is the truth."""
    rng = np.random.default_rng(seed)
    red = rng.random(n) < red_share
    colour, size = rng.normal(2.0 * red - 1), rng.normal(0.5 - 1.0 * red)
    mag_g = rng.uniform(15, 19, n)
    return pd.DataFrame(
        {
            "objid": 1237648720693755918 + 1001 * (np.arange(n) + 10**6 * seed),
            "mag_u": mag_g + colour + offset,
            "mag_g": mag_g,
            "size": size,
            "chance": expit(2 * colour - size),
            "kind": np.where(red, "red", "blue"),
        }
    )


@pytest.fixture(scope="module")
def trained():
    return lupi.train(galaxies(2000), **RECIPE, where="mag_g < 18.5", magnitude="mag_g")


def test_every_labelled_row_has_a_held_out_prediction_that_the_scores_follow(trained):
    table, held, scores = galaxies(2000), trained.heldout, trained.summary.model
    assert held["objid"].tolist() == table["objid"][table["mag_g"] < 18.5].tolist()
    assert held["truth"].tolist() == table["kind"][held["row"]].tolist()
    assert held.index.tolist() == held["row"].tolist()
    assert scores.error == pytest.approx(np.mean(held["truth"] != held["label"]))
    assert scores.log_loss == pytest.approx(metrics.log_loss(held["truth"], held["p_red"]))
    assert np.abs(held["p_red"] - table["chance"][held["row"]].to_numpy()).mean() < 0.04
    red, faint = scores.classes[1], table["mag_g"][held["row"]].to_numpy()
    last = held[faint >= trained.summary.rows.magnitude_edges[-2]]
    for found, rows in ((red, held), (red.by_magnitude[-1], last)):
        assert found.purity.mean == pytest.approx(
            (rows["truth"][rows["label"] == "red"] == "red").mean()
        )
    wrong = held[held["truth"] != held["label"]]
    worst = wrong[["p_red", "p_blue"]].max(axis=1).idxmax()
    assert scores.mistakes[0].id == str(wrong["objid"][worst])


def test_a_rows_own_label_and_spectrum_never_reach_its_prediction():
    X, y, Z = hidden_subspace(120, m=3)
    columns = ("kind", ["f0", "f1", "f2"], ["s0", "s1"])
    before = lupi.train(as_table(X, y, Z), *columns, model="kt-gmlvq", tune=False, folds=3).heldout
    Z[0] = -9 * Z[0]
    after = lupi.train(as_table(X, y, Z), *columns, model="kt-gmlvq", tune=False, folds=3).heldout
    unchanged = np.asarray(before["p_disc"] == after["p_disc"])
    assert unchanged[0] and unchanged.sum() == 40


def test_paths_frames_tables_and_the_command_give_equal_numbers(command, cli, tmp_path):
    frame, path = galaxies(300), tmp_path / "t.parquet"
    frame.to_parquet(path)
    recipe = ["--label", "kind", "--features", "u_g,size", "--define", "u_g=mag_u - mag_g"]
    command("train", path, "--out", tmp_path / "m", *recipe, "--where", "mag_g < 18.5")
    cli("evaluate", tmp_path / "m/model.lupi", path, "--out", tmp_path / "e")
    command("predict", tmp_path / "m/model.lupi", path, "--out", tmp_path / "p.fits")
    files = ("m/heldout.parquet", "e/heldout.parquet", "p.fits")
    expected = [lupi.read_table(tmp_path / name)["p_red"] for name in files]
    assert len(expected[0]) < len(expected[1]) == len(expected[2]) == 300
    for table in (path, frame, Table.from_pandas(frame), pa.Table.from_pandas(frame)):
        result = lupi.train(table, **RECIPE, where="mag_g < 18.5")
        labels = lupi.predict(result.model, table)
        found = (result.heldout, lupi.evaluate(result.model, table).heldout, labels)
        for ours, theirs in zip(found, expected, strict=True):
            assert isinstance(ours, pd.DataFrame if table is frame else Table)
            assert_array_equal(ours["p_red"], theirs)
        assert list(labels["objid"]) == frame["objid"].tolist()
    shown = cli("inspect", path).stdout
    assert "300 rows" in shown and str(frame["objid"].max()) in shown and "red (" in shown
    assert "u_g = mag_u - mag_g" in cli("inspect", tmp_path / "m").stdout
    assert cli("--version").stdout == f"lupi {lupi.__version__}\n"


def test_a_result_saves_what_the_command_writes_and_shows_its_report(trained, tmp_path):
    folder = trained.save(tmp_path / "kept")
    assert {"model.lupi", "heldout.parquet", "report.html"} <= {f.name for f in folder.iterdir()}
    assert lupi.load_model(folder).origin == trained.model.origin
    assert trained._repr_html_().startswith("<iframe sandbox srcdoc=")
    trained.save(folder)
    with pytest.raises(lupi.LupiError, match="holds a model or a study"):
        lupi.evaluate(trained.model, galaxies(50, 1), out=folder)


def test_a_model_finds_columns_by_name_and_knows_its_sentinels(trained):
    model, frame = trained.model, galaxies(50, 1).eval("u_g = mag_u - mag_g")
    expected = model.predict_proba(frame[FEATURES].to_numpy())
    for table in (frame[FEATURES[::-1]], Table.from_pandas(frame), pa.Table.from_pandas(frame)):
        assert_array_equal(model.predict_proba(table), expected)
    assert_array_equal(model.predict_proba([[-9999, 1]]), model.predict_proba([[np.nan, 1]]))
    masked = Table({"u_g": np.ma.array([50.0], mask=True), "size": [1.0]})
    assert_array_equal(model.predict_proba(masked), model.predict_proba([[np.nan, 1]]))
    with pytest.raises(ValueError, match="row 1 has no valid u_g"):
        model.predict([[1, 1], [-9999, np.inf]])
    with pytest.raises(ValueError, match="no column 'u_g'"):
        model.predict(galaxies(5))


def test_a_definition_at_prediction_replaces_the_models_and_renames(trained):
    table = galaxies(50, 1).set_index(pd.RangeIndex(100, 150))
    expected = lupi.predict(trained.model, table)
    assert expected.index.equals(table.index)  # the training filter drops no row
    other = table.rename(columns={"mag_u": "U", "size": "r50"})
    for define in ({"mag_u": "U", "size": "r50"}, {"u_g": "U - mag_g", "SIZE": "r50"}):
        assert lupi.predict(trained.model, other, define=define).equals(expected)
    bright = lupi.predict(trained.model, table, where="mag_g < 17")
    assert bright.equals(expected[table["mag_g"] < 17])
    with pytest.raises(lupi.LupiError, match=r"u_g is mag_u - mag_g, but .* no column 'mag_u'"):
        lupi.predict(trained.model, other)


def test_a_missing_feature_widens_the_probabilities_and_is_counted(trained):
    table = galaxies(500, 1)
    whole = lupi.predict(trained.model, table)
    gappy = lupi.predict(trained.model, table.assign(mag_u=-9999.0))
    assert set(whole["missing"]) == {0} and set(gappy["missing"]) == {1}
    assert gappy["p_red"].std() < whole["p_red"].std()
    assert np.abs(gappy["p_red"] - expit(-table["size"])).mean() < 0.06
    assert lupi.predict(trained.model, table.assign(mag_u=np.nan, size=np.inf))["unusable"].all()


def test_prototypes_show_the_galaxies_that_they_answer_for(trained):
    table = galaxies(2000).query("mag_g < 18.5").eval("u_g = mag_u - mag_g")
    nearest, prototypes = (
        lupi.predict(trained.model, table)["prototype"],
        trained.summary.portrait.prototypes,
    )
    assert sum(prototype.share for prototype in prototypes) == pytest.approx(1)
    for number, prototype in enumerate(prototypes):
        own = table[(nearest == number) & (table["kind"] == ["blue", "red"][prototype.code])]
        assert prototype.rows == (nearest == number).sum()
        assert set(prototype.examples) <= set(own["objid"].astype(str))
        if len(own):
            assert_allclose(prototype.typical, own[FEATURES].median())


def test_weights_count_in_the_fit_and_in_the_scores():
    table = galaxies(1000).eval("w = 1 + 8 * (kind == 'red')")
    result = lupi.train(table, **RECIPE, weight="w")
    held, chance = result.heldout, table["chance"].to_numpy()
    assert np.abs(held["p_red"] - 9 * chance / (1 + 8 * chance)).mean() < 0.04
    weighted = np.average(held["truth"] != held["label"], weights=table["w"])
    assert result.summary.model.error == pytest.approx(weighted)


class TestVotes:
    @pytest.fixture
    def table(self):
        table, rng = galaxies(600).drop(columns="kind"), np.random.default_rng(0)
        n = rng.integers(15, 60, 600)
        listed = rng.binomial(n, 0.85)  # the rest said "don't know"
        red = rng.binomial(listed, table["chance"])
        return table.assign(n=n, red=red, blue=listed - red)

    def train(self, table, scale="1", **settings):
        define = {f"v_{name}": f"{name} * {scale}" for name in ("red", "blue")} | RECIPE["define"]
        votes = {"red": "v_red", "blue": "v_blue"}
        return lupi.train(table, features=FEATURES, votes=votes, define=define, **settings)

    def test_counts_fractions_and_percentages_give_one_model(self, table):
        counts = self.train(table)
        held, shares = counts.heldout, table["red"] / (table["red"] + table["blue"])
        assert_array_equal(held["truth"], np.where(shares > 0.5, "red", "blue"))
        assert np.abs(held["p_red"] - table["chance"]).mean() < 0.03
        rms = np.sqrt(np.mean((held["p_red"] - shares) ** 2))
        assert counts.summary.model.share_error == pytest.approx(rms)
        for scale in ("1", "1 / n", "100 / n"):
            other = self.train(table, scale, vote_count="n").heldout
            assert_allclose(other["p_red"], held["p_red"], atol=0.01)
        scored = lupi.evaluate(counts.model, table).summary.model
        assert scored.share_error == pytest.approx(rms, abs=0.01)

    def test_rows_with_no_votes_are_unlabelled_and_the_papers_variants_take_the_majority(
        self, table
    ):
        table = table.astype({"red": float})
        table.loc[:9, ["red", "blue"]], table.loc[10:14, "red"], table.loc[15:19, "n"] = (
            0,
            np.nan,
            0,
        )
        voted = self.train(table, "1 / 60", vote_count="n", model="knn", tune=False).heldout
        assert voted["row"].tolist() == list(range(20, 600))
        majority = table[20:].assign(kind=voted["truth"].to_numpy())
        labelled = lupi.train(majority, **RECIPE, model="knn", tune=False).heldout
        assert_array_equal(labelled["p_red"], voted["p_red"])

    def test_votes_that_make_no_sense_are_refused(self, table):
        for changed, settings, message in [
            (table.assign(red=-5), {}, "add --sentinel -5"),
            (table.eval("red = red / n"), {}, "v_red holds fractions, but v_blue reaches"),
            (table.assign(red=0), {}, "most votes, but 'red' has 0"),
            (table, {"label": "red"}, "a label or votes, not both"),
        ]:
            with pytest.raises(lupi.LupiError, match=message):
                self.train(changed, **settings)


def test_which_rows_are_kept_does_not_depend_on_how_the_table_is_cut(tmp_path):
    X, y, Z = hidden_subspace(200, m=3)
    Z[100:150, 0] = np.nan
    table = as_table(X, y, Z)
    table = table.set_column(1, "kind", [table["kind"].to_pylist()[:60] + [None] * 140])
    (tmp_path / "parts").mkdir()
    for start in range(0, 200, 50):
        pq.write_table(table.slice(start, 50), tmp_path / f"parts/{start}.parquet")
    columns = ("kind", ["f0", "f1", "f2"], ["s0", "s1"])
    whole, cut = (lupi.train(source, *columns) for source in (table, tmp_path / "parts"))
    assert whole.summary.rows == cut.summary.rows and whole.summary.rows.counts["unlabelled"] == 140
    assert_array_equal(whole.heldout["p_disc"], cut.heldout["p_disc"])


def test_labels_that_were_not_drawn_at_random_draw_a_warning():
    table = galaxies(1500)
    easy = table.assign(kind=table["kind"].where(abs(table["chance"] - 0.5) > 0.35))
    result = lupi.train(easy, **RECIPE)
    assert result.summary.selection.features[0].name == "u_g"
    assert "The labels " in repr(result)
    assert lupi.evaluate(result.model, easy, id="row").summary.selection.differs
    random = lupi.train(table.assign(kind=table["kind"][:500]), **RECIPE)
    assert not random.summary.selection.differs and "are like the labelled" in repr(random)


def test_a_pure_sample_is_flagged_or_refused_and_training_rows_are_marked(trained):
    table = pd.concat([galaxies(2000)[:10], galaxies(5000, 1)], ignore_index=True)
    labels = lupi.predict(trained.model, table, pure={"red": 0.9})
    flagged = table["kind"][labels["pure_red"]]
    assert 0.9 <= (flagged == "red").mean() < 0.97 and len(flagged) > 1200
    expected = (table.index < 10) & (table["mag_g"] < 18.5)
    assert_array_equal(labels["trained_on"], expected)
    as_text = lupi.predict(trained.model, table.astype({"objid": str}))
    assert_array_equal(as_text["trained_on"], expected)
    with pytest.raises(lupi.LupiError, match=r"surely 99.9% pure. The best .* is 9\d%"):
        lupi.predict(trained.model, table, pure={"red": 0.999})


def test_class_shares_follow_the_new_table_and_say_when_they_cannot(trained, caplog):
    table = galaxies(4000, 1, red_share=0.1)
    with caplog.at_level(logging.WARNING):
        shares = lupi.class_shares(trained.model, table, where="mag_g < 18.5").set_index("class")
        assert "the class red is 0." in caplog.text.lower()
        red = shares.loc["red"]
        assert red["low"] < (table["kind"] == "red").mean() < red["high"] < 0.15
        assert list(shares) == ["share", "low", "high"] and shares["share"].sum() == pytest.approx(
            1
        )
    with pytest.raises(lupi.LupiError, match="label some with mag_g above 18"):
        lupi.class_shares(trained.model, table, where="mag_g > 18.4")


def test_recalibration_adapts_a_model_to_a_survey_with_another_zero_point(trained):
    few, many = (galaxies(n, 2, offset=0.8).rename(columns={"mag_u": "U"}) for n in (150, 5000))
    result = lupi.evaluate(trained.model, few, define={"mag_u": "U"}, recalibrate=True)
    effect = result.summary.recalibration
    assert effect.before["log_loss"] == result.summary.model.log_loss > effect.after["log_loss"]
    before = lupi.evaluate(trained.model, many, define={"mag_u": "U"}).summary.model
    after = lupi.evaluate(result.model, many).summary.model
    assert after.log_loss < 0.85 * before.log_loss and after.calibration_error < 0.04
    assert after.log_loss == pytest.approx(effect.after["log_loss"], abs=0.08)


def test_a_recalibrated_model_trusts_its_class_shares_on_that_survey_alone(trained, caplog):
    adapted = lupi.evaluate(trained.model, galaxies(600, 2, offset=2.5), recalibrate=True).model
    shares = lupi.class_shares(adapted, galaxies(3000, 3, 0.3, offset=2.5)).set_index("class")
    assert shares.loc["red", "low"] < 0.3 < shares.loc["red", "high"]
    assert "no labels" not in caplog.text
    with pytest.raises(lupi.LupiError, match="label some with u_g below"):
        lupi.class_shares(adapted, galaxies(3000, 3, offset=-2))


def test_rows_that_the_model_was_trained_on_have_no_say_in_recalibration(trained):
    fresh, seen = galaxies(200, 2, offset=0.8), galaxies(2000).query("mag_g < 18.5")
    alone, mixed = (
        lupi.evaluate(trained.model, table, recalibrate=True)
        for table in (fresh, pd.concat([seen, fresh]))
    )
    assert_allclose(mixed.model.estimator.correction, alone.model.estimator.correction, atol=1e-4)
    assert mixed.summary.recalibration.before == pytest.approx(alone.summary.recalibration.before)
    assert mixed.model.origin["test"]["rows"] == 200
    assert len(mixed.model.record) == 200


def test_evaluate_says_when_it_is_given_training_rows_or_strange_classes(trained):
    assert not lupi.evaluate(trained.model, galaxies(100, 1)).summary.warnings
    (warning,) = lupi.evaluate(trained.model, galaxies(2000)).summary.warnings
    assert f"trained on {len(trained.heldout):,} of these rows" in warning
    other = galaxies(100, 1).rename(columns={"kind": "type"})
    with pytest.raises(lupi.LupiError, match="--label or --votes"):
        lupi.evaluate(trained.model, other)
    with pytest.raises(lupi.LupiError, match="has 'E', but the model knows only blue, red"):
        lupi.evaluate(trained.model, other.replace("red", "E"), label="type")
    only_red = lupi.evaluate(trained.model, other, label="type", where="type = 'red'").summary
    assert only_red.rows.class_sizes[0] == 0 and only_red.model.error < 0.3


def test_suggestions_are_uncertain_rows_that_have_no_label(trained, tmp_path):
    table = galaxies(1000, 1)
    table.loc[500:, "kind"] = None
    chosen = lupi.suggest(trained.model, table, count=20, out=tmp_path / "next.csv")
    assert len(set(chosen["row"])) == 20 and (chosen["row"] >= 500).all()
    assert chosen["objid"].tolist() == table["objid"][chosen["row"]].tolist()
    doubtful = chosen["p_red"][chosen["drawn"] == "doubt"]
    assert np.abs(doubtful - 0.5).mean() < np.abs(table["chance"] - 0.5).mean() * 0.7
    assert lupi.read_table(tmp_path / "next.csv")["row"].tolist() == chosen["row"].tolist()
    seen = lupi.suggest(
        trained.model, galaxies(2000).drop(columns="kind"), count=30, keep=["mag_g"]
    )
    assert (seen["mag_g"] >= 18.5).all()
    with pytest.raises(lupi.LupiError, match="no usable row without a label"):
        lupi.suggest(trained.model, galaxies(100, 1))


def test_a_large_table_is_sampled_and_then_refined_on_every_row(monkeypatch):
    for module in (rows_file, prepare, scan):
        monkeypatch.setattr(module, "BATCH_ROWS", 512)
    monkeypatch.setattr("lupi_flows.fitting.trained.BATCH_ROWS", 512)
    monkeypatch.setattr(rows_file, "FEWEST_OF_A_CLASS", 10)
    monkeypatch.setattr(folds, "SAMPLE_ROWS", 300)
    table = galaxies(6000)
    held = lupi.train(table, **RECIPE, folds=2).heldout
    assert held["row"].tolist() == list(range(6000))
    of_a_sample = lupi.predict(lupi.train(table[:300], **RECIPE, folds=2).model, table)
    refined, sampled = (np.abs(t["p_red"] - table["chance"]).mean() for t in (held, of_a_sample))
    assert refined < 0.025 and refined < 0.7 * sampled


@pytest.mark.parametrize("name", [name for name, v in VARIANTS.items() if not v.savable])
def test_a_model_that_could_not_be_saved_is_refused_at_once(name):
    with pytest.raises(lupi.LupiError, match="cannot be saved"):
        lupi.train(galaxies(30), **RECIPE, model=name)


def test_a_misspelt_keyword_is_named():
    with pytest.raises(lupi.LupiError, match="there is no setting wieght"):
        lupi.train(galaxies(30), **RECIPE, wieght="w")
    with pytest.raises(lupi.LupiError, match="give one goal"):
        lupi.train(galaxies(30), **RECIPE, balanced=True, goal="log_loss")


def test_a_catalogue_read_into_memory_keeps_its_columns_and_stays_simulated():
    catalogue = lupi.read_table(Path(__file__).parents[1] / "fixtures/catalog-format-1")
    result = lupi.train(catalogue, where="label IS NULL OR label <> 'merger'")
    assert result.summary.simulated and repr(result).startswith("SIMULATED")
    assert (
        lupi.predict(result.model, catalogue).meta["simulated"] and result.heldout.meta["simulated"]
    )
    frame = catalogue.to_pandas().drop(columns=["label", "dr7objid"])
    for use in (lupi.predict, lupi.suggest):
        assert use(result.model, frame).attrs["simulated"]
    with pytest.raises(lupi.LupiError, match="only galaxies whose votes agree"):
        lupi.class_shares(result.model, frame)


@pytest.mark.parametrize("useless", [np.nan, 1.0])
def test_a_useless_feature_changes_nothing(useless):
    table = galaxies(200).assign(first=useless, second=useless)
    table.loc[:19, "size"] = np.nan
    table.loc[:4, "mag_u"] = np.nan
    plain = lupi.train(table, **RECIPE, folds=2)
    padded = lupi.train(table, **RECIPE | {"features": [*FEATURES, "first", "second"]}, folds=2)
    assert padded.summary.rows.counts == plain.summary.rows.counts
    assert len(plain.heldout) == 195 and padded.heldout.equals(plain.heldout)


def test_an_address_in_place_of_a_client_is_refused(trained):
    with pytest.raises(lupi.LupiError, match="client must be a Dask client"):
        lupi.predict(trained.model, galaxies(5), client="scheduler")
