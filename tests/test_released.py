"""What was released keeps working: names may be added, but none removed, renamed or redefaulted."""

import json
from pathlib import Path

import pytest

from tests.interface import REQUIRED, commands, describe

RELEASED = json.loads((Path(__file__).parent / "fixtures/interface-0.1.0.json").read_text())


def broken_calls(old, new):
    """List the ways in which a call that suited the parameters `old` fails with `new`."""
    was, now = old["positional"] | old["keyword"], new["positional"] | new["keyword"]
    problems = [f"{name} is gone" for name in was if name not in now]
    if list(new["positional"])[: len(old["positional"])] != list(old["positional"]):
        problems.append(f"the positional order was {list(old['positional'])}")
    for name, default in now.items():
        if name not in was and default == REQUIRED:
            problems.append(f"{name} is new, and has no default")
        elif was.get(name, REQUIRED) not in (REQUIRED, default):
            problems.append(f"{name} defaulted to {was[name]!r}, not {default!r}")
    return problems


def broken_fields(old, new):
    def defaults(fields):
        return {"positional": {}, "keyword": {k: v["default"] for k, v in fields.items()}}

    # A field that is required inside a new, optional part breaks no stored record.
    known = {k: v for k, v in new.items() if "." not in k or k.rpartition(".")[0] in old}
    # A new format gets a new number.
    known |= {name: old[name] for name in old.keys() & known.keys() & {"format_version"}}
    problems = broken_calls(defaults(old), defaults(known))
    for name in old.keys() & new.keys():
        if new[name]["choices"] and (lost := {*old[name]["choices"]} - {*new[name]["choices"]}):
            problems.append(f"{name} no longer takes {lost}")
    return problems


@pytest.mark.parametrize("name", RELEASED["names"])
def test_a_released_name_works_as_it_did(name):
    old, new = RELEASED["names"][name], describe(name)
    assert new.get("flow") == old.get("flow")
    assert set(old.get("bases", [])) <= set(new.get("bases", []))
    assert broken_fields(old.get("fields", {}), new.get("fields", {})) == []
    if "call" in old:
        assert broken_calls(old["call"], new["call"]) == []
    for member, call in old.get("members", {}).items():
        assert member in new["members"]
        assert call is None or broken_calls(call, new["members"][member]) == [], member


@pytest.mark.parametrize("command", RELEASED["commands"])
def test_a_released_command_works_as_it_did(command):
    assert broken_calls(RELEASED["commands"][command], commands()[command]) == []


@pytest.mark.parametrize(
    ("positional", "keyword", "breaks"),
    [
        ({"a": REQUIRED, "b": 1}, {"c": 2}, False),
        ({"a": None, "b": 1, "c": 2}, {"d": 3}, False),
        ({"a": REQUIRED, "b": 1}, {}, True),
        ({"x": REQUIRED, "b": 1}, {"c": 2}, True),
        ({"a": REQUIRED, "new": 0, "b": 1}, {"c": 2}, True),
        ({"a": REQUIRED}, {"b": 1, "c": 2}, True),
        ({"a": REQUIRED, "b": 5}, {"c": 2}, True),
        ({"a": REQUIRED, "b": 1}, {"c": 2, "d": REQUIRED}, True),
    ],
)
def test_additions_pass_and_other_changes_are_caught(positional, keyword, breaks):
    old = {"positional": {"a": REQUIRED, "b": 1}, "keyword": {"c": 2}}
    assert bool(broken_calls(old, {"positional": positional, "keyword": keyword})) == breaks
