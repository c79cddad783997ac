"""Filled-in sheets become labels, however a spreadsheet saved them. The rows are simulated."""

import numpy as np
import pandas as pd
import pytest

import lupi

pytestmark = pytest.mark.usefixtures("blank_figures")

QUICK = {"label": "kind", "features": ["x"], "model": "knn", "tune": False}
FIRST_ID = 4_295_806_720_123_456_701


@pytest.fixture(scope="module")
def table():
    x = np.random.default_rng(0).normal(size=200)
    kind = pd.Series(np.where(x > 0, "spiral", "elliptical"))
    return pd.DataFrame(
        {"source_id": FIRST_ID + np.arange(200), "x": x, "kind": kind[:30]}, range(200)
    )


@pytest.fixture
def sheet(table):
    rows = table[100:110]
    answers = np.where(rows["x"] > 0, "spiral", "elliptical")
    return rows[["source_id", "x"]].assign(row=rows.index, answer=answers, drawn="random")


def merged(table, *sheets, **more):
    held = lupi.train(table, answers=list(sheets), **QUICK | more).heldout
    return dict(held[held["row"] >= 30][["row", "truth"]].to_numpy())


def expected(sheet):
    return dict(sheet[["row", "answer"]].to_numpy())


@pytest.mark.parametrize(
    "saving",
    [
        {},
        {"sep": ";", "decimal": ",", "encoding": "utf-8-sig", "lineterminator": "\r\n"},
        {"sep": "\t", "encoding": "utf-16"},
    ],
)
def test_a_sheet_is_merged_by_id_as_it_was_saved(table, sheet, tmp_path, saving):
    typed = sheet.assign(answer=" " + sheet["answer"].str.title(), row=0)[::-1]
    typed.rename(columns=str.upper).to_csv(tmp_path / "next.csv", index=False, **saving)
    assert merged(table, tmp_path / "next.csv") == expected(sheet)


def test_the_command_takes_several_sheets_and_blank_answers(table, sheet, tmp_path, cli):
    table.to_parquet(tmp_path / "t.parquet")
    sheet[:6].to_csv(tmp_path / "a.csv", index=False)
    sheet.assign(answer=sheet["answer"].where(sheet["row"] > 103)).to_csv(
        tmp_path / "b.csv", index=False
    )
    flags = ["--label=kind", "--features=x", "--model=knn", "--no-tune", "--out", tmp_path / "m"]
    cli("train", tmp_path / "t.parquet", *flags, *(f"--answers={tmp_path}/{n}.csv" for n in "ab"))
    assert len(lupi.read_table(tmp_path / "m/heldout.parquet")) == 40


@pytest.mark.parametrize(
    "rounded", [lambda n: f"{n:.5E}", lambda n: n // 10**4 * 10**4, lambda n: f"{n:.1f}"]
)
def test_rounded_ids_are_refused_and_the_answers_can_be_rescued(table, sheet, tmp_path, rounded):
    sheet.assign(source_id=sheet["source_id"].map(rounded)).to_csv(tmp_path / "s.csv", index=False)
    with pytest.raises(lupi.LupiError, match=r"rounded.*delete that column"):
        merged(table, tmp_path / "s.csv")
    assert merged(table, sheet.drop(columns="source_id").round(2)) == expected(sheet)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"answer": None}, "has no answers"),
        ({"answer": "eliptical"}, "'eliptical' looks like a misspelling of 'elliptical'"),
        ({"drawn": "hard"}, "has 'hard' in its column drawn"),
        ({"answer": "sprial"}, "misspelling of 'spiral'"),
        ({"source_id": np.arange(10)}, "10 of the answers name no row"),
        ({"source_id": FIRST_ID + 100}, f"source_id {FIRST_ID + 100} has conflicting answers"),
    ],
)
def test_a_faulty_sheet_gets_a_clear_message(table, sheet, change, message):
    with pytest.raises(lupi.LupiError, match=message):
        merged(table, sheet.assign(**change))


def test_row_numbers_do_not_place_answers_in_a_table_that_was_sorted(table, sheet):
    with pytest.raises(lupi.LupiError, match="in the same order"):
        merged(table.sort_values("x"), sheet.drop(columns="source_id"))


def test_a_new_class_is_learned_once_it_has_enough_answers(table, sheet, caplog):
    sheet["answer"] = ["merger"] * 3 + ["ring"] + list(sheet["answer"][4:])
    assert merged(table, sheet) == expected(sheet[sheet["answer"] != "ring"])
    assert "'ring' is a new class with too few answers" in caplog.text


def test_an_answer_counts_as_a_vote(table, sheet):
    share = (table["kind"] == "spiral").where(table["kind"].notna()).astype(float)
    voted = table.assign(cs=0.1 + 0.8 * share, el=0.9 - 0.8 * share)
    votes = {"label": None, "votes": {"spiral": "cs", "elliptical": "el"}}
    assert merged(voted, sheet, **votes) == expected(sheet)


def test_rows_that_the_model_chose_count_only_for_themselves(table, sheet):
    wrong = sheet["answer"].map({"spiral": "elliptical", "elliptical": "spiral"})
    result = lupi.train(table, answers=sheet.assign(answer=wrong, drawn="doubt"), **QUICK)
    held = result.heldout
    mistaken, chosen = held["label"] != held["truth"], held["row"] >= 30
    whole_table = (mistaken[chosen].sum() + 190 * mistaken[~chosen].mean()) / 200
    assert result.summary.model.error == pytest.approx(whole_table)
    assert whole_table < mistaken.mean() - 0.05


def test_grouped_thousands_in_a_sheet_change_no_score(table, sheet):
    chosen = sheet.assign(answer="spiral", drawn="doubt")
    errors = {
        lupi.train(table, answers=chosen.assign(among=among), **QUICK).summary.model.error
        for among in (17_000, 17_000.0, "17,000", "17.000", "17 000,00")
    }
    assert len(errors) == 1
