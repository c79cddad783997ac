"""A program that follows the manual of the last release keeps working."""

import json
from operator import attrgetter
from pathlib import Path

import pandas as pd
import pytest

import lupi
from tests.interface import commands, describe

RELEASED = json.loads((Path(__file__).parent / "fixtures/interface-0.2.0.json").read_text())


def broken_calls(old, new):
    """List the ways in which a call that suited the parameters `old` fails with `new`."""
    now = new["positional"] + new["keyword"]
    problems = [f"{name} is gone" for name in old["keyword"] if not {name, "**"} & {*now}]
    if new["positional"][: len(old["positional"])] != old["positional"]:
        problems.append(f"the positional order was {old['positional']}")
    return problems + [f"{name} is required" for name in {*new["required"]} - {*old["required"]}]


@pytest.mark.parametrize("name", RELEASED["names"])
def test_a_released_name_works_as_it_did(name):
    old, new = RELEASED["names"][name], describe(name)
    assert new.get("flow") == old.get("flow")
    assert set(old.get("bases", [])) <= set(new.get("bases", []))
    for field, choices in old.get("fields", {}).items():
        assert set(choices) <= set(new["fields"][field] or choices), field
    if "call" in old:
        assert broken_calls(old["call"], new["call"]) == []
    for method, call in old.get("methods", {}).items():
        assert broken_calls(call, new["methods"][method]) == [], method


def test_the_released_commands_work_as_they_did():
    now = commands()
    for command, call in RELEASED["commands"].items():
        assert broken_calls(call, now[command]) == [], command


def test_what_users_receive_reads_as_it_did(tmp_path):
    table = pd.DataFrame({"x": range(200), "kind": ["low"] * 100 + ["high"] * 100})
    result = lupi.train(table, "kind", ["x"])
    model, ends = result.model, table.iloc[[0, -1]]
    assert (model.features, model.classes) == (["x"], ["high", "low"])
    assert list(model.classes_) == model.classes and model.origin["label"] == "kind"
    assert list(model.predict(ends)) == ["low", "high"]
    assert list(model.predict_proba(ends).argmax(axis=1)) == [1, 0]
    assert result.summary.model.error < 0.1 and len(result.heldout) == 200

    found = lupi.predict(model, table, pure={"low": 0.8}, out=tmp_path / "labels.csv")
    assert found.rows == sum(found.labels.values()) == 200
    low, share, high = attrgetter("low", "share", "high")(found.shares["low"])
    assert low <= share <= high and found.pure["low"].rows > 50


@pytest.mark.parametrize(
    ("positional", "keyword", "required", "breaks"),
    [
        ("ab", "c", "a", False),
        ("abc", "d", "", False),
        ("ab", "", "a", True),
        ("xb", "c", "x", True),
        ("axb", "c", "a", True),
        ("a", "bc", "a", True),
        ("ab", "cd", "ad", True),
    ],
)
def test_additions_pass_and_other_changes_are_caught(positional, keyword, required, breaks):
    old = {"positional": ["a", "b"], "keyword": ["c"], "required": ["a"]}
    new = {"positional": [*positional], "keyword": [*keyword], "required": [*required]}
    assert bool(broken_calls(old, new)) == breaks
