"""The labelling loop and lists of targets, on simulated rows."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import lupi

FIT = {"label": "kind", "features": ["mag", "colour"]}


def sky(n, seed, offset=0.0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"mag": rng.uniform(16, 22, n), "colour": rng.normal(size=n)})
    red = rng.random(n) < expit(4 * table["colour"] + offset)
    return table.assign(kind=np.where(red, "red", "blue"), ra=np.arange(n) / n, dec=-5.0)


def labelled(table, known):
    return table.assign(kind=table["kind"].where(known))


def test_two_rounds_of_answers_leave_the_figures_true_of_the_table():
    whole = sky(3000, 0, offset=-3)
    table, sheets = labelled(whole, whole.index < 30), []
    result = lupi.train(table, **FIT)
    for _ in range(2):
        sheet = lupi.suggest(result.model, table, count=40)
        assert sheet["answer"].isna().all() and "label" not in sheet
        assert 5 <= (sheet["drawn"][:20] == "random").sum() <= 8
        sheets.append(sheet.assign(answer=whole["kind"][sheet.index]))
        result = lupi.train(table, answers=sheets, **FIT)
    assert len(result.heldout) == 110
    doubt = pd.concat(sheets).groupby("drawn")["p_red"].agg(lambda p: (0.5 - abs(p - 0.5)).mean())
    assert doubt["doubt"] > 1.5 * doubt["random"]
    red = lupi.class_shares(result.model, table).set_index("class").loc["red"]
    assert red["low"] < (whole["kind"] == "red").mean() < red["high"] < red["low"] + 0.3


def test_where_labels_are_bright_suggestions_also_go_to_faint_rows():
    whole = sky(3000, 1)
    table = labelled(whole, (whole["mag"] < 20.5) & (whole.index < 400))
    sheet = lupi.suggest(lupi.train(table, **FIT).model, table, count=100)
    faint = (sheet["mag"] > 20.5).groupby(sheet["drawn"]).mean()
    assert faint["scarce"] > faint["random"] + 0.15


@pytest.fixture(scope="module")
def rare():
    whole = sky(8000, 2, offset=-9)
    table = labelled(whole, whole.index < 2000)
    return whole, table, lupi.train(table, **FIT)


def test_find_lists_the_likeliest_and_says_how_many_to_expect(rare, tmp_path, cli):
    whole, table, result = rare
    targets = lupi.suggest(result.model, table, count=150, find="RED")
    likeliest = lupi.predict(result.model, table[2000:])["p_red"].nlargest(150)
    assert targets["row"].tolist() == likeliest.index.tolist()
    found, stated = (whole["kind"][targets.index] == "red").sum(), targets.attrs["expected"]
    assert stated["low"] <= found <= stated["high"] < stated["low"] + 75
    table.to_parquet(path := tmp_path / "t.parquet")
    flags = ["--find=red", "--count=150", "--out", tmp_path / "targets.csv"]
    said = " ".join(cli("suggest", result.folder, path, *flags).stdout.split())
    assert f"{stated['value']:.0f} ({stated['low']:.0f} to {stated['high']:.0f})" in said
    with pytest.raises(lupi.LupiError, match="the model's classes are blue, red"):
        lupi.suggest(result.model, table, find="green")


def test_the_report_of_a_rare_class_leads_with_the_top_of_its_list(rare):
    held, first = rare[2].heldout, repr(rare[2]).split(". ")[0]
    count = (held["truth"] == "red").sum()
    hits = (held.nlargest(count, "p_red")["truth"] == "red").sum()
    assert f"the {count} held-out rows likeliest to be red" in first
    assert f"{hits / count:.0%}" in first and "error" not in first


def test_the_sky_link_is_in_degrees_whatever_the_table_has(rare):
    table = rare[1][2000:2003].assign(ra="10:00:00", dec="-00:30:00", sky=1.5)
    sheet = lupi.suggest(rare[2].model, table, count=2, keep=["sky"])
    assert all("?ra=150.0&dec=-0.5&" in link for link in sheet["sky"])
    assert sheet["input_sky"].tolist() == [1.5, 1.5]
