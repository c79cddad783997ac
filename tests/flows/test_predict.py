import csv
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.table import Table
from numpy.testing import assert_allclose, assert_array_equal

from lupi_catalogs import CatalogError, ImportSettings, derive_imaging, import_catalog, open_table
from lupi_core import load_model, save_model
from lupi_core.inputs import Inputs
from lupi_core.protocol.dataset import Dataset
from lupi_core.protocol.trainer import Tuning
from lupi_core.protocol.trial import Split, Trials
from lupi_core.protocol.variants import VARIANTS
from lupi_flows.errors import LupiError
from lupi_flows.fitting.settings import TrainSettings
from lupi_flows.predict import pieces
from lupi_flows.predict.settings import PredictSettings
from lupi_flows.predict.stage import run_predict
from lupi_flows.study.outputs import read_summary
from lupi_flows.train.stage import run_train
from tests.problems import as_table, hidden_subspace, with_column, write_problem

pytestmark = pytest.mark.usefixtures("blank_figures")

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "study-format-1"
X, Y, Z = hidden_subspace(900, m=3, classes=3)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    columns = write_problem(folder / "t.parquet", X[:600], Y[:600], Z[:600])
    run_train(folder / "t.parquet", folder, TrainSettings(**columns), report=False)
    return folder / "model.lupi"


@pytest.fixture
def new_rows():
    """Unseen rows: the first two unusable, the third far out, and columns in another order."""
    rows = X[600:].copy()
    rows[0, 1:], rows[1, [0, 2]], rows[2] = np.nan, -9999, 40
    table = as_table(rows, Y[600:], Z[600:]).select(["f2", "objid", "f0", "f1"])
    table = table.append_column("dec", [np.zeros(300)])
    return table.rename_columns({"f0": "F0"}).append_column("ra", [np.linspace(0, 359, 300)])


@pytest.fixture
def predict(model, tmp_path, client):
    def run(table, out="p.parquet", **settings):
        if isinstance(table, pa.Table):
            pq.write_table(table, tmp_path / "new.parquet", row_group_size=64)
            table = tmp_path / "new.parquet"
        return run_predict(model, table, tmp_path / out, PredictSettings(**settings), client)

    return run


def test_every_row_gets_its_id_label_probabilities_and_flags(
    predict, model, new_rows, tmp_path, monkeypatch
):
    monkeypatch.setattr(pieces, "PIECE_ROWS", 100)
    found = predict(new_rows, uncertain_below=0.9)
    out = pq.read_table(tmp_path / "p.parquet")
    assert out["objid"] == new_rows["objid"] and out["ra"] == new_rows["ra"]
    assert out["reason"].to_pylist()[:3] == ["no valid f1", "no valid f0", ""]
    assert out["label"].to_pylist()[:2] == out["p_odd"].to_pylist()[:2] == [None, None]
    assert out["unfamiliar"].to_pylist()[:3] == [False, False, True]
    labeller, rest = load_model(model), out.slice(3)
    p = np.column_stack([rest[f"p_{name}"] for name in labeller.classes])
    assert_allclose(p, labeller.predict_proba(X[603:]))
    assert_allclose(p.sum(axis=1), 1)
    assert_array_equal(rest["label"], labeller.classes_[p.argmax(axis=1)])
    assert_array_equal(rest["uncertain"], p.max(axis=1) < 0.9)
    assert np.mean(rest["label"].to_numpy() == as_table(X, Y, Z)["kind"].to_numpy()[603:]) > 0.85
    assert (found.rows, sum(found.labels.values()), found.warnings) == (300, 298, [])
    assert {path.name for path in tmp_path.iterdir()} == {"new.parquet", "p.parquet"}


@pytest.mark.parametrize("suffix", ["parquet", "fits", "csv"])
@pytest.mark.parametrize("kind", [pa.int64(), pa.uint64(), pa.string()])
def test_output_opens_in_astropy(predict, new_rows, tmp_path, suffix, kind):
    predict(new_rows, "plain.parquet")
    predict(new_rows.set_column(1, "objid", new_rows["objid"].cast(kind)), f"p.{suffix}")
    plain, read = pq.read_table(tmp_path / "plain.parquet"), Table.read(tmp_path / f"p.{suffix}")
    assert [int(value) for value in read["objid"]] == new_rows["objid"].to_pylist()
    assert [str(label) for label in read["label"][2:]] == plain["label"].to_pylist()[2:]
    assert_array_equal(read["p_disc"][2:], plain["p_disc"][2:])
    if suffix != "csv":
        assert read["p_disc"].description == "Calibrated probability of disc"
        assert read["unusable"].sum() == 2


def test_text_and_folders_give_the_parquet_result(predict, new_rows, tmp_path):
    predict(new_rows)
    (tmp_path / "parts").mkdir()
    for number, start in ((2, 0), (10, 150)):
        pq.write_table(new_rows.slice(start, 150), tmp_path / f"parts/{number}.parquet")
    Table(new_rows.to_pydict()).write(tmp_path / "new.csv")
    for source in ("parts", "new.csv"):
        predict(tmp_path / source, "other.parquet")
        other, plain = (pq.read_table(tmp_path / name) for name in ("other.parquet", "p.parquet"))
        assert other.select(["objid", "label", "reason"]) == plain.select(
            ["objid", "label", "reason"]
        )


def test_formulas_in_csv_stay_text(predict, new_rows, tmp_path):
    names = ["=1+1", "-12", "+SUM(A1)", 'a,"b"', "J0001-0932"]
    predict(new_rows.slice(0, 5).append_column("name", [names]), "p.csv", id="name")
    with (tmp_path / "p.csv").open() as file:
        assert [row["name"] for row in csv.DictReader(file)] == [
            "'=1+1",
            "-12",
            "'+SUM(A1)",
            *names[3:],
        ]


def test_rows_without_ids_are_numbered_and_no_rows_is_no_fault(
    predict, new_rows, tmp_path, monkeypatch
):
    monkeypatch.setattr(pieces, "PIECE_ROWS", 100)
    predict(new_rows.drop_columns("objid"))
    assert pq.read_table(tmp_path / "p.parquet")["row"].to_pylist() == list(range(300))
    assert (
        predict(new_rows.slice(0, 0), "none.fits").rows
        == len(Table.read(tmp_path / "none.fits"))
        == 0
    )


def test_the_command_takes_an_empty_table(cli, model, new_rows, tmp_path, client):
    pq.write_table(new_rows.slice(0, 0), tmp_path / "t.parquet")
    flags = ("--out", tmp_path / "p.csv", "--id", "row", "--scheduler", client.scheduler.address)
    assert "Wrote 0 rows" in cli("predict", model, tmp_path / "t.parquet", *flags).stdout
    assert (tmp_path / "p.csv").read_text().startswith('"row",')


def test_a_shifted_table_draws_a_warning(predict):
    (warning,) = predict(as_table(X + np.array([0, 1.5, 0]), Y, Z)).warnings
    assert "labels favour low f1" in warning


def test_a_stopped_run_resumes_unless_its_table_changed(
    model, new_rows, tmp_path, client, monkeypatch
):
    monkeypatch.setattr(pieces, "PIECE_ROWS", 64)
    source, out = tmp_path / "new.parquet", tmp_path / "p.parquet"

    def run(stop_at=None):
        steps = []

        def progress(step, done, total):
            steps.append(done)
            if done == stop_at:
                raise KeyboardInterrupt

        run_predict(model, source, out, PredictSettings(), client, progress)
        return steps[0], pq.read_table(out)["objid"]

    for rows, kept in ((new_rows, 3), (new_rows[::-1], 0)):
        pq.write_table(new_rows, source, row_group_size=64)
        with pytest.raises(KeyboardInterrupt):
            run(stop_at=3)
        if not kept:
            pq.write_table(rows, source, row_group_size=64)
        assert run() == (kept, rows["objid"])


def test_features_are_derived_from_real_raw_columns(shared, tmp_path, client):
    source = shared / "archives/rows/dr7_imaging_rows.csv"
    raw = open_table(source)
    derived = pa.table(derive_imaging(next(raw.batches(raw.columns))))
    redder = np.nan_to_num(derived["g_r"].to_numpy()) > 0.8
    pq.write_table(derived.append_column("red", [redder]), tmp_path / "t.parquet")
    features = ["g_r", "concentration_i", "asinh_lnl_exp_i"]
    settings = TrainSettings(label="red", features=features, model="gmlvq", tune=False)
    run_train(tmp_path / "t.parquet", tmp_path, settings, report=False)
    for table, out in ((source, "raw.parquet"), (tmp_path / "t.parquet", "derived.parquet")):
        run_predict(tmp_path / "model.lupi", table, tmp_path / out, PredictSettings(), client)
    from_raw, from_derived = (pq.read_table(tmp_path / f"{n}.parquet") for n in ("raw", "derived"))
    assert from_raw["p_true"] == from_derived["p_true"]
    assert from_raw["objID"][0].as_py() == 587727178986356823


def test_mistakes_are_refused_and_nothing_is_lost(predict, new_rows, tmp_path):
    predict(new_rows)
    before = (tmp_path / "p.parquet").read_bytes()
    floated = new_rows.set_column(1, "objid", new_rows["objid"].cast(pa.float64(), safe=False))
    for table, out, message in [
        (new_rows.drop_columns("f1"), "p.parquet", "the model needs f1"),
        (floated, "p.parquet", "floating-point"),
        (new_rows, "p.xlsx", "end the name with"),
        (new_rows, "new.parquet", "would destroy it"),
    ]:
        with pytest.raises((LupiError, CatalogError), match=message):
            predict(table, out)
    assert (tmp_path / "p.parquet").read_bytes() == before


def test_every_savable_variant_predicts_the_same_in_a_new_process(tmp_path):
    data, split = Dataset(Inputs(X[:200]), Y[:200], Z[:200]), Split(0, tuning=Tuning(folds=2))
    trials, expected = Trials(data, split, np.zeros(200, bool)), {}
    for name in (name for name, variant in VARIANTS.items() if variant.savable):
        estimator, _ = trials.estimator(VARIANTS[name])
        save_model(estimator, tmp_path / f"{name}.lupi")
        expected[name] = estimator.judge(Inputs(X))
    np.save(tmp_path / "X.npy", X)
    script = (
        "import glob, pickle, sys, numpy, lupi_core.inputs; "
        "X = lupi_core.inputs.Inputs(numpy.load('X.npy')); "
        "pickle.dump({f[:-5]: lupi_core.load_model(f).judge(X) for f in glob.glob('*.lupi')}, "
        "sys.stdout.buffer)"
    )
    found = pickle.loads(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path))
    assert found.keys() == expected.keys() >= {"best", "svm", "knn"}
    for name, before in expected.items():
        assert_array_equal(found[name].labels, before.labels)
        # An SVC is stored as plain arrays, and sums its kernels in another order.
        assert_allclose(found[name].probabilities, before.probabilities, 0, 1e-12 * (name == "svm"))


def test_a_study_and_models_of_format_1_still_open(cli, tmp_path, client):
    assert read_summary(FORMAT_1).verdicts.keys() == {"best"}
    rows = FORMAT_1 / "rows.parquet"
    run_predict(FORMAT_1 / "model.lupi", rows, tmp_path / "p.parquet", PredictSettings(), client)
    stored = pq.read_table(rows)
    assert_allclose(pq.read_table(tmp_path / "p.parquet")["p_disc"], stored["best"], atol=1e-9)
    values = np.column_stack([stored[name] for name in ("f0", "f1", "f2")])
    for name, labeller in load_model(FORMAT_1 / "variants.lupi").items():
        assert_allclose(labeller.predict_proba(values)[:, 0], stored[name], atol=1e-9)
    shown = cli("inspect", FORMAT_1 / "model.lupi").stdout
    assert "best" in shown and "f0, f1, f2" in shown and "relevance" in shown


def test_released_predictions_are_made_again_and_a_gap_is_still_unusable(tmp_path):
    folder = FORMAT_1.with_name("study-folder-format-1")
    table, out = pq.read_table(folder / "table.parquet"), tmp_path / "p.parquet"
    run_predict(folder / "study/model.lupi", table, out, PredictSettings())
    then, now = pq.read_table(folder / "predictions.parquet"), pq.read_table(out)
    assert now.column_names == [*then.column_names, "missing"]
    for name in then.column_names:
        if name.startswith("p_"):
            assert_allclose(now[name], then[name], atol=1e-9)
        else:
            assert now[name] == then[name]
    gappy = with_column(table, "colour", [np.nan] * len(table))
    found = run_predict(folder / "study", gappy, out, PredictSettings())
    assert found.unusable == {"no valid colour": len(table)} and not found.shares
    pure = {then["label"][0].as_py(): 0.9}
    with pytest.raises(LupiError, match="format 1, has no held-out record"):
        run_predict(folder / "study", table, out, PredictSettings(pure=pure))


def test_an_input_is_safe_under_any_of_its_names(model, new_rows, tmp_path):
    source = tmp_path / "in.parquet"
    pq.write_table(new_rows, source)
    (tmp_path / "link.parquet").symlink_to(source)
    for name in (f"file://{source}", f"local://{source}", tmp_path / "link.parquet"):
        with pytest.raises(LupiError, match="would destroy it"):
            run_predict(model, name, source, PredictSettings())
    assert pq.read_table(source).column_names == new_rows.column_names


def test_a_rerun_clears_what_a_kill_during_writing_left(model, new_rows, tmp_path):
    pq.write_table(new_rows, tmp_path / "new.parquet")
    script = (
        "import os, sys, lupi, lupi_flows.predict.stage as stage\n"
        "stage.write_table = lambda path, *rest: (path.write_text('half'), os._exit(9))\n"
        "lupi.predict(sys.argv[1], 'new.parquet', out='p.parquet')"
    )
    assert subprocess.run([sys.executable, "-c", script, model], cwd=tmp_path).returncode == 9
    assert not (tmp_path / "p.parquet").exists() and list(tmp_path.glob(".*"))
    run_predict(model, tmp_path / "new.parquet", tmp_path / "p.parquet", PredictSettings())
    assert {path.name for path in tmp_path.iterdir()} == {"new.parquet", "p.parquet"}


def test_a_model_that_is_replaced_during_a_run_does_not_change_it(
    model, new_rows, tmp_path, monkeypatch
):
    copy = Path(shutil.copy(model, tmp_path))
    run_predict(copy, new_rows, tmp_path / "first.parquet", PredictSettings())

    def open_after_a_refresh(*arguments):
        shutil.copy(FORMAT_1 / "model.lupi", copy)
        return open_table(*arguments)

    monkeypatch.setattr("lupi_flows.predict.stage.open_table", open_after_a_refresh)
    run_predict(copy, new_rows, tmp_path / "second.parquet", PredictSettings())
    first, second = (pq.read_table(tmp_path / f"{name}.parquet") for name in ("first", "second"))
    assert first.equals(second) and copy.read_bytes() != model.read_bytes()


def test_columns_are_kept_and_a_mostly_empty_one_is_not_the_id(predict, new_rows, tmp_path):
    sparse = pa.array([7, 8, *[None] * 298])
    table = new_rows.set_column(1, "objid", sparse).append_column("label", [["x"] * 300])
    table = table.append_column("name", [[f"J{n}" for n in range(300)]])
    predict(table, keep=["label", "objid", "twice"], define={"twice": "2 * ra"}, where="ra > 100")
    out, kept = pq.read_table(tmp_path / "p.parquet"), table["ra"].to_numpy() > 100
    assert out.column_names[:7] == ["name", "ra", "dec", "input_label", "objid", "twice", "label"]
    assert out["name"] == table["name"].filter(kept)
    assert_array_equal(out["twice"], 2 * table["ra"].to_numpy()[kept])
    for mistake, message in [
        ({"keep": ["nme"]}, "did you mean name"),
        ({"define": {"f00": "f1"}}, "--define f00 has no effect"),
        ({"cleaning": {"ranges": {"f00": (0, 1)}}}, "--range cannot apply"),
        ({"pure": {"spiral": 0.9}}, "classes are disc, odd, round"),
    ]:
        with pytest.raises((LupiError, CatalogError), match=message):
            predict(table, **mistake)


def test_a_hats_catalogue_gives_one_with_the_same_partitions(shared, tmp_path, client):
    source, out = shared / "data/hats_delve", tmp_path / "labels"
    table = open_table(source)
    ra, dec = table.position
    settings = TrainSettings(label="north", features=[ra, dec], where=f"{ra} * 1000 % 50 < 1")
    middle = np.median(next(table.batches([dec]))[0])
    settings.define = {"north": f"{dec} > {middle}"}
    run_train(source, tmp_path / "model", settings, report=False)
    for _ in range(2):
        found = run_predict(tmp_path / "model", source, out, PredictSettings(), client)
    labels = open_table(out)
    assert found.rows == 18_423 and labels.hats.pixels == table.hats.pixels
    assert [piece.rows for piece in labels.pieces(1)] == [piece.rows for piece in table.pieces(1)]
    batch = next(labels.batches([dec, "label"]))
    assert np.mean((batch[dec].to_numpy() > middle) == (np.array(batch["label"]) == "true")) > 0.9
    (out / "notes.txt").write_text("mine")
    with pytest.raises(LupiError, match="txt is in the way"):
        run_predict(tmp_path / "model", source, out, PredictSettings())


def test_a_study_a_model_and_predictions_of_format_2_still_open(tmp_path):
    folder = FORMAT_1.with_name("study-folder-format-2")
    summary, out = read_summary(folder / "study"), tmp_path / "p.parquet"
    held = pq.read_table(folder / "study/heldout.parquet")
    assert summary.format_version == 2 and summary.versions["lupi"] == "0.2.0"
    assert summary.model.error == pytest.approx(np.mean(np.array(held["truth"]) != held["label"]))
    table = FORMAT_1.with_name("study-folder-format-1") / "table.parquet"
    assert run_predict(folder / "study", table, out, PredictSettings()).shares
    then, now = pq.read_table(folder / "predictions.parquet"), pq.read_table(out)
    for name in then.column_names:
        if name.startswith("p_"):
            assert_allclose(now[name], then[name], atol=1e-5)
        else:
            assert now[name] == then[name]


def test_workers_write_a_folder_that_replaces_only_lupis_own(
    model, new_rows, tmp_path, client, monkeypatch
):
    monkeypatch.setattr(pieces, "PIECE_ROWS", 100)
    (source := tmp_path / "small files").mkdir()
    for start in range(0, 300, 20):
        pq.write_table(new_rows.slice(start, 20), source / f"{start}.parquet")
    run_predict(model, new_rows, tmp_path / "whole.parquet", PredictSettings())
    whole, out = pq.read_table(tmp_path / "whole.parquet"), tmp_path / "labels"
    for where in (client, None):
        assert run_predict(model, source, f"{out}/", PredictSettings(), where).rows == 300
        assert len(list(out.glob("*.parquet"))) == 3 and pq.read_table(out).equals(whole)
    run_predict(model, source / "0.parquet", out, PredictSettings())
    assert pq.read_table(out).equals(whole[:20])
    (out / "notes.txt").write_text("mine")
    with pytest.raises(CatalogError, match=r"notes\.txt"):
        run_predict(model, source, out, PredictSettings())
    import_catalog(ImportSettings(table=source / "0.parquet"), tmp_path / "catalog")
    with pytest.raises(LupiError, match="which the labels would replace"):
        run_predict(model, source, tmp_path / "catalog", PredictSettings())
