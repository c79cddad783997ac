import logging
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import lupi
import lupi_core
import lupi_flows
from lupi_catalogs import CatalogError
from lupi_catalogs.outputs.locking import exclusive
from lupi_core import KnowledgeTransfer, load_model
from lupi_core.protocol.variant import Method
from lupi_core.protocol.variants import PAPER_EIGHT, VARIANTS
from lupi_flows.cluster import ClusterSettings, connect
from lupi_flows.cluster.fingerprint import code_digest
from lupi_flows.errors import LupiError
from lupi_flows.study.outputs import read_summary
from lupi_flows.study.plan import plan_study
from lupi_flows.study.settings import StudySettings
from lupi_flows.study.stage import run_study
from tests.problems import as_table, hidden_subspace, with_column, write_problem

QUICK = {"tune": False, "splits": 2, "controls": False, "variants": ["knn", "knn-mf-tb"]}


@pytest.fixture
def study(tmp_path):
    """Run a small study on a table, by default a simulated one of 200 rows."""
    columns = write_problem(tmp_path / "t.parquet", *hidden_subspace(200, m=3))

    def run(table=None, out="out", client=None, report=False, **settings):
        if table is not None:
            pq.write_table(table, tmp_path / "t.parquet")
        wanted = StudySettings(**columns | QUICK | settings)
        return run_study(tmp_path / "t.parquet", tmp_path / out, wanted, client, report=report)

    return run


@pytest.fixture
def table():
    return as_table(*hidden_subspace(200, m=3))


def results(folder, name="results"):
    return pq.read_table(folder / f"{name}.parquet").drop_columns("seconds").to_pylist()


def test_a_full_study_writes_everything_it_promises(study, tmp_path, client):
    curves = {"spectra_curve": [0.5, 1], "label_curve": [20, 100], "client": client, "report": True}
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
    assert {r["log_loss"] is None for r in results(out) if r["variant"] == "best"} == {False}
    assert summary.variants["gmlvq"].log_loss is None
    assert summary.controls["majority"].log_loss.mean == pytest.approx(np.log(2))
    judged = {(p.variant, p.value) for p in summary.curves if p.verdict}
    assert judged == {(name, labels) for name in summary.verdicts for labels in (20, 100)}
    assert len(pq.read_table(out / "heldout.parquet")) == 200 and (out / "report.html").exists()


def test_inline_one_worker_and_two_agree_exactly(study, tmp_path, client):
    asked = {"variants": ["it-ext", "knn-mf-tb", "best"], "tune": True, "budget": 2, "folds": 2}
    study(out="inline", **asked)
    study(out="two", client=client, **asked)
    with connect(ClusterSettings(workers=1)) as one:
        study(out="one", client=one, **asked)
    for other in ("one", "two"):
        assert results(tmp_path / other) == results(tmp_path / "inline")
        ours, theirs = (pq.read_table(tmp_path / n / "heldout.parquet") for n in ("inline", other))
        assert ours.equals(theirs)


@pytest.fixture
def judge(tmp_path, monkeypatch):
    """Give the verdicts and gains on a simulated problem, skipping what they do not rest on."""

    def without_references_or_a_model(*arguments):
        plan = plan_study(*arguments)
        needed = {str(control) for variant in plan.variants for control in variant.controls()}
        return plan._replace(saved=None, controls=[c for c in plan.controls if str(c) in needed])

    monkeypatch.setattr("lupi_flows.study.stage.plan_study", without_references_or_a_model)

    def run(rows, seed, informative, variants, **settings):
        problem = hidden_subspace(rows, seed, informative=informative)
        columns = write_problem(tmp_path / "t.parquet", *problem)
        wanted = StudySettings(**columns, seed=seed, tune=False, variants=variants, **settings)
        return run_study(tmp_path / "t.parquet", tmp_path / "out", wanted, report=False)

    return run


@pytest.mark.parametrize("seed", [0, 1])
def test_spectra_that_reveal_a_hidden_subspace_helped(judge, seed):
    assert judge(1200, seed, True, ["knn-mf-tb"]).verdicts == {"knn-mf-tb": "helped"}


def test_the_label_curve_says_how_many_labels_the_spectra_are_worth(judge):
    summary = judge(1200, 0, True, ["knn-mf-tb"], label_curve=[30, 100, 300], goal="log_loss")
    at = {(p.variant, p.value): p for p in summary.curves if not p.control}
    few = at["knn-mf-tb", 30]
    assert few.verdict == "helped" and few.score == few.log_loss
    assert few.gains["baseline"].mean == pytest.approx(at["knn", 30].score.mean - few.score.mean)
    beaten = [n for n in (30, 100, 300) if at["knn", n].score.mean > few.score.mean]
    assert few.worth_labels > max(beaten) >= 100


def test_noise_did_not_help_though_the_labels_in_its_pairs_did(judge):
    summary = judge(1200, 0, False, ["knn-it-tb"])
    assert summary.verdicts == {"knn-it-tb": "no measurable gain"}
    assert summary.gains["knn-it-tb"]["baseline"].mean > 0.02


def test_noise_seldom_helps(judge):
    """The test's level is one in forty."""
    verdicts = [judge(200, seed, False, ["knn-mf-tb"]).verdicts["knn-mf-tb"] for seed in range(40)]
    assert verdicts.count("helped") <= 1


def test_a_rerun_fits_only_what_is_missing_or_changed(study, table, tmp_path):
    def stamps():
        return {f: f.stat().st_mtime_ns for f in tmp_path.glob("out/work/fits/*")}

    study()
    first, before = results(tmp_path / "out"), stamps()
    damaged = next(iter(before))
    damaged.write_bytes(damaged.read_bytes()[:100])
    study()
    assert results(tmp_path / "out") == first
    assert {f for f in before if stamps()[f] != before[f]} == {damaged}
    before = stamps()
    study(
        magnitude="f0", id="row", parameters={"C": 3}, table=table.append_column("x", table["f1"])
    )
    assert stamps() == before
    study(splits=3, variants=["knn", "knn-mf-tb", "knn-it-tb"])
    assert len(stamps()) == len(before) + 5
    for change in (
        {"seed": 1},
        {"parameters": {"k": 1}},
        {"table": with_column(table, "f0", table["f0"].to_numpy()[::-1])},
    ):
        study(**change)
        study(out="fresh", **change)
        assert results(tmp_path / "out") == results(tmp_path / "fresh") != first


@pytest.fixture
def edit_source(tmp_path, monkeypatch):
    """Have lupi look for its source in a copy, and give a function that edits a file there."""
    for package in (lupi_core, lupi_flows):
        source, copy = Path(package.__file__).parent, tmp_path / package.__name__
        shutil.copytree(source, copy, ignore=shutil.ignore_patterns("__pycache__"))
        monkeypatch.setattr(package.__spec__, "origin", str(copy / "__init__.py"))

    def edit(file):
        (tmp_path / file).write_text("# edited")
        code_digest.cache_clear()

    yield edit
    code_digest.cache_clear()


def test_fits_are_redone_for_an_edit_of_the_core_and_not_of_a_command(study, edit_source, tmp_path):
    def stored_fits():
        study()
        return set(tmp_path.glob("out/work/fits/*.lupi"))

    first = stored_fits()
    edit_source("lupi_flows/cli/learning.py")
    assert stored_fits() == first
    edit_source("lupi_core/seeds.py")
    assert len(stored_fits() - first) == len(first) > 0


class Doubling(TransformerMixin, BaseEstimator):
    """A teacher with no `components_` and no `metric_`."""

    def fit(self, X, y=None, privileged=None):
        self.fitted_ = True
        return self

    def transform(self, X):
        return 2 * X


def test_a_users_own_estimators_go_through_the_same_controls(table, client):
    class Local(LogisticRegression):
        """Only its value can reach a worker, which has no such module."""

    taught = make_pipeline(KnowledgeTransfer(n_centres=20), LogisticRegression())
    teacher = Method("doubling", lambda parameters, context: Doubling(), uses_spectra=True)
    variants = {
        "plain": Local(),
        "taught": lupi.Variant.of(taught, baseline=LogisticRegression()),
        "doubled": replace(VARIANTS["it-tb"], teacher=teacher, savable=False),
    }
    columns = ("kind", ["f0", "f1", "f2"], ["s0", "s1"])
    result = lupi.study(table, *columns, variants=variants, splits=2, tune=False, client=client)
    summary = result.summary
    assert set(summary.verdicts) == {"taught", "doubled"} and result.model is None
    assert set(summary.gains["taught"]) == {"baseline", "shuffled", "shuffled-in-class"}
    assert summary.variants["plain"].error == summary.controls["taught-untaught"].error
    assert summary.variants["plain"].log_loss.mean < 0.5
    for name, scores in summary.variants.items():
        assert re.search(rf"^{name} +{100 * scores.error.mean:.2f} \(", str(result), re.MULTILINE)
    assert "doubled" in result.report.read_text()
    with pytest.raises(LupiError, match="a name or a scikit-learn classifier"):
        lupi.study(table, *columns, variants=[3])


def test_test_where_holds_out_those_rows_and_no_others(study, table):
    summary = study(test_where="f0 > 0.5", variants=["knn"])
    f0, kinds = table["f0"].to_numpy(), table["kind"].to_numpy()
    assert (summary.rows.n_test, summary.rows.n_train) == ((f0 > 0.5).sum(), (f0 <= 0.5).sum())
    tested = np.sum(summary.variants["knn"].confusion, axis=1) / 2
    assert tested.tolist() == np.unique(kinds[f0 > 0.5], return_counts=True)[1].tolist()


def test_repeated_ids_and_groups_cannot_flatter_the_error(study, table):
    noise = with_column(table, "kind", np.random.default_rng(0).choice(["a", "b"], 200))
    thrice = pa.concat_tables([noise] * 3)
    nearest = {"variants": ["knn"], "parameters": {"k": 1}}
    for together in ({}, {"id": "row", "group": "plate", "define": {"plate": "objid % 1000"}}):
        summary = study(thrice, **nearest, **together)
        assert summary.variants["knn"].error.mean > 0.35 and summary.model.error > 0.35
    apart = study(thrice, **nearest, id="row")
    assert apart.variants["knn"].error.mean < 0.1
    assert apart.rows.notes[0].startswith("400 rows repeat")


def test_rows_with_gaps_train_the_default_model_but_all_meet_the_same_test_rows(study, table):
    f0 = np.where(np.arange(200) < 40, np.nan, table["f0"].to_numpy())
    alone = study(with_column(table, "f0", f0), variants=["knn"])
    both = study(variants=["knn", "best"])
    assert (alone.rows.counts["bad_features"], both.rows.counts["with_gaps"]) == (40, 40)
    assert both.variants["knn"].error.mean == alone.variants["knn"].error.mean
    assert (both.rows.n_test, both.model.rows) == (40, 200)
    assert study(variants=["best"]).rows.n_test == 50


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
        ("kind", np.arange(200) / 7, {}, "at least 200 different values"),
        ("f1", [np.nan] * 200, {}, "none of the 200 rows.*f1 is bad in 200"),
        ("f1", ["x"] * 200, {}, "f1 holds 'x'"),
        ("s0", [np.nan] * 200, {"privileged": ["s0"]}, "s0 has no valid value"),
        ("s0", [1, 2] + [np.nan] * 198, {}, "only 2 labelled rows have all"),
        ("objid", np.arange(200) + 5.8e17, {"id": "objid"}, "floating-point"),
        (None, None, {"features": ["f9"]}, "no column 'f9'"),
        (None, None, {"features": ["f0", "s0"]}, "s0 cannot be both a feature and privileged"),
        (None, None, {"label": None}, "--label or --votes"),
        (None, None, {"privileged": []}, "knn-mf-tb cannot run without privileged data"),
        (None, None, {"variants": ["gmlqv"]}, "no variant 'gmlqv'; try gmlvq"),
        (None, None, {"model": "boosted-trees"}, "cannot be saved"),
        (None, None, {"parameters": {"kk": 1}}, "no parameter 'kk'"),
        (None, None, {"cleaning": {"ranges": {"f00": (0, 1)}}}, "--range cannot.*did you mean f0"),
        (None, None, {"features": [f"f{n}" for n in range(5000)]}, "5,000 features.*limit"),
        (None, None, {"where": "f0 > 99"}, "none of the 200 rows meets"),
        (None, None, {"test_where": "f0 > 99"}, "no labelled row to test on"),
        (None, None, {"test_where": "kind = 'disc'"}, "leave 0 of 'disc' to train"),
        (None, None, {"test_where": "f0"}, "must be a condition"),
        (None, None, {"group": "g", "define": {"g": "f0 > 0"}}, "must lie in 3 groups"),
        (None, None, {"weight": "f0"}, "weight in f0 is negative"),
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


def test_a_study_never_writes_over_its_table(table, tmp_path, client):
    pq.write_table(table, tmp_path / "results.parquet")
    settings = StudySettings(label="kind", features=["f0"], variants=["knn"])
    with pytest.raises(LupiError, match="would destroy it"):
        run_study(tmp_path / "results.parquet", tmp_path, settings, client)
    with pytest.raises(LupiError, match="would be read as part of it"):
        run_study(tmp_path, tmp_path / "out", settings, client)


def test_a_study_with_no_model_keeps_the_earlier_one(study, tmp_path):
    study()
    assert study(variants=["majority"]).model is None
    assert load_model(tmp_path / "out/earlier-model.lupi").origin["privileged"] == []


@pytest.mark.parametrize("variant", ["gmlvq", "mf-tb", "local-gmlvq", "kt-gmlvq", "best"])
def test_relevances_and_directions_follow_what_decides_the_class(study, variant):
    drawn = np.random.default_rng(0).normal(size=(1500, 4))
    y = (drawn @ [0, 2, 1, 0.4] > 0).astype(int)
    X, Z = drawn[:, :3] * [1, 100, 0.01], drawn[:, 1:3] ** 3
    portrait = study(as_table(X, y, Z), variants=[variant], splits=1, folds=2).portrait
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


def test_two_studies_do_not_share_a_folder(study, tmp_path):
    with exclusive(tmp_path / "out"), pytest.raises(LupiError, match="another lupi run"):
        study()


def test_workers_can_be_given_the_rows_by_url(study, tmp_path, client):
    study(scratch=f"file://{tmp_path}/elsewhere", client=client, variants=["knn-it-tb"])
    study(out="plain", variants=["knn-it-tb"])
    assert results(tmp_path / "out") == results(tmp_path / "plain")
    assert not list(tmp_path.glob("out/work/rows-*"))


@pytest.mark.parametrize(
    "name",
    [
        "results.parquet",
        "curves.parquet",
        "summary.json",
        "model.lupi",
        "figures/errors.png",
        "work",
    ],
)
def test_a_strangers_file_in_the_way_is_refused_before_any_work(study, tmp_path, name):
    theirs = tmp_path / "out" / name
    theirs.parent.mkdir(parents=True, exist_ok=True)
    theirs.write_text('{"format_version": 1}')
    with pytest.raises(LupiError, match=f"{name} is in the way"):
        study()
    assert theirs.read_text() == '{"format_version": 1}' and not list(tmp_path.glob("out/work/*"))


def test_a_rerun_replaces_and_removes_only_its_own_files(study, tmp_path):
    out = tmp_path / "out"
    theirs = [out / name for name in ("notes.txt", "figures/mine.png", "work/rows-2024.parquet")]
    for file in theirs:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("mine")
    study(label_curve=[20])
    assert (out / "curves.parquet").exists()
    study(seed=1)
    assert not (out / "curves.parquet").exists() and len(list(out.glob("work/rows-*"))) == 2
    assert [file.read_text() for file in theirs] == ["mine"] * 3
    pq.write_table(pq.read_table(out / "results.parquet").slice(1), out / "results.parquet")
    with pytest.raises(LupiError, match="has changed since"):
        study()


def test_a_released_folder_opens_draws_its_report_and_takes_a_rerun(study, tmp_path, cli):
    released = Path(__file__).parents[1] / "fixtures/study-folder-format-1/study"
    shutil.copytree(released, tmp_path / "out")
    before = read_summary(tmp_path / "out")
    cli("report", tmp_path / "out")
    assert read_summary(tmp_path / "out") == before and before.format_version == 1
    assert (tmp_path / "out/model.lupi").read_bytes() == (released / "model.lupi").read_bytes()
    shutil.copytree(released, tmp_path / "again")
    for out in ("out", "again"):
        assert study(out=out).format_version == 3
        assert not (tmp_path / out / "curves.parquet").exists()
        assert not list((tmp_path / out).glob("figures/*"))
