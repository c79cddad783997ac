import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import lupi
from lupi_flows.report.methods import paragraph

pytestmark = pytest.mark.usefixtures("blank_figures")

QUICK = {"label": "kind", "features": ["x"], "model": "knn", "tune": False, "folds": 2}


@pytest.fixture(scope="module")
def table():
    """Simulated: x tells the two kinds apart."""
    red = np.arange(60) % 2
    x = np.random.default_rng(0).normal(3 * red)
    return pd.DataFrame({"x": x, "m_r": np.linspace(15, 20, 60), "kind": np.where(red, "a", "b")})


@pytest.fixture(scope="module")
def model(table):
    return lupi.train(table, **QUICK, define={"unused": "x + 1"}).model


def test_an_absolute_magnitude_does_not_hide_the_apparent_one(table):
    asked = QUICK | {"features": ["m_r", "M_r"], "define": {"M_r": "m_r - 35 + x"}}
    result = lupi.train(table, **asked, where="m_r < 18")
    assert result.model.features == ["m_r", "M_r"]
    assert len(result.heldout) == (table["m_r"] < 18).sum()
    renamed = table.rename(columns={"m_r": "rmag"})
    found = lupi.predict(result.model, renamed, define={"m_r": "rmag"}, keep=["M_r"])
    np.testing.assert_allclose(found["M_r"], table["m_r"] - 35 + table["x"])


def test_an_apparent_magnitude_does_not_stand_in_for_the_absolute_one(table):
    model = lupi.train(
        table.assign(M_r=table["x"] - 20), **QUICK | {"features": ["m_r", "M_r"]}
    ).model
    for use in (lupi.predict, lupi.evaluate, lupi.suggest):
        with pytest.raises(lupi.LupiError, match="needs m_r and M_r, but there is only m_r"):
            use(model, table)
    with pytest.raises(ValueError, match="needs m_r and M_r"):
        model.predict(table)


@pytest.mark.parametrize("use", [lupi.predict, lupi.evaluate, lupi.suggest])
@pytest.mark.parametrize("name", ["xx", "X", "mag"])
def test_a_definition_that_changes_nothing_is_refused(model, table, use, name):
    with pytest.raises(lupi.LupiError, match=f"--define {name} has no effect"):
        use(model, table, define={name: "m_r"})


def test_the_definitions_of_training_can_be_given_again(model, table):
    assert len(lupi.predict(model, table, define={"unused": "x + 1"})) == len(table)


@pytest.mark.parametrize("cleaning", [{"sentinels": [-9999999]}, {"ranges": {"kind": (0, 1)}}])
def test_cleaning_applies_to_numeric_labels(table, cleaning):
    codes = np.where(table.index < 10, -9999999, table["kind"] == "a")
    result = lupi.train(table.assign(kind=codes), **QUICK, **cleaning)
    assert (result.model.classes, len(result.heldout)) == ([0, 1], 50)


def test_a_label_called_name_is_not_also_the_id(model, table):
    result = lupi.evaluate(model, table.rename(columns={"kind": "name"}), label="name")
    assert result.summary.recipe.id is None


def test_a_result_never_shows_the_rows_of_a_later_run(model, table, tmp_path):
    first = lupi.evaluate(model, table, out=tmp_path)
    assert len(lupi.evaluate(model, table[:20], out=tmp_path).heldout) == 20
    with pytest.raises(lupi.LupiError, match="a later run has replaced"):
        _ = first.heldout


def test_results_with_no_model_leave_none_of_another_run_in_their_folder(model, table, tmp_path):
    lupi.train(table, **QUICK, out=tmp_path / "saved")
    lupi.study(table, "kind", ["x"], variants=["majority"], splits=2).save(tmp_path / "saved")
    other = table.assign(x=table["x"] + 1)
    for recalibrate in (True, False):
        lupi.evaluate(model, other, recalibrate=recalibrate, out=tmp_path / "scored")
    for folder in tmp_path.iterdir():
        assert [file.name for file in folder.glob("*.lupi")] == ["earlier-model.lupi"]


def test_a_file_that_an_input_folder_links_to_is_not_replaced(model, table, tmp_path):
    (tmp_path / "parts").mkdir()
    table.to_parquet(tmp_path / "parts" / "a.parquet")
    table.to_parquet(real := tmp_path / "real.parquet")
    (tmp_path / "parts" / "b.parquet").symlink_to(real)
    with pytest.raises(lupi.LupiError, match="would destroy it"):
        lupi.predict(model, tmp_path / "parts", out=real)


def test_every_kept_column_reaches_the_output(model, table):
    own = table.assign(label=1, input_label=2, row=3, objid=table.index).drop(columns="kind")
    found = lupi.predict(model, own, keep=["label", "input_label"])
    assert found.loc[0, ["input_input_label", "input_label"]].tolist() == [1, 2]
    assert lupi.suggest(model, own, 2, keep=["row"])["input_row"].tolist() == [3, 3]


def test_groups_of_odd_types(table):
    assert len(lupi.train(table.assign(g=None), **QUICK, group="g").heldout) == len(table)
    nested = pa.table(table).append_column("g", pa.array([[1] * n for n in table.index]))
    with pytest.raises((lupi.LupiError, lupi.CatalogError), match="cannot name groups"):
        lupi.train(nested, **QUICK, group="g")


def test_arithmetic_reads_text_as_numbers(model, table):
    for where in ("x + 0 < 1", "CAST(x AS FLOAT) < 1"):
        assert len(lupi.predict(model, table.astype(str), where=where)) == (table["x"] < 1).sum()


@pytest.mark.parametrize("use", [lupi.load_model, lambda path: lupi.predict(path, "t.csv")])
def test_a_model_that_is_not_there_is_named(use, tmp_path):
    for path, fault in ((tmp_path / "m.lupi", "does not exist"), (tmp_path, "holds no model.lupi")):
        with pytest.raises(lupi.LupiError, match=f"{path} {fault}; give the folder"):
            use(path)


@pytest.mark.parametrize("given", [95, "95", "95%"])
def test_a_percentage_in_place_of_a_fraction_is_told_what_to_give(model, table, given):
    for settings in ({"pure": {"a": given}}, {"uncertain_below": given}):
        with pytest.raises(lupi.LupiError, match=r"is a fraction: for 95%, give 0\.95$"):
            lupi.predict(model, table, **settings)
    with pytest.raises(lupi.LupiError, match="test_share is a fraction"):
        lupi.study(table, "kind", ["x"], test_share=given)


@pytest.mark.parametrize("ids", [range(60), [f"galaxy_{n:04}" for n in range(60)]])
def test_short_ids_of_another_table_are_not_taken_for_training_rows(table, ids):
    model = lupi.train(table.assign(id=ids), **QUICK).model
    other = table.assign(id=ids, x=-table["x"])
    assert not lupi.predict(model, other)["trained_on"].any()
    assert len(lupi.suggest(model, other.drop(columns="kind"), 5)) == 5
    assert not lupi.evaluate(model, other).summary.warnings
    assert lupi.predict(model, other, id="id")["trained_on"].all()
    assert "trained on 60 of" in lupi.evaluate(model, other, id="id").summary.warnings[0]
    assert lupi.predict(model, table.assign(id=ids)[::-1])["trained_on"].all()


def test_training_rows_are_known_without_ids_in_any_table(model, table, tmp_path):
    new = table.assign(x=table["x"] + 0.1)
    pd.concat([new, table[::-3]]).to_csv(file := tmp_path / "mixed.csv")
    assert "trained on 20 of" in lupi.evaluate(model, file).summary.warnings[0]
    with pytest.raises(lupi.LupiError, match=r"not trained on.* there are 0"):
        lupi.evaluate(model, table[:40], recalibrate=True)
    assert not lupi.evaluate(model, new).summary.warnings


def test_coarse_inputs_that_agree_by_chance_name_no_training_row(table):
    coarse = table.round({"x": 0})
    model = lupi.train(coarse, **QUICK).model
    assert not lupi.evaluate(model, coarse[:40]).summary.warnings
    assert lupi.evaluate(model, coarse).summary.seen_in_training


def test_a_column_in_place_of_its_name_gets_one_line(table):
    with pytest.raises(lupi.LupiError, match=r"^label: .* string, not a Series$"):
        lupi.train(table, table["kind"], ["x"])


def test_the_training_rows_are_known_in_the_table_that_a_filter_took_them_from(table):
    model = lupi.train(table, **QUICK, where="m_r < 18").model
    n_trained = (table["m_r"] < 18).sum()
    result = lupi.evaluate(model, table, recalibrate=True)
    assert f"trained on {n_trained} of these rows" in result.summary.warnings[0]
    assert result.model.origin["test"]["rows"] == len(table) - n_trained


def test_the_rows_of_a_recalibration_are_not_taken_as_held_out(model, table):
    other = table.assign(x=table["x"] + 1)
    adapted = lupi.evaluate(model, other, recalibrate=True).model
    assert "trained on 60 of" in lupi.evaluate(adapted, other).summary.warnings[0]
    with pytest.raises(lupi.LupiError, match="there are 0"):
        lupi.evaluate(adapted, other, recalibrate=True)
    assert not lupi.evaluate(adapted, table.assign(x=table["x"] + 2)).summary.warnings


def test_held_out_rows_keep_the_index_that_the_frame_had(table):
    frame = table.copy()
    result = lupi.train(frame, **QUICK)
    frame.index = frame.index[::-1]
    assert result.heldout["truth"].to_dict() == table["kind"].to_dict()


@pytest.mark.parametrize(("kind", "blank"), [(str, ""), (int, -9999)])
def test_a_blank_id_names_no_training_row(table, kind, blank):
    def with_ids(first):
        return table.assign(objid=[kind(first + n) if n % 6 else blank for n in table.index])

    model = lupi.train(with_ids(10**12), **QUICK).model
    other = with_ids(10**13).assign(x=table["x"] + 0.1)
    assert lupi.predict(model, with_ids(10**12))["trained_on"].sum() == 50
    assert not lupi.evaluate(model, other).summary.warnings
    assert len(lupi.suggest(model, other.drop(columns="kind"), 60)) == 60


def test_rounded_ids_that_training_passed_over_can_be_passed_over_again(table):
    rounded = table.assign(objid=1.2376e18 + 1e6 * table.index)
    model = lupi.train(rounded, **QUICK).model
    with pytest.raises(lupi.CatalogError, match=r"floating-point.*--id row"):
        lupi.predict(model, rounded)
    assert len(lupi.predict(model, rounded, id="row")) == len(table)


def test_zero_is_one_class_whatever_its_sign(table):
    stage = np.where(table["kind"] == "a", 1.0, np.where(table.index < 30, -0.3, 0.3))
    result = lupi.train(table.assign(stage=stage), **QUICK, define={"kind": "round(stage)"})
    assert (result.model.classes, result.summary.rows.class_sizes) == ([0, 1], [30, 30])


def test_a_row_with_a_vote_count_of_zero_can_be_suggested(table):
    votes = table.assign(a=0.1 + 0.8 * (table["kind"] == "a"), b=0.5, n=10 * (table.index >= 8))
    asked = QUICK | {"label": None, "votes": {"a": "a", "b": "b"}, "vote_count": "n"}
    model = lupi.train(votes, **asked).model
    assert sorted(lupi.suggest(model, votes, 20)["row"]) == list(range(8))
    with pytest.raises(lupi.LupiError, match="no usable row without a label"):
        lupi.suggest(model, votes.drop(columns="n"))


def test_a_study_tells_of_the_rows_that_test_where_leaves_unused(table):
    quick = {"variants": ["knn"], "tune": False, "splits": 1, "controls": False}
    paired = table.assign(pair=np.where(table.index < 10, table.index + 50, table.index))
    result = lupi.study(paired, "kind", ["x"], group="pair", test_where="m_r > 19.2", **quick)
    assert "the 10 labelled rows where m_r > 19.2, and trained on 40 others" in str(result)
    assert "A further 10 were left out" in str(result)
    gappy = table.assign(x=table["x"].where(table.index >= 5))
    quick["variants"] = ["knn", "boosted-trees"]
    with pytest.raises(lupi.LupiError, match="each that meets x IS NULL lacks a feature"):
        lupi.study(gappy, "kind", ["x", "m_r"], test_where="x IS NULL", **quick)
    summary = lupi.study(gappy, "kind", ["x", "m_r"], **quick).summary
    assert "5 lacked a feature, and served only" in " ".join(map(str, paragraph(summary)))


def test_recalibrating_on_one_group_is_refused_for_that_reason(model, table):
    with pytest.raises(lupi.LupiError, match=r"too few groups .* --group"):
        lupi.evaluate(model, table.assign(x=-table["x"], field=1), group="field", recalibrate=True)
