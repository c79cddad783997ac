"""Small made-up files with known right results, each standing for a fault of real survey tables."""

import pyarrow.parquet as pq
import pytest

import lupi

pytestmark = pytest.mark.usefixtures("blank_figures")

QUICK = {"label": "kind", "model": "knn", "tune": False, "folds": 2}


@pytest.fixture
def cases(shared, monkeypatch):
    monkeypatch.chdir(shared / "cases/surveys")


@pytest.mark.parametrize(
    ("arguments", "column", "expected"),
    [
        ("noid_main.csv --join noid_labels.csv --id objid", "kind", ["E", None, "S"]),
        ("brick_main.csv --join brick_labels.csv --id BRICKID,OBJID", "kind", list("EESS")),
        (
            "radians_main.csv --join radians_labels.csv --radius 1 --position-unit rad",
            "kind",
            ["E", None, None],
        ),
        ("icrs_main.csv --join fk4_labels.ecsv --radius 2", "kind", 3),
        (
            "icrs_main.csv --join position_minus999.csv --radius 1 --sentinel -999",
            "kind",
            ["E", None, "S"],
        ),
        ("implied_decimals.txt", -1, [17.25, 18.5, 19.03]),
        ("hash_row.ecsv", 0, 3),
        ("nul_padding.csv", "name", ["GAL9001", "GAL9002"]),
        ("units_above_names.csv", "TYPE", 3),
        ("id_with_point.csv --id objid", "objid", ["1237650000000000101", "1237650000000000203"]),
    ],
)
def test_imports(cases, cli, tmp_path, arguments, column, expected):
    cli("catalog", "import", *arguments.split(), "--out", tmp_path / "out")
    values = pq.read_table(tmp_path / "out/catalog.parquet")[column]
    assert (len(values.drop_null()) if expected == 3 else values.to_pylist()) == expected


@pytest.mark.parametrize(
    ("arguments", "doubt"),
    [
        ("radians_main.csv --join radians_labels.csv --radius 1", "in radians?"),
        ("headerless_text.csv", "has no header"),
    ],
)
def test_doubts_are_named(cases, cli, tmp_path, arguments, doubt):
    done = cli("catalog", "import", *arguments.split(), "--out", tmp_path / "out", check=False)
    assert done.returncode and doubt in " ".join(done.stderr.split())


def test_training_and_prediction(cases):
    held = lupi.train(
        "source_id_repeats.csv", features=[f"x{n}" for n in range(6)], **QUICK
    ).heldout
    assert (held["truth"] != held["label"]).mean() > 0.35

    model = lupi.train("clean.csv", features=["g_r", "conc"], define={"g_r": "g-r"}, **QUICK).model
    assert lupi.predict(model, "source_id.csv")["source_id"][0] == 4_000_000_000_000_000_001
    assert len(lupi.predict(model, "true_false.csv", where="compact <> 'true'")) == 52
    assert len(lupi.predict(model, "padded_text.parquet", where="type <> 'PSF'")) == 3
    assert list(lupi.predict(model, "none_cell.csv")["missing"]) == [0, 1, 0]

    lupi.train("true_false.csv", features=["conc", "compact"], **QUICK)
    model = lupi.train("true_false.parquet", features=["conc"], **QUICK).model
    assert len(lupi.evaluate(model, "true_false.csv").heldout) == 100


def test_a_polars_frame_is_labelled(cases):
    polars = pytest.importorskip("polars")
    model = lupi.train("clean.csv", features=["conc"], **QUICK).model
    assert len(lupi.predict(model, polars.read_csv("clean.csv"))) == 100
