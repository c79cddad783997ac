"""Training and predicting on tables as surveys write them. All values are simulated."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lupi
from lupi_core import save_model

pytestmark = pytest.mark.usefixtures("blank_figures")

QUICK = {"label": "kind", "features": ["x"], "model": "knn", "tune": False, "folds": 2}
RELEASED = Path(__file__).parents[1] / "fixtures/expressions-format-2"
ROWS = np.arange(120)
LONG = 4_295_806_720_000_123_457 + 7 * ROWS


@pytest.fixture(scope="module")
def table():
    x = np.random.default_rng(0).normal(6 * (ROWS % 2))
    return pd.DataFrame({"x": x, "kind": np.where(ROWS % 2, "spiral", "E")})


@pytest.fixture(scope="module")
def model(table):
    return lupi.train(table, **QUICK).model


@pytest.mark.parametrize(
    "ids",
    [
        {"source_id": LONG[ROWS // 4]},
        {"id": ROWS, "TARGETID": LONG[ROWS // 4]},
        {"APOGEE_ID": [f"2M{row // 4:04}{' ' * (row % 2)}" for row in ROWS]},
        {"BRICKID": ROWS // 12, "OBJID": ROWS // 4 % 3},
    ],
)
def test_no_split_divides_an_objects_rows(table, ids, caplog):
    """The labels are random, so only an object's other rows can give them away."""
    kind = np.random.default_rng(1).choice(["a", "b"], 30)[ROWS // 4]
    repeated = pd.DataFrame({"x": ROWS // 4 + table["x"] / 1000, "kind": kind, **ids})
    found, leaky = (lupi.train(repeated, **QUICK | {"folds": 10}, id=id) for id in (None, "row"))
    errors = [(each.heldout["truth"] != each.heldout["label"]).mean() for each in (found, leaky)]
    assert errors[0] > errors[1] + 0.15
    assert "90 rows repeat an ID" in caplog.text


@pytest.mark.parametrize("placeholder", [-9999, -1, 0])
def test_placeholders_link_no_rows_and_mark_none_as_trained_on(table, placeholder, caplog):
    table = table.assign(source_id=np.where(ROWS < 40, placeholder, LONG))
    result = lupi.train(table, **QUICK)
    assert "repeat an ID" not in caplog.text
    assert lupi.predict(result.model, table)["trained_on"].tolist() == list(ROWS >= 40)


@pytest.mark.parametrize(
    "name", ["source_id", "TARGETID", "objectId", "object_id", "CATAID", "ls_id", "id_str"]
)
def test_labels_carry_a_surveys_id(model, table, name):
    found = lupi.predict(model, table.assign(field_id=ROWS, **{name: LONG}))
    assert list(found.columns[:2]) == [name, "label"] and found[name].tolist() == LONG.tolist()


def test_a_tables_own_id_stays_and_odd_columns_are_passed_over(model, table, caplog):
    found = lupi.predict(model, table.assign(id=ROWS, source_id=LONG))
    assert list(found.columns[:3]) == ["source_id", "id", "label"]
    found = lupi.predict(model, table.assign(source_id=LONG.astype(float), spec_id=ROWS % 3))
    assert found.columns[0] == "row" and "source_id is not used as the ID" in caplog.text


def test_a_key_of_several_columns_is_carried_and_recognised(table, tmp_path, cli):
    table = table.assign(plate=ROWS // 10, fiber=ROWS % 10)
    model = lupi.train(table[:60], **QUICK, id=["plate", "fiber"]).model
    save_model(model, tmp_path / "model.lupi")
    table.to_csv(tmp_path / "t.csv", index=False)
    out = tmp_path / "o.csv"
    cli("predict", tmp_path / "model.lupi", tmp_path / "t.csv", "--id", "PLATE,fiber", "--out", out)
    found = pd.read_csv(out, comment="#")
    assert found.iloc[:, :2].equals(table[["plate", "fiber"]])
    assert found["trained_on"].tolist() == list(ROWS < 60)
    assert list(lupi.predict(model, table).columns[:2]) == ["plate", "fiber"]
    assert "60 of these rows" in lupi.evaluate(model, table, id="plate,fiber").summary.warnings[0]
    assert {"plate", "fiber"} <= set(lupi.suggest(model, table.drop(columns="kind"), 3).columns)


def test_labels_that_differ_in_case_are_one_class(model, table, caplog):
    mixed = table.assign(kind=table["kind"].mask(ROWS % 10 == 1, "Spiral ").mask(ROWS == 0, "e"))
    result = lupi.train(mixed, **QUICK)
    assert result.model.classes == ["E", "spiral"]
    assert result.heldout["truth"].tolist() == table["kind"].tolist()
    assert "'Spiral' is read as the class 'spiral', in 12 rows" in caplog.text
    scored = lupi.evaluate(model, table.assign(kind=table["kind"].str.upper()))
    assert scored.heldout["truth"].tolist() == table["kind"].tolist()


def test_barred_hubble_types_stay_apart(table):
    types = table.assign(kind=np.array(["Sb", "SB", "Sab", "SAB", "SAb", "Sb"])[ROWS % 6])
    assert lupi.train(types, **QUICK).model.classes == ["SAB", "SAb", "SB", "Sab", "Sb"]


def test_flags_in_a_csv_serve_as_they_do_in_parquet(table, tmp_path):
    flags = table.assign(kind=table["kind"] == "E", compact=ROWS % 3 == 0)
    flags.to_csv(csv := tmp_path / "t.csv", index=False)
    asked = QUICK | {"features": ["x", "compact"]}
    model = lupi.train(flags, **asked).model
    assert lupi.train(csv, **asked).model.classes == model.classes
    assert len(lupi.evaluate(model, csv).heldout) == 120
    assert len(lupi.predict(model, csv, where="compact <> 'true'")) == 80


def test_every_where_must_hold(model, table, tmp_path, cli):
    save_model(model, tmp_path / "model.lupi")
    table.assign(n=ROWS).to_csv(tmp_path / "t.csv", index=False)
    cuts = ["n < 10 OR n >= 110", "kind <> 'SPIRAL'"]
    flags = ["--where", cuts[0], "--where", cuts[1], "--out", tmp_path / "o.csv"]
    cli("predict", tmp_path / "model.lupi", tmp_path / "t.csv", *flags)
    expected = [0, 2, 4, 6, 8, 110, 112, 114, 116, 118]
    assert pd.read_csv(tmp_path / "o.csv", comment="#")["row"].tolist() == expected
    assert lupi.predict(model, table.assign(n=ROWS), where=cuts)["row"].tolist() == expected


def test_a_released_model_keeps_the_meaning_of_its_expressions_and_classes(tmp_path):
    table, then = (pd.read_parquet(RELEASED / f"{n}.parquet") for n in ("table", "predictions"))
    model = lupi.load_model(RELEASED / "model.lupi")
    assert model.recipe.define["plain"] == "x * x"
    assert model.recipe.where == "exact(type <> 'sb')"
    save_model(model, tmp_path / "again.lupi")
    for each in (model, tmp_path / "again.lupi"):
        now = lupi.predict(each, table)
        assert now["label"].tolist() == then["label"].tolist()
        np.testing.assert_allclose(now["p_Late"], then["p_Late"], atol=1e-9)
    assert lupi.evaluate(model, table).heldout["truth"].tolist() == table["kind"].tolist()
    as_today = lupi.predict(model, table, define={"barred": "CAST(type = 'SB' AS INT)"})
    assert as_today["label"].tolist() != then["label"].tolist()
