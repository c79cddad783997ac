import json
import logging

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from lupi_catalogs import CatalogError, open_table
from lupi_core import load_model, save_model
from lupi_flows.errors import LupiError
from lupi_flows.files import exclusive
from lupi_flows.progress import silent
from lupi_flows.study import work
from lupi_flows.study.arms import Arm, study_arms
from lupi_flows.study.outputs import read_summary
from lupi_flows.study.portrait import portray
from lupi_flows.study.rows import load_rows, prepare_rows
from lupi_flows.study.settings import StudySettings
from lupi_flows.study.stage import run_study
from lupi_flows.study.steps import Steps
from lupi_flows.study.training import Sample, Search, Trainer
from lupi_flows.study.variants import PAPER_EIGHT, VARIANTS
from tests.problems import as_table, hidden_subspace, write_problem

QUICK = {"tune": False, "splits": 2, "controls": False, "variants": ["knn", "knn-mf-tb"]}


@pytest.fixture
def study(tmp_path, client):
    """Run a small study on a table, by default a simulated one of 200 rows."""
    columns = write_problem(tmp_path / "t.parquet", *hidden_subspace(200, m=3))

    def run(table=None, out="out", **settings):
        if table is not None:
            pq.write_table(table, tmp_path / "t.parquet")
        wanted = StudySettings(**columns | QUICK | settings)
        return run_study(tmp_path / "t.parquet", tmp_path / out, wanted, client)

    return run


@pytest.fixture
def table():
    return as_table(*hidden_subspace(200, m=3))


def with_column(table, name, values):
    return table.set_column(table.column_names.index(name), name, pa.array(values))


def results(folder, name="results"):
    return pq.read_table(folder / f"{name}.parquet").drop_columns("seconds").to_pylist()


def test_a_full_study_writes_everything_it_promises(study, tmp_path):
    curves = {"spectra_curve": [0.5, 1], "label_curve": [20, 100]}
    summary = study(
        variants=None, tune=True, budget=2, folds=2, controls=True, magnitude="f0", **curves
    )
    out = tmp_path / "out"
    names = [*PAPER_EIGHT, "boosted-trees", "best"]
    assert [(r["variant"], r["split"]) for r in results(out)] == [
        (n, s) for n in names for s in (0, 1)
    ]
    assert set(summary.verdicts) == set(names) - {"gmlvq", "knn", "boosted-trees"}
    assert {r["control"] for r in results(out, "controls")} == {
        "", "shuffled", "shuffled-in-class", "labels-only", "whitened", "sees-spectra",
    }  # fmt: skip
    assert summary.controls["majority"].error.mean == 0.5
    assert summary.controls["boosted-trees (sees-spectra)"].error.mean < 0.3
    errors = [r["error"] for r in results(out) if r["variant"] == "it-tb"]
    assert summary.variants["it-tb"].error.mean == pytest.approx(np.mean(errors))
    at = {(p.variant, p.control, p.value): p.score.mean for p in summary.curves}
    assert at["knn", "", 20] > at["knn", "", 100] and at["knn", "", 0.5] == at["knn", "", 1]
    assert read_summary(out) == summary
    assert load_model(out / "model.lupi").origin["variant"] == "best"
    page = (out / "report.html").read_text()
    assert page.count('src="data:image/png') == len(list(out.glob("figures/*.png"))) == 8
    assert "http" not in page.replace("base64,", "\0").split("\0")[0]


def test_knn_and_the_thresholds_equal_plain_scikit_learn_and_scipy(study, tmp_path):
    study(variants=["knn", "knn-it-tb"], splits=1)
    rows = load_rows(str(next(tmp_path.glob("out/work/rows-*"))))
    train = rows.training["train0"].to_numpy()
    assert np.bincount(rows.codes[train]).tolist() == [75, 75]
    plain = make_pipeline(StandardScaler(), KNeighborsClassifier(6)).fit(
        rows.X[train], rows.codes[train]
    )
    error = 1 - plain.score(rows.X[~train], rows.codes[~train])
    assert results(tmp_path / "out")[0]["error"] == pytest.approx(error)
    stored = [json.loads(f.read_text()) for f in tmp_path.glob("out/work/percentiles/*")]
    for space in (rows.X, rows.Z):
        expected = np.percentile(pdist(space[train], "mahalanobis") ** 2, stored[0]["q"])
        assert any(np.allclose(found["values"], expected, rtol=1e-9) for found in stored)


def test_changing_test_rows_changes_nothing_learned(tmp_path, client):
    X, y, Z = hidden_subspace(160, m=3, classes=3)
    Z = np.column_stack([Z, X[::-1, 0]])

    def learned(name):
        columns = write_problem(tmp_path / "t.parquet", X, y, Z)
        settings = StudySettings(**columns, splits=1, budget=3, folds=2, select=2)
        rows, path = prepare_rows(
            open_table(tmp_path / "t.parquet"), settings, str(tmp_path / name)
        )
        setup = Steps(rows, path, settings, tmp_path / name, client, silent).setups([0], True)[0]
        files = []
        for variant in (v for v in VARIANTS.values() if v.savable):
            save_model(work.fit_model(path, setup, Arm(variant.name))[0], tmp_path / "m.lupi")
            files.append((tmp_path / "m.lupi").read_bytes())
        controls = [
            work.evaluate(path, setup, [(arm, False)])[0]
            for arm in study_arms(["knn-it-tb"], True)[:6]
        ]
        test = ~load_rows(path).training["train0"].to_numpy()
        return test, [setup, files, [o.parameters for o in controls]], controls[0].confusion

    test, before, scored = learned("before")
    X[test], Z[test] = 50 * X[test][::-1] + 7, -Z[test]
    _, after, scored_after = learned("after")
    assert after == before and scored_after != scored
    X[np.flatnonzero(~test)[0]] += 1
    assert all(a != b for a, b in zip(learned("again")[1][1], before[1], strict=True))


@pytest.fixture
def judge(tmp_path, client, monkeypatch):
    """Give the verdicts and gains on a simulated problem, skipping what they do not rest on."""
    monkeypatch.setattr("lupi_flows.study.arms.references", lambda variants: [])
    monkeypatch.setattr("lupi_flows.study.stage.write_report", lambda *found: None)

    def run(rows, seed, informative, variants):
        problem = hidden_subspace(rows, seed, informative=informative)
        columns = write_problem(tmp_path / "t.parquet", *problem)
        wanted = StudySettings(**columns, seed=seed, tune=False, variants=variants)
        return run_study(tmp_path / "t.parquet", tmp_path / "out", wanted, client)

    return run


@pytest.mark.parametrize("seed", [0, 1])
def test_spectra_that_reveal_a_hidden_subspace_helped(judge, seed):
    assert judge(1200, seed, True, ["knn-mf-tb"]).verdicts == {"knn-mf-tb": "helped"}


def test_noise_did_not_help_though_the_labels_in_its_pairs_did(judge):
    summary = judge(1200, 0, False, ["knn-it-tb"])
    assert summary.verdicts == {"knn-it-tb": "no measurable gain"}
    assert summary.gains["knn-it-tb"]["baseline"].mean > 0.02


def test_noise_seldom_helps(judge):
    verdicts = [judge(300, seed, False, ["knn-mf-tb"]).verdicts["knn-mf-tb"] for seed in range(20)]
    assert verdicts.count("helped") <= 2


def test_controls_shuffle_only_what_they_say():
    X, y, Z = hidden_subspace(300)
    y[:100], Z[::5] = -1, np.nan
    for control, groups in (("shuffled", y >= 0), ("shuffled-in-class", y)):
        moved = Sample(X, y, Z).under(control, 0)
        assert_array_equal(np.isnan(moved.Z), np.isnan(Z))
        assert np.mean(moved.Z == Z) < 0.1 and moved.X is X and moved.codes is y
        for group in np.unique(groups):
            assert_array_equal(np.sort(moved.Z[groups == group], 0), np.sort(Z[groups == group], 0))


def test_variants_share_one_metric_and_unlabelled_rows_teach_fusion():
    X, y, Z = hidden_subspace(400, m=4)
    y[40:] = -1
    search = Search(1, 5, "error", {})

    def metric(trainer, name):
        variant = VARIANTS[name]
        return trainer.fit(variant, trainer.tune(variant)).classifier.metric_.estimator

    everything, few = (
        Trainer(Sample(X, y, Z), search, 0),
        Trainer(Sample(X, y, Z)[y >= 0], search, 0),
    )
    assert (
        metric(everything, "it-tb")
        is metric(everything, "it-ext")
        is metric(everything, "knn-it-tb")
    )
    assert_allclose(metric(everything, "it-tb").metric_, metric(few, "it-tb").metric_)
    assert not np.allclose(metric(everything, "mf-tb").metric_, metric(few, "mf-tb").metric_)


def test_a_rerun_fits_only_what_is_missing_or_changed(study, table, tmp_path):
    def stamps():
        return {f: f.stat().st_mtime_ns for f in tmp_path.glob("out/work/fits/*")}

    study()
    first, before = results(tmp_path / "out"), stamps()
    damaged = next(iter(before))
    damaged.write_text('{"confusion": [[1')
    study()
    assert results(tmp_path / "out") == first
    assert {f for f in before if stamps()[f] != before[f]} == {damaged}
    study(splits=3, variants=["knn", "knn-mf-tb", "knn-it-tb"])
    assert len(stamps()) == 9
    for change in (
        {"seed": 1},
        {"parameters": {"k": 1}},
        {"table": with_column(table, "f0", table["f0"].to_numpy()[::-1])},
    ):
        study(**change)
        study(out="fresh", **change)
        assert results(tmp_path / "out") == results(tmp_path / "fresh") != first


def test_a_failed_fit_fails_the_study_and_is_named(study, tmp_path):
    with pytest.raises(LupiError, match=r"knn-mf-tb failed on split \d: gamma"):
        study(parameters={"gamma": 7})
    assert not (tmp_path / "out/results.parquet").exists()


def test_rows_and_columns_that_cannot_be_used_are_counted(study, table, caplog):
    f0, s0, kind = (
        table["f0"].to_numpy().copy(),
        table["s0"].to_numpy().copy(),
        table["kind"].to_pylist(),
    )
    f0[:3], s0[3:8], kind[8:12] = [np.nan, np.inf, -9999], np.nan, [None, "", " ", "nan"]
    table = with_column(with_column(with_column(table, "f0", f0), "s0", s0), "kind", kind)
    table = table.append_column("flat", [[2.5] * 200]).append_column("twin", table["f1"])
    table = with_column(table, "objid", np.arange(200) // 2)
    with caplog.at_level(logging.INFO):
        rows = study(table, features=["f0", "F1", "flat", "twin"], id="objid").rows
    assert rows.counts == {
        "read": 200, "bad_features": 3, "unused": 0, "unlabelled": 4,
        "labelled": 193, "labelled_with_spectra": 188,
    }  # fmt: skip
    assert rows.bad_values["f0"] == {"missing": 1, "infinite": 1, "sentinel -9999": 1}
    assert rows.columns.features == ["f0", "f1"]
    for said in ("flat is constant", "twin repeats f1", "repeat an ID", "3 left out"):
        assert said in caplog.text


def test_a_singular_covariance_is_reported(study, table):
    table = with_column(table, "f2", table["f0"].to_numpy() - table["f1"].to_numpy())
    summary = study(table, variants=["knn-it-tb", "mf-ext"])
    assert any("linearly dependent" in warning for warning in summary.warnings)
    assert summary.variants["knn-it-tb"].error.mean < 0.5


@pytest.mark.parametrize(
    ("column", "values", "settings", "message"),
    [
        ("kind", ["a"] * 200, {}, "only one class, 'a'"),
        ("kind", ["a"] * 198 + ["b"] * 2, {}, "needs 3 usable rows to be split, but 'b' has 2"),
        ("kind", np.arange(200) / 7, {}, "200 different values"),
        ("f1", [np.nan] * 200, {}, "none of the 200 rows.*f1 is bad in 200"),
        ("f1", ["x"] * 200, {}, "f1 holds 'x'"),
        ("s0", [np.nan] * 200, {"privileged": ["s0"]}, "s0 has no valid value"),
        ("s0", [1, 2] + [np.nan] * 198, {}, "only 2 labelled rows have all"),
        ("objid", np.arange(200) + 5.8e17, {"id": "objid"}, "floating-point"),
        (None, None, {"features": ["f9"]}, "no column 'f9'"),
        (None, None, {"features": ["f0", "s0"]}, "s0 cannot be both a feature and privileged"),
        (None, None, {"label": None}, "give --label"),
        (None, None, {"privileged": []}, "knn-mf-tb cannot run without privileged data"),
        (None, None, {"variants": ["gmlqv"]}, "no variant 'gmlqv'; try gmlvq"),
        (None, None, {"model": "boosted-trees"}, "cannot be saved"),
        (None, None, {"parameters": {"kk": 1}}, "no parameter 'kk'"),
        (None, None, {"label_curve": [151]}, "151 labels, but a split has 150"),
    ],
)
def test_bad_input_is_refused_with_its_cause(study, table, column, values, settings, message):
    with pytest.raises((LupiError, CatalogError), match=message):
        study(with_column(table, column, values) if column else table, **settings)


def test_the_smallest_classes_run_with_every_variant(study, table):
    tiny = with_column(table.slice(0, 9), "kind", [1, 2, 10] * 3)
    summary = study(
        tiny, variants=list(VARIANTS), tune=True, budget=2, splits=1, goal="balanced_error"
    )
    assert summary.rows.classes == [1, 2, 10] and len(summary.variants) == len(VARIANTS)


def test_names_stay_text_in_the_report(study, table, tmp_path):
    odd = "<script>$x^$</script>"
    table = with_column(
        table, "kind", ["_<b>$\\a$" if k == "disc" else k for k in table["kind"].to_pylist()]
    )
    study(
        table.rename_columns({"f0": odd}), features=[odd, "f1"], variants=["mf-tb"], magnitude=odd
    )
    page = (tmp_path / "out/report.html").read_text()
    assert "<script>" not in page and "_<b>" not in page and "&lt;script&gt;$x^$" in page


def test_a_study_never_writes_over_its_table(table, tmp_path, client):
    pq.write_table(table, tmp_path / "results.parquet")
    settings = StudySettings(label="kind", features=["f0"], variants=["knn"])
    with pytest.raises(LupiError, match="would destroy it"):
        run_study(tmp_path / "results.parquet", tmp_path, settings, client)
    with pytest.raises(LupiError, match="would be read as part of that table"):
        run_study(tmp_path, tmp_path / "out", settings, client)


def test_a_study_with_no_model_keeps_the_earlier_one(study, tmp_path):
    study()
    assert study(variants=["majority"]).model is None
    assert load_model(tmp_path / "out/earlier-model.lupi").origin["privileged"] == []


def test_repeated_rows_draw_a_warning_without_an_id(study, table):
    (note,) = study(pa.concat_tables([table, table.slice(0, 30)])).rows.notes
    assert note.startswith("30 rows repeat")


@pytest.mark.parametrize("variant", ["gmlvq", "mf-tb", "local-gmlvq", "kt-gmlvq"])
def test_relevances_and_directions_follow_what_decides_the_class(study, tmp_path, variant):
    drawn = np.random.default_rng(0).normal(size=(1500, 4))
    y = (drawn @ [0, 2, 1, 0.4] > 0).astype(int)
    X, Z = drawn[:, :3] * [1, 100, 0.01], drawn[:, 1:3] ** 3
    study(as_table(X, y, Z), variants=[variant])
    portrait = portray(load_model(tmp_path / "out/model.lupi"), Sample(X, y, Z))
    assert_allclose(portrait.relevances, [0, 4 / 5, 1 / 5], atol=0.1)
    side = np.array(portrait.points)[:, 0] > 0
    assert abs(np.corrcoef(side, portrait.point_codes)[0, 1]) > 0.8


def test_selection_passes_over_a_relevant_column_that_few_rows_have(study, table):
    rare = np.where(np.arange(200) < 90, table["kind"].to_numpy() == "disc", np.nan)
    table = table.append_column("rare", [rare]).append_column(
        "noise", [np.cos(np.arange(200) * 9.1)]
    )
    summary = study(table, privileged=["noise", "rare", "s0"], select=1)
    assert summary.selected == {"s0": 2}


def test_a_balanced_goal_weights_a_variant_as_it_does_its_baseline():
    trainer = Trainer(Sample(*hidden_subspace(40, m=2)), Search(1, 2, "balanced_error", {}), 0)
    for variant in (v for name, v in VARIANTS.items() if "knn" not in name and name != "majority"):
        parameters = trainer.fit(variant, trainer.tune(variant)).classifier.get_params()
        assert "balanced" in [v for k, v in parameters.items() if k.endswith("class_weight")]


def test_two_studies_do_not_share_a_folder(study, tmp_path):
    with exclusive(tmp_path / "out"), pytest.raises(LupiError, match="another lupi run"):
        study()


def test_workers_can_be_given_the_rows_by_url(study, tmp_path):
    study(scratch=f"file://{tmp_path}/elsewhere", variants=["knn-it-tb"])
    study(out="plain", variants=["knn-it-tb"])
    assert results(tmp_path / "out") == results(tmp_path / "plain")
    assert not list(tmp_path.glob("out/work/rows-*"))
