"""An option is one field, from which its flag, its keyword and its help follow."""

import inspect
from pathlib import Path
from typing import Annotated

import pandas as pd
import pytest
from pydantic import BaseModel, Field

import lupi
from lupi_flows.cli.flags import Given
from lupi_flows.cluster import ClusterSettings
from lupi_flows.errors import LupiError
from lupi_flows.options import settings_from
from lupi_flows.predict.settings import PredictSettings
from lupi_flows.python.keywords import keywords_of
from lupi_flows.study.settings import StudySettings
from tests.flags import parsed


class Plain(BaseModel, extra="forbid", title="A panel"):
    deep: bool = Field(default=True, description="A switch.")
    faint_limit: float = Field(default=21.5, description="A number.")
    survey: str | None = Field(default=None, description="Some text.")
    edges: list[float] = Field(default=[], description="A list.")
    bands: dict[str, str | None] = Field(default={}, description="A mapping.")
    sheets: list[Path] = Field(default=[], description="Paths.")


def test_plain_fields_become_flags(capsys):
    flags = "--no-deep --faint-limit -1 --survey a,b --edges '0.5, 1' --edges 2 "
    assert parsed(Plain, flags + "--bands u=u_err,g --sheets a,b.csv --sheets c.csv") == Plain(
        deep=False,
        faint_limit=-1,
        survey="a,b",
        edges=[0.5, 1, 2],
        bands={"u": "u_err", "g": None},
        sheets=["a,b.csv", "c.csv"],
    )
    assert parsed(Plain, "").model_fields_set == set()
    parsed(Plain, "--help")
    panel = " ".join(capsys.readouterr().out.partition("A panel:")[2].split())
    assert "--faint-limit NUMBER A number. Default: 21.5." in panel


def test_plain_fields_become_keywords():
    @keywords_of(Plain)
    def function(table, survey=None, **settings):
        """**settings"""

    assert str(inspect.signature(function)) == (
        "(table, survey=None, *, deep=True, faint_limit=21.5, edges=None, bands=None, sheets=None)"
    )
    assert "faint_limit : float, default=21.5\n    A number.\n" in function.__doc__


def over(base, flags):
    return settings_from(type(base), base, **parsed(Annotated[Given, type(base)], flags))


def test_a_flag_overrides_only_its_own_setting():
    file = StudySettings(
        reading={"encoding": "cp1250", "separator": ";"},
        cleaning={"sentinels": [-99], "ranges": {"x": (0, 1), "y": (0, 1)}},
        define={"a": "1", "b": "2"},
        privileged=["z"],
        tune=False,
    )
    flags = "--separator tab --sentinel 99 --range X=:5 --define 'b=pow(x, 2)' --privileged ''"
    assert over(file, flags) == StudySettings(
        reading={"encoding": "cp1250", "separator": "\t"},
        cleaning={"sentinels": [-99, 99], "ranges": {"X": (float("-inf"), 5), "y": (0, 1)}},
        define={"a": "1", "b": "pow(x, 2)"},
        privileged=[],
        tune=False,
    )


def test_a_flag_displaces_the_settings_that_it_contradicts():
    file = StudySettings(votes={"a": "p", "b": "q"}, vote_count="n", goal="log_loss")
    assert over(file, "--label k --balanced") == StudySettings(label="k", goal="balanced_error")
    assert over(StudySettings(label="k"), "--votes a=p,b=q").label is None
    file = ClusterSettings(workers=4, jobqueue={}, wait_seconds=5)
    remote = over(file, "--scheduler tcp://127.0.0.1:1")
    assert remote == ClusterSettings(scheduler="tcp://127.0.0.1:1", wait_seconds=5)
    assert over(remote, "--workers 2") == ClusterSettings(workers=2, wait_seconds=5)


def test_every_where_must_hold():
    table = pd.DataFrame({"x": range(20), "kind": ["low"] * 10 + ["high"] * 10})
    model = lupi.train(table, label="kind", features=["x"]).model
    typed = parsed(PredictSettings, "--where 'x < 2 OR x > 16' --where 'x IN (1, 5, 18)'")
    for where in (typed.where, ["x < 2 OR x > 16", "x IN (1, 5, 18)"]):
        assert list(lupi.predict(model, table, where=where).index) == [1, 18]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--pure spiral", "--pure spiral must be CLASS=PURITY$"),
        ("--pure a=0.9 --pure a=0.8", "--pure gives a twice"),
        ("--pure a=95%", "for 95%, give 0.95"),
        ("--define =x", "must be NAME=SQL"),
        ("--sentinel nan", "finite number"),
        *[
            (f"--range {r}", "COLUMN=LOW:HIGH")
            for r in ("x=1", "x=2:1", "=1:2", "x=a:b", "x=nan:1")
        ],
    ],
)
def test_a_bad_flag_is_named(flags, message):
    with pytest.raises(LupiError, match=message):
        parsed(PredictSettings, flags)
